"""outlearn-report"""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import reduce
from operator import or_
from pathlib import Path

import click

from outlearn.cli.command import Result, command
from outlearn.cli.flags import force_option
from outlearn.errors import OutlearnError, UsageError
from outlearn.files.output import claim
from outlearn.tools.report import text
from outlearn.tools.report.analysis import Section, Threshold, analyse
from outlearn.tools.report.figures import sheet
from outlearn.tools.report.page import page
from outlearn.tools.report.runs import Run, merge, read_runs
from outlearn.tools.report.words import printable

_FORMATS: dict[str, Callable[[Sequence[Section], str], bytes]] = {
    ".html": page,
    ".md": text.markdown,
    ".csv": lambda sections, _: text.spreadsheet(sections),
    ".svg": lambda sections, _: sheet(sections, "svg"),
    ".png": lambda sections, _: sheet(sections, "png"),
}
_PATH = click.Path(path_type=Path, readable=False)


@command("outlearn-report", lambda _: text.terminal(click.get_current_context().obj))
@click.argument("files", nargs=-1, required=True, type=_PATH)
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    type=_PATH,
    metavar="FILE",
    help=f"A file to write, in the format of its suffix: {', '.join(_FORMATS)}; repeats.",
)
@click.option(
    "--teacher",
    "teachers",
    multiple=True,
    type=_PATH,
    metavar="RESULT",
    help="The teacher's result from `outlearn-eval -o`; repeats, once for each environment.",
)
@click.option(
    "--threshold",
    metavar="RETURN",
    help="The return to reach and hold, or a share of the teacher's, such as 95%. Default: the teacher's.",
)
@click.option("--title", default="Returns, and what they cost", help="The heading of the page.")
@force_option
def main(
    files: tuple[Path, ...],
    outputs: tuple[Path, ...],
    teachers: tuple[Path, ...],
    threshold: str | None,
    title: str,
    force: bool,
) -> Result:
    """Compare methods over their seeds: the return each reached, what that cost, and which beats which.

    FILES are checkpoints, results of `outlearn-eval -o`, and folders of them.
    """
    if unknown := [path for path in outputs if path.suffix.lower() not in _FORMATS]:
        raise UsageError(f"{unknown[0]}: the suffix picks the format; use one of {', '.join(_FORMATS)}")
    level = _parse_threshold(threshold, bool(teachers))
    found = [run for path in files for run in read_runs(path)]
    taught_by = [_read_teacher(path) for path in teachers]
    runs, remarks = merge(found)
    sections = [replace(each, notes=[*each.notes, *remarks]) for each in analyse(runs, taught_by, level)]
    with ExitStack() as stack:
        inputs, distinct = [run.path for run in (*found, *taught_by)], {p.resolve(): p for p in outputs}
        targets = {path: stack.enter_context(claim(path, inputs, force=force)) for path in distinct.values()}
        for path, target in targets.items():
            content = _FORMATS[path.suffix.lower()](sections, printable(title))
            with target.finish() as file:
                file.write(content)
    click.get_current_context().obj = sections  # For the table on a terminal.
    reported = [run for section in sections for group in section.groups for run in group.runs]
    return {
        "runs": len(reported),
        "environments": [section.to_json() for section in sections],
        "cost": reduce(or_, (run.bill for run in reported)).total.to_json(),
    }


def _read_teacher(path: Path) -> Run:
    run, *others = read_runs(path)
    if others or not run.returns:
        raise OutlearnError(f"{path}: this is no evaluation; give --teacher what `outlearn-eval -o` wrote")
    return run


def _parse_threshold(given: str | None, has_teacher: bool) -> Threshold:
    if given is None:
        return Threshold(1.0, of_teacher=True)
    try:
        value = float(given.removesuffix("%"))
    except ValueError:
        value = math.nan
    if not abs(value) < 1e100:
        raise UsageError(f"--threshold {given}: give a return such as 200, or a share such as 95%")
    if given.endswith("%") and not has_teacher:
        raise UsageError(f"--threshold {given} is a share of the teacher's return; add --teacher")
    return Threshold(value / 100, of_teacher=True) if given.endswith("%") else Threshold(value)
