"""outlearn-guide with its default settings: 5 seeds, each with its own demonstrations, 100 episodes each."""

import resource
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from harness import PILOT, ZOO_TEACHER, chosen_parts, folder, header, listed, outside, row, side_by_side, tool


@dataclass(frozen=True)
class Task:
    env: str
    steps: int
    teacher: str | None = None
    demos: tuple[str, int] = ("--episodes", 10)

    @property
    def name(self) -> str:
        if self.teacher is None:
            return f"{self.env}, no demonstrations"
        source = "the pilot" if self.teacher == PILOT else "the Zoo teacher"
        return f"{self.env}, {self.demos[1]:,} {self.demos[0].lstrip('-')} of {source}"


TASKS = {
    "zoo": Task("LunarLander-v3", 20_000, ZOO_TEACHER),
    "pilot": Task("LunarLander-v3", 20_000, PILOT),
    "offline": Task("LunarLander-v3", 1024, ZOO_TEACHER, ("--steps", 80_000)),
    "continuous": Task(
        "LunarLanderContinuous-v3",
        20_000,
        "agents/ppo/LunarLanderContinuous-v2_1/LunarLanderContinuous-v2.zip",
    ),
    "pendulum": Task("Pendulum-v1", 3000),
    "cartpole": Task("CartPole-v1", 3000),
}


def measure(key: str, quick: bool, seed: int) -> tuple[float | None, float, int]:
    """The clone's return, guide's, and how often it fell back."""
    task, stem, one = TASKS[key], folder("guide") / f"{key}-{seed}", ["--workers", 1]
    demos, clone, policy = f"{stem}.h5", f"{stem}-bc.safetensors", f"{stem}.safetensors"
    start: list[object] = ["--env", task.env]
    if task.teacher:
        teacher = PILOT if task.teacher == PILOT else outside(task.teacher)
        amount = ("--episodes", 2) if quick else task.demos
        tool("collect", *start, "--expert", teacher, *amount, *one, "--seed", seed, "-o", demos)
        tool("bc", demos, "--seed", seed, "-o", clone)
        start = [demos, "--init", clone]
    budget = [1000, "--imagined", "20k", "--model-updates", 200] if quick else [task.steps]
    result = tool("guide", *start, "--steps", *budget, "--seed", seed, "-o", policy)

    def score(path: str) -> float:
        return float(tool("eval", path, "--episodes", 5 if quick else 100, *one)["return_mean"])

    return score(clone) if task.teacher else None, score(policy), result["fallbacks"]


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    keys, quick = chosen_parts(__doc__, {key: key for key in TASKS})
    seeds = range(1 if quick else 5)
    header("Task", "Real steps", "Clone", "Guide", "By seed, from 0", "Fallbacks", "CPU s a seed, all stages")
    for key in keys:
        began = cpu_seconds()
        clones, scores, fallbacks = zip(*side_by_side(partial(measure, key, quick), seeds), strict=True)
        row(
            TASKS[key].name,
            f"{1000 if quick else TASKS[key].steps:,}",
            "" if None in clones else f"{fmean(clones):.1f} ({listed(clones)})",
            f"{fmean(scores):.1f}",
            listed(scores),
            listed(fallbacks),
            f"{(cpu_seconds() - began) / len(seeds):.0f}",
        )


if __name__ == "__main__":
    main()
