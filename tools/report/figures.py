"""The figures: return against steps, against labels, and at the end of each seed."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from outlearn.errors import require
from outlearn.tools.report.analysis import TEACHER, Section
from outlearn.tools.report.curves import MeanCurve, evaluation_curve, training_curve
from outlearn.tools.report.estimates import bootstrap
from outlearn.tools.report.groups import Group
from outlearn.tools.report.runs import Basis
from outlearn.tools.report.words import count

# Okabe and Ito's colours, which colour-blind readers can tell apart, each with a marker of its own.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#8c8c00")
_MARKERS = "osD^vPX*"
_INK = "#333333"
_SPAN_FOR_LOG = 20
_STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "outlearn",
    "font.size": 10,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#999999",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#ececec",
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Series:
    group: Group
    colour: str
    marker: str
    evaluated: MeanCurve | None
    training: MeanCurve | None


def series_of(section: Section) -> list[Series]:
    """The groups that have returns; the best of them, if there are more than colours."""
    scored = [group for group in section.groups if group.scores]
    best = {group.name for group in sorted(scored, key=lambda group: -fmean(group.scores))[: len(_COLOURS)]}
    return [
        Series(group, colour, marker, evaluation_curve(group), training_curve(group))
        for group, colour, marker in zip(
            (g for g in scored if g.name in best), _COLOURS, _MARKERS, strict=False
        )
    ]


def sheet(sections: Sequence[Section], format: str) -> bytes:
    """One picture, with a row for each environment."""
    with _figure(13.5, 4.5 * len(sections)) as figure:
        for part, section in zip(
            figure.subfigures(len(sections), squeeze=False)[:, 0], sections, strict=True
        ):
            series = series_of(section)
            part.suptitle(_short(section.env, 110), x=0.01, ha="left", fontweight="bold", fontsize=13)
            for axes, draw in zip(part.subplots(1, len(PANELS)), PANELS.values(), strict=True):
                draw(axes, section, series)
            if handles := _legend(section, series):
                longest = max(len(handle.get_label()) for handle in handles)
                labels = [handle.get_label() for handle in handles]
                part.legend(handles, labels, loc="outside lower center", ncols=max(1, 150 // (longest + 8)))
        return _saved(figure, format)


def panels(section: Section, series: Sequence[Series]) -> Iterator[tuple[str, bytes]]:
    """Each panel as an SVG of its own, so that a page can lay them out to fit."""
    for title, draw in PANELS.items():
        with _figure(4.2, 3.5) as figure:
            draw(figure.subplots(), section, series)
            yield title, _saved(figure, "svg")


def _against(cost: str, label: str, axes: Any, section: Section, series: Sequence[Series]) -> None:
    ends = [getattr(curve, cost)[-1] for each in series if (curve := each.evaluated or each.training)]
    spent = [end for end in ends if end > 0]
    log = cost == "steps" and len(spent) == len(ends) > 0 and max(spent) > _SPAN_FOR_LOG * min(spent)
    for each in series:
        for curve, line in ((each.training, ":"), (each.evaluated, "-")):
            if curve is None:
                continue
            x = getattr(curve, cost)
            # A method that spends none of this while it learns is a point, not a vertical line.
            shown = np.arange(len(x)) == len(x) - 1 if x[0] == x[-1] else x > 0 if log else x >= 0
            if curve is each.training and each.evaluated and shown.sum() == 1:
                continue
            axes.plot(x[shown], curve.mean[shown], line, color=each.colour, linewidth=1.8)
            if curve.band is not None:
                low, high = (edge[shown] for edge in curve.band)
                axes.fill_between(x[shown], low, high, color=each.colour, alpha=0.15, linewidth=0)
            if curve is (each.evaluated or each.training):
                _mark(axes, each, x[-1], curve.mean[-1], curve.band and [edge[-1] for edge in curve.band])
    _levels(axes.axhline, section)
    ticker = require("matplotlib.ticker", "report")
    if log:
        axes.set_xscale("log")
        axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    else:
        widest = max(spent, default=1)
        axes.set_xlim(-0.04 * widest, 1.05 * widest)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=True, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter(ticker.FuncFormatter(lambda value, _: count(value)))
    evaluated = any(each.evaluated for each in series)
    axes.set(xlabel=label, ylabel="Return" if evaluated or not series else "Training return")
    axes.set_title(f"Return against {cost}")


def _seeds(axes: Any, section: Section, series: Sequence[Series]) -> None:
    for row, each in enumerate(series):
        scores = each.group.scores
        offsets = np.linspace(0.16, 0.36, len(scores))
        axes.plot(scores, row + offsets, "o", color=each.colour, alpha=0.55, markersize=4, markeredgewidth=0)
        if (interval := bootstrap(scores)) is not None:
            axes.plot(interval, [row, row], color=each.colour, linewidth=2.5)
        _mark(axes, each, fmean(scores), row, None)
    _levels(axes.axvline, section)
    names = [textwrap.fill(_short(each.group.name, 54), 20) for each in series]
    axes.set_yticks(range(len(series)), names, fontsize=9)
    axes.set_ylim(max(len(series), 1) - 0.3, -0.6)
    axes.locator_params(axis="x", nbins=5)
    axes.grid(False, axis="y")
    axes.set(xlabel="Final return", title="Each seed, and the mean")


PANELS: dict[str, Callable[[Any, Section, Sequence[Series]], None]] = {
    "Return against environment steps": partial(
        _against, "steps", "Environment steps, demonstrations included"
    ),
    "Return against expert labels": partial(_against, "labels", "Expert labels"),
    "Final return of each seed": _seeds,
}


def _mark(axes: Any, series: Series, x: float, y: float, interval: Sequence[float] | None) -> None:
    if interval:
        axes.plot([x, x], interval, color=series.colour, linewidth=1.5)
    fill = "white" if series.group.basis == Basis.TRAINING else series.colour
    axes.plot(x, y, series.marker, color=series.colour, markerfacecolor=fill, markersize=6.5, zorder=3)


def levels(section: Section) -> dict[str, tuple[float, str]]:
    """The horizontal lines by name, with their heights and line styles."""
    teacher = section.teacher.scores[0] if section.teacher else None
    lines = {} if teacher is None else {TEACHER: (teacher, "--")}
    return (
        lines
        if section.threshold in (None, teacher)
        else {**lines, "threshold": (section.threshold or 0, "-.")}
    )


def _levels(draw: Callable[..., Any], section: Section) -> None:
    for level, line in levels(section).values():
        draw(level, color=_INK, linestyle=line, linewidth=1, zorder=1.5)


def _legend(section: Section, series: Sequence[Series]) -> list[Any]:
    line = partial(require("matplotlib.lines", "report").Line2D, [], [])
    handles = [
        line(color=each.colour, marker=each.marker, label=_short(each.group.name, 70)) for each in series
    ]
    handles += [
        line(color=_INK, linestyle=style, linewidth=1, label=name)
        for name, (_, style) in levels(section).items()
    ]
    if any(each.training for each in series):
        handles.append(line(color=_INK, linestyle=":", label="training returns, not evaluations"))
    return handles


def _short(name: str, longest: int) -> str:
    return name if len(name) <= longest else f"{name[: longest // 2]}…{name[-longest // 2 + 1 :]}"


@contextmanager
def _figure(width: float, height: float) -> Iterator[Any]:
    """In matplotlib's default style plus ours, whatever the user's matplotlibrc says."""
    with require("matplotlib.style", "report").context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield require("matplotlib.figure", "report").Figure((width, height), layout="constrained")


def _saved(figure: Any, format: str) -> bytes:
    file = io.BytesIO()
    undated = {"Date": None, "Creator": None, "Type": None, "Format": None} if format == "svg" else {}
    figure.savefig(file, format=format, dpi=130, metadata=undated or {"Software": None})
    return file.getvalue()
