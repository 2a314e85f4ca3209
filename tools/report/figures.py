"""The figures: return against steps, against labels, and at the end of each seed."""

import io
import math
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
_MARKER_SIZE = 6.5  # One that others would cover is larger.
_INK = "#333333"
_SPAN_FOR_LOG = 6
_LEGEND_WIDTH = 150  # In characters.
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

    @property
    def fill(self) -> str:
        return "white" if self.group.basis == Basis.TRAINING else self.colour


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
                labels = [handle.get_label() for handle in handles]
                widths = [len(label) + 8 for label in labels]
                columns = len(labels) if sum(widths) <= _LEGEND_WIDTH else _LEGEND_WIDTH // max(widths)
                part.legend(handles, labels, loc="outside lower center", ncols=columns)
        return _saved(figure, format)


def panels(section: Section, series: Sequence[Series]) -> Iterator[tuple[str, bytes]]:
    """Each panel as an SVG of its own, so that a page can lay them out to fit."""
    for title, draw in PANELS.items():
        with _figure(4.2, 3.5) as figure:
            draw(figure.subplots(), section, series)
            yield title, _saved(figure, "svg")


def _against(cost: str, label: str, axes: Any, section: Section, series: Sequence[Series]) -> None:
    finals = [(each, curve) for each in series if (curve := each.evaluated or each.training)]
    left = _cost_axis(axes, [getattr(curve, cost)[-1] for _, curve in finals])
    heights = [level for level, _ in levels(section).values()]
    for each in series:
        for curve, line in ((each.training, ":"), (each.evaluated, "-")):
            # A method that spends none of this while it learns is a point, not a vertical line.
            if curve is None or (x := getattr(curve, cost))[0] == x[-1]:
                continue
            shown = x > 0 if left > 0 else x >= 0
            axes.plot(x[shown], curve.mean[shown], line, color=each.colour, linewidth=1.8)
            heights += list(curve.mean[x >= left])
            if curve.band is not None:
                low, high = (edge[shown] for edge in curve.band)
                axes.fill_between(x[shown], low, high, color=each.colour, alpha=0.15, linewidth=0)
    ends = [(getattr(curve, cost)[-1], curve.mean[-1]) for _, curve in finals]
    intervals = [[edge[-1] for edge in curve.band or ()] for _, curve in finals]
    heights += [*(y for _, y in ends), *(edge for interval in intervals for edge in interval)]
    # The wide bands of early training may leave the frame, or they would flatten the differences at the end.
    if heights and (margin := 0.07 * (max(heights) - min(heights))):
        axes.set_ylim(min(heights) - margin, max(heights) + margin)
    places = [(axes.transScale + axes.transLimits).transform(end) for end in ends]
    for index, ((each, _), end, interval) in enumerate(zip(finals, ends, intervals, strict=True)):
        covering = sum(math.dist(places[index], later) < 0.015 for later in places[index + 1 :])
        _mark(axes, each, *end, interval, size=_MARKER_SIZE + 5 * min(covering, 2))
    _levels(axes.axhline, section)
    evaluated = any(each.evaluated for each in series)
    axes.set(xlabel=label, ylabel="Return" if evaluated or not series else "Training return")
    axes.set_title(f"Return against {cost}")


def _cost_axis(axes: Any, bills: Sequence[float]) -> float:
    """Logarithmic if the bills differ widely, with a linear stretch if one is 0. Gives its left end."""
    ticker = require("matplotlib.ticker", "report")
    paid = [bill for bill in bills if bill > 0] or [1]
    least, most = min(paid), max(paid)
    if most > _SPAN_FOR_LOG * least:
        if min(bills) > 0:
            axes.set(xscale="log", xlim=(least / 10, 1.4 * most))
        else:
            linear = 10 ** math.floor(math.log10(max(least / 10, 1)))
            axes.set_xscale("symlog", linthresh=linear, linscale=0.4)
            axes.set_xlim(-0.3 * linear, 1.4 * most)
        axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    else:
        axes.set_xlim(-0.04 * most, 1.05 * most)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=True, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter(ticker.FuncFormatter(lambda value, _: count(value)))
    return float(axes.get_xlim()[0])


def _seeds(axes: Any, section: Section, series: Sequence[Series]) -> None:
    for row, each in enumerate(series):
        scores = each.group.scores
        offsets = np.linspace(0.16, 0.36, len(scores))
        axes.plot(scores, row + offsets, "o", color=each.colour, alpha=0.55, markersize=4, markeredgewidth=0)
        if (interval := bootstrap(scores)) is not None:
            axes.plot(interval, [row, row], color=each.colour, linewidth=2.5)
        _mark(axes, each, fmean(scores), row, (), _MARKER_SIZE)
    _levels(axes.axvline, section)
    lines, size = (3, 9) if len(series) <= 5 else (2, 8)
    names = [textwrap.fill(each.group.name, 22, max_lines=lines, placeholder="…") for each in series]
    axes.set_yticks(range(len(series)), names, fontsize=size)
    axes.margins(x=0.08)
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


def _mark(axes: Any, series: Series, x: float, y: float, interval: Sequence[float], size: float) -> None:
    if interval:
        axes.plot([x, x], interval, color=series.colour, linewidth=1.5)
    axes.plot(
        x, y, series.marker, color=series.colour, markerfacecolor=series.fill, markersize=size, zorder=3
    )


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
        line(
            color=each.colour,
            marker=each.marker,
            markerfacecolor=each.fill,
            label=_short(each.group.name, 70),
        )
        for each in series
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
