"""What the benchmarks share: running the real commands, timing them, and printing tables."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import psutil

ROOT = Path(__file__).resolve().parent.parent
WORK = Path(os.environ.get("OUTLEARN_BENCH_DIR", ROOT / "runs" / "bench"))
ZOO_TEACHER = "agents/ppo/LunarLander-v2_1/LunarLander-v2.zip"
PILOT = f"{ROOT}/examples/lander_pilot.py:act"
PUBLISHED = "--recipe fast --reuse 1 --epochs 8 --objective clipped --clip 0.2"  # DAPG on textbook PPO.

Item = TypeVar("Item")
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Timing:
    seconds: float  # The whole process, start-up included.
    megabytes: float  # Peak PSS, summed over the process and its children.
    stdout: str


def command(name: str, *arguments: object) -> list[str]:
    return [str(Path(sys.executable).parent / f"outlearn-{name}"), *map(str, arguments)]


def tool(name: str, *arguments: object) -> dict[str, Any]:
    """Run a tool, and give its result."""
    done = subprocess.run(command(name, *arguments), capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return dict(json.loads(done.stdout))


def timed(argv: Sequence[object], *, memory: bool = False) -> Timing:
    """Run any program. Sampling its memory takes a little of the time, so it is done only on request."""
    began, peak = time.perf_counter(), 0
    with psutil.Popen(
        list(map(str, argv)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        while True:
            try:
                stdout, stderr = process.communicate(timeout=0.1 if memory else None)
                break
            except subprocess.TimeoutExpired:
                with suppress(psutil.Error):
                    family = [process, *process.children(recursive=True)]
                    peak = max(peak, sum(each.memory_full_info().pss for each in family))
    if process.returncode:
        raise SystemExit(stderr)
    return Timing(time.perf_counter() - began, peak / 1e6, stdout)


def outside(relative: str) -> Path:
    """A real agent or data set, under the folder that OUTLEARN_DATA names."""
    path = Path(os.environ.get("OUTLEARN_DATA") or "/nonexistent") / relative
    if not path.exists():
        print(f"Skipped: OUTLEARN_DATA does not hold {relative}; see docs/benchmarks.md.")
        raise SystemExit(0)
    return path


def folder(name: str) -> Path:
    (WORK / name).mkdir(parents=True, exist_ok=True)
    return WORK / name


def side_by_side(function: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """One job on each core (or OUTLEARN_BENCH_JOBS), for results that are not times."""
    with ThreadPoolExecutor(int(os.environ.get("OUTLEARN_BENCH_JOBS", os.cpu_count() or 1))) as pool:
        return list(pool.map(function, items))


def chosen_parts(about: str | None, parts: Mapping[str, Item]) -> tuple[list[Item], bool]:
    """The parts that the command line asks for, and whether it asks for their quick form."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--quick", action="store_true", help="Tiny runs, which only show that this works.")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    return [parts[name] for name in options.only], options.quick


def header(*names: str) -> None:
    row(*names)
    print("|" + "---|" * len(names), flush=True)


def row(*cells: object) -> None:
    """A row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def listed(values: Iterable[float], digits: int = 0) -> str:
    return ", ".join(f"{value:.{digits}f}" for value in values)
