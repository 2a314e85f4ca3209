"""outlearn-dagger with its default settings, from no demonstrations, against its teachers."""

import sys
from functools import partial
from pathlib import Path
from statistics import fmean

from dagger_tasks import HEURISTIC, HOPPER, SPREAD, ZOO, Options, Task, main
from harness import ROOT, folder, header, listed, outside, row, side_by_side, timed, tool


def teachers(options: Options) -> None:
    """DAgger, and cloning with as many labels, on the teacher's own evaluation seeds."""
    header("Task", "Labels", "Episodes", "Teacher", "Method", "Mean", "Of the teacher", "By seed, from 0")
    for task, labels, seeds, episodes, methods in [
        (ZOO, 200, 10, 100, ["dagger"]),
        (HEURISTIC, 750, 10, 500, ["dagger"]),
        (HOPPER, 2000, 3, 20, ["dagger", "bc"]),
    ]:
        if options.quick:
            labels, seeds, episodes = labels // 4, 1, 5
        teacher = task.score(task.expert, episodes)
        for method in methods:
            train = partial(task.train if method == "dagger" else partial(_clone, task), labels)
            scores = side_by_side(partial(task.score, episodes=episodes), side_by_side(train, range(seeds)))
            mean = fmean(scores)
            summary = [f"{teacher:.1f}", method, f"{mean:.1f}", f"{mean / teacher:.1%}"]
            row(task.name, f"{labels:,}", episodes, *summary, listed(scores))


def teams(options: Options) -> None:
    """Three agents that share a policy: the mean return per agent. The checkpoints hold the curves."""
    labels, seeds, episodes = (600, 1, 10) if options.quick else (15_000, 5, 200)
    curve = ["--eval-every", labels // 10]
    paths = side_by_side(lambda seed: SPREAD.train(labels, seed, *curve), range(seeds))
    scores = side_by_side(partial(SPREAD.score, episodes=episodes), paths)
    others = [f"{SPREAD.score(policy, episodes):.2f}" for policy in ("random", SPREAD.expert)]
    header("Task", "Labels", "Episodes", "Random", "Teacher", "DAgger", "By seed, from 0")
    row(SPREAD.name, f"{labels:,}", episodes, *others, f"{fmean(scores):.2f}", listed(scores, 2))


def handwriting(options: Options) -> None:
    """The paper's handwriting task: trained on folds 0 to 8, and tested on fold 9."""
    small = ["--labels", 1000, "--words", 50] if options.quick else []
    script = [sys.executable, ROOT / "examples/handwriting/compare.py", outside("handwriting/letter.data.gz")]
    print(timed([*script, *small, "--folder", folder("dagger")]).stdout, end="")


def _clone(task: Task, labels: int, seed: int) -> Path:
    demos, clone = (folder("dagger") / f"clone-{seed}.{kind}" for kind in ("h5", "safetensors"))
    job = ["--env", task.env, "--expert", task.expert, "--steps", labels, "--workers", 1]
    tool("collect", *job, "--seed", seed, "--force", "-o", demos)
    tool("bc", demos, "--seed", seed, "-o", clone)
    return clone


if __name__ == "__main__":
    main(__doc__, [teachers, teams, handwriting])
