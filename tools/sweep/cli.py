"""outlearn-sweep"""

import fcntl
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from outlearn.cli.command import Result, command, summarise
from outlearn.cli.flags import Count
from outlearn.errors import OutlearnError, UsageError, require
from outlearn.machine import cores
from outlearn.tools.sweep.axes import MAX_RUNS, Point, parse_grid, parse_seeds, parse_space
from outlearn.tools.sweep.cluster import open_cluster
from outlearn.tools.sweep.studies import Sweep
from outlearn.tools.sweep.template import Template


def _readable(result: Result) -> str:
    def scores(point: Mapping[str, Any]) -> str:
        known = [value for value in point["returns"] if value is not None]
        return (
            f"mean {point['return_mean']:,.1f}, worst {min(known):,.1f}, {len(known)} seeds" if known else "-"
        )

    rows = {point["folder"]: scores(point) for point in result.get("points", ())}
    if "trials" in result:
        states = Counter(trial["state"] for trial in result["trials"])
        rows["trials"] = ", ".join(f"{count} {state}" for state, count in states.items())
    if best := result.get("best"):
        rows["best"] = best["flags"] or ", ".join(map("=".join, best["values"].items()))
        rows["in the search"], rows["on fresh seeds"] = scores(best), scores(result["confirmed"])
        rows["confirmed in"] = result["confirmed"]["folder"]
    counts = f"{result['runs']}, of which {result['skipped']} skipped and {len(result['failed'])} failed"
    return summarise({**rows, "runs": counts, "cost": result["cost"]})


@command("outlearn-sweep", _readable)
@click.argument("tool_command", metavar="-- TOOL [ARGUMENTS]...", nargs=-1, required=True)
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), required=True, metavar="DIR", help="Where the runs go."
)
@click.option("--seeds", default="0-4", show_default=True, metavar="LIST", help="Such as 0-9 or 0,3,7.")
@click.option("--grid", multiple=True, metavar="NAME=A,B", help="Values of one of the tool's flags; repeats.")
@click.option(
    "--search",
    multiple=True,
    metavar="NAME=RANGE",
    help="Search a flag over log:LOW:HIGH, lin:LOW:HIGH, int:LOW:HIGH, logint:LOW:HIGH or A,B; repeats.",
)
@click.option("--trials", type=Count(1, MAX_RUNS), help="Settings that the search tries. Default: 24.")
@click.option("--batch", type=Count(1), default=8, show_default=True, help="Trials that advance together.")
@click.option(
    "--search-seed", type=Count(0), default=0, show_default=True, help="Seeds the choice of trials."
)
@click.option(
    "--confirm-seeds",
    metavar="LIST",
    help="Fresh seeds for the best trial. Default: as many again, next in line.",
)
@click.option(
    "--episodes", type=Count(1), default=100, show_default=True, help="Episodes in each evaluation."
)
@click.option(
    "--workers", type=Count(1, 4096), help="Runs at once on this machine. Default: one for each core."
)
@click.option(
    "--scheduler", metavar="tcp://HOST:PORT", help="Run on this Dask cluster, which shares our files."
)
def main(
    tool_command: tuple[str, ...],
    output: Path,
    seeds: str,
    grid: tuple[str, ...],
    search: tuple[str, ...],
    trials: int | None,
    batch: int,
    search_seed: int,
    confirm_seeds: str | None,
    episodes: int,
    workers: int | None,
    scheduler: str | None,
) -> Result:
    """Run a tool's command over seeds and a grid, or search for its best settings, and evaluate each run.

    In the command, {seed} stands for the run's seed, {run} for its name, and {NAME} for a swept value.
    Running a sweep again skips what is finished.

    \b
    outlearn-sweep --seeds 0-9 --grid steps=20k,100k -o runs/dapg -- dapg demos.h5
    """
    chosen, points, space = parse_seeds(seeds), parse_grid(grid), parse_space(search)
    fresh = list(range(max(chosen) + 1, max(chosen) + 1 + len(chosen)))
    fresh = fresh if confirm_seeds is None else parse_seeds(confirm_seeds, "--confirm-seeds")
    for wrong, message in (
        (search and grid, "give --grid or --search, not both; --search takes lists too, as NAME=A,B"),
        (search and len(chosen) < 2, "a search on one seed fits that seed's luck; give at least two --seeds"),
        (not search and (trials or confirm_seeds), "--trials and --confirm-seeds need --search"),
        (set(fresh) & set(chosen), "--confirm-seeds must be fresh; choose none that is in --seeds"),
        (scheduler and workers, "the cluster's threads decide how many runs go at once; drop --workers"),
        (len(points) * len(chosen) > MAX_RUNS, f"that is over {MAX_RUNS:,} runs; give fewer seeds or values"),
    ):
        if wrong:
            raise UsageError(message)
    examples: list[Point] = [
        {name: value} for name, axis in space.items() for value in (axis if isinstance(axis, list) else ["1"])
    ]
    template = Template(tool_command, episodes)
    require("distributed", "sweep")
    template.check([*points, *examples])
    try:
        with _own(output), open_cluster(scheduler, workers or cores(), output, template.tool) as cluster:
            sweep = Sweep(template, cluster, output, chosen)
            if search:
                result = sweep.searching(space, trials or 24, batch, search_seed, fresh)
            else:
                result = sweep.over_grid(points)
    except KeyboardInterrupt:
        raise OutlearnError("interrupted; run the same command to go on from here") from None
    click.get_current_context().call_on_close(lambda: _complain(result))  # Once the result is printed.
    return result


def _complain(result: Result) -> None:
    if failed := result["failed"]:
        raise OutlearnError(
            f"{len(failed)} of {result['runs']} runs failed, and the same command tries them again; "
            f"the first is in {failed[0]['log']}: {failed[0]['error']}"
        )
    if "best" in result and result["best"] is None:
        raise OutlearnError("no trial has a return to compare; search with a tool that trains or evaluates")


@contextmanager
def _own(folder: Path) -> Iterator[None]:
    if folder.exists() and not folder.is_dir():
        raise OutlearnError(f"{folder}: this is a file; give -o the name of a folder")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".sweep.lock").open("wb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OutlearnError(
                f"{folder}: another sweep is writing here; wait, or choose another -o"
            ) from None
        yield
