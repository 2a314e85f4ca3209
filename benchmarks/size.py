"""Large and unusual data: images beyond memory, millions of steps, a pixel task and a MuJoCo task."""

import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import ROOT, chosen_parts, command, folder, header, outside, row, tool

CATCH = f"{ROOT}/examples/pixels.py"
CATCH_EXPERT = ["--env", f"{CATCH}:Catch", "--expert", f"{CATCH}:expert"]
CAP_MEGABYTES = 600


@dataclass(frozen=True)
class Usage:
    result: dict[str, Any]
    cpu_seconds: float
    megabytes: float  # The kernel's count of peak resident memory, which misses no short spike.


def measured(name: str, *arguments: object) -> Usage:
    """Give a tool that steps environments `--workers 1`, so that one process holds all its memory."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        process = subprocess.Popen(command(name, *arguments), stdout=stdout, stderr=stderr)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        (answer := stderr if process.returncode else stdout).seek(0)
        if process.returncode:
            raise SystemExit(answer.read())
        unit = 1 if sys.platform == "darwin" else 1024
        return Usage(json.load(answer), usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6)


def images(work: Path, quick: bool) -> None:
    side, demos = 96, work / "frames.h5"
    steps = 800 if quick else math.ceil(4 * CAP_MEGABYTES * 1e6 / (side * side * 3))
    learner = [demos, "--observe", "pixels", "-o", work / "policy.safetensors"]
    runs: dict[str, list[object]] = {
        "collect": [
            *CATCH_EXPERT,
            "--env-arg",
            f"size={side}",
            "--steps",
            steps,
            "--workers",
            1,
            "-o",
            demos,
        ],
        "bc": [*learner, "--updates", 100],
        "dagger": [*learner, *CATCH_EXPERT, "--labels", 200, "--rounds", 2, "--updates", 30, "--workers", 1],
    }
    header("Tool", "Frames", "Images MB", f"Peak MB (cap {CAP_MEGABYTES})", "CPU s")
    for name, flags in runs.items():
        usage = measured(name, *flags)
        megabytes = f"{steps * side * side * 3 / 1e6:,.0f}"
        row(name, f"{steps:,}", megabytes, f"{usage.megabytes:.0f}", f"{usage.cpu_seconds:.0f}")


def vectors(work: Path, quick: bool) -> None:
    teacher = ["--env", "CartPole-v1", "--expert", outside("agents/ppo/CartPole-v1_1/CartPole-v1.zip")]
    demos, sizes = work / "vectors.h5", (2000, 20_000) if quick else (400_000, 4_000_000)
    usages: dict[str, list[Usage]] = {"collect": [], "bc": []}
    for steps in sizes:
        usages["collect"].append(measured("collect", *teacher, "--steps", steps, "--workers", 1, "-o", demos))
        usages["bc"].append(measured("bc", demos, "-o", work / "policy.safetensors"))
    header(
        "Tool", *(f"{unit}, {n:,} steps" for unit in ("CPU s", "Peak MB") for n in sizes), "Time", "Memory"
    )
    for name, (small, large) in usages.items():
        ratios = large.cpu_seconds / small.cpu_seconds, large.megabytes / small.megabytes
        times, memories = zip(
            *((f"{u.cpu_seconds:.1f}", f"{u.megabytes:.0f}") for u in (small, large)), strict=True
        )
        row(name, *times, *memories, *(f"{ratio:.1f}×" for ratio in ratios))


def pixels(work: Path, quick: bool) -> None:
    task = ["--env", f"{CATCH}:Catch"]
    recording = ["--episodes", 1 if quick else 50, "--noise", 0.3]
    _clone(work, task, f"{CATCH}:expert", recording, ["--observe", "pixels"], seeds=1, quick=quick)


def hopper(work: Path, quick: bool) -> None:
    teacher, recording = outside("agents/ppo/Hopper-v3_1/Hopper-v3.zip"), ["--episodes", 1 if quick else 10]
    _clone(work, ["--env", "Hopper-v5"], teacher, recording, [], seeds=1 if quick else 3, quick=quick)


def _clone(
    work: Path,
    task: list[str],
    teacher: object,
    recording: list[Any],
    fitting: list[Any],
    seeds: int,
    quick: bool,
) -> None:
    """Each seed collects its own demonstrations. All are scored on the same evaluation episodes."""
    demos, clone = work / "demos.h5", work / "clone.safetensors"
    scoring = [*task, "--episodes", 2 if quick else 20]
    fitting = [*fitting, *(["--updates", 10] if quick else [])]
    chance, best = (tool("eval", policy, *scoring)["return_mean"] for policy in ("random", teacher))
    header("Task", "Seed", "Demonstration steps", "Random", "Teacher", "Clone", "Share", "bc CPU s")
    for seed in range(seeds):
        tool("collect", *task, "--expert", teacher, *recording, "--seed", seed, "-o", demos)
        fit = measured("bc", demos, *fitting, "--seed", seed, "-o", clone)
        score = tool("eval", clone, *scoring)["return_mean"]
        name, steps = task[1].rpartition(":")[2], f"{fit.result['cost']['demo_steps']:,}"
        returns = (f"{value:.4g}" for value in (chance, best, score))
        row(name, seed, steps, *returns, f"{score / best:.0%}", f"{fit.cpu_seconds:.0f}")


PARTS: dict[str, Callable[[Path, bool], None]] = {f.__name__: f for f in (images, pixels, vectors, hopper)}

if __name__ == "__main__":
    parts, quick = chosen_parts(__doc__, PARTS)
    for part in parts:
        with tempfile.TemporaryDirectory(dir=folder("size")) as scratch:
            part(Path(scratch), quick)
        print()
