"""What bc, ppo and dapg learn by default settings: `python quality.py [--quick] [ROW or TOOL ...]`.

Each seed collects its own demonstrations. Every policy is scored on the same 100 evaluation episodes.
"""

import argparse
import json
import shutil
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import h5py
import numpy as np
from harness import (
    PILOT,
    PUBLISHED,
    ROOT,
    ZOO_TEACHER,
    folder,
    header,
    listed,
    outside,
    row,
    side_by_side,
    tool,
)
from safetensors import safe_open

LANDER, SPREAD = "LunarLander-v3", "mpe2.simple_spread_v4:parallel_env"


@dataclass(frozen=True)
class Demos:
    expert: str  # A POLICY, or a file under OUTLEARN_DATA. With no `amount`, the demonstrations themselves.
    amount: str = "--episodes 10"
    replaced: float = 0.0  # The share of the recorded actions that are replaced at random.
    random_episodes: int = 0

    @property
    def source(self) -> str | Path:
        return outside(self.expert) if self.expert.startswith(("agents/", "demos/")) else self.expert


@dataclass(frozen=True)
class Row:
    tool: str
    env: str
    steps: int = 0
    seeds: int = 10
    demos: Demos | None = None
    curve_every: int = 0
    flags: str = ""


def zoo(name: str, amount: str = "--episodes 10") -> Demos:
    return Demos(f"agents/ppo/{name}_1/{name}.zip", amount)


TEACHER = Demos(ZOO_TEACHER)
NOISY, MIXED = Demos(ZOO_TEACHER, replaced=0.3), Demos(ZOO_TEACHER, "--episodes 5", random_episodes=20)
TEAM = Demos(f"{ROOT}/examples/spread_pilot.py:act", "--episodes 200")
ROWS = {
    "bc-3": Row("bc", LANDER, demos=Demos(ZOO_TEACHER, "--episodes 3")),
    "bc-continuous": Row("bc", "LunarLanderContinuous-v3", demos=zoo("LunarLanderContinuous-v2")),
    "bc-cartpole": Row("bc", "CartPole-v1", demos=zoo("CartPole-v1", "--steps 1000")),
    "bc-noisy": Row("bc", LANDER, demos=NOISY),
    "bc-mixed": Row("bc", LANDER, demos=MIXED),
    "ppo-lander": Row("ppo", LANDER, 300_000),
    "ppo-lander-1M": Row("ppo", LANDER, 1_000_000, 5),
    "ppo-cartpole": Row("ppo", "CartPole-v1", 30_000),
    "ppo-continuous": Row("ppo", "LunarLanderContinuous-v3", 500_000, 5),
    "ppo-hopper": Row("ppo", "Hopper-v5", 500_000, 3),
    "ppo-walker": Row("ppo", "BipedalWalker-v3", 2_000_000, 3),
    "dapg-1024": Row("dapg", LANDER, 1024, 5, TEACHER),
    "dapg-20k": Row("dapg", LANDER, 20_000, 5, TEACHER),
    "dapg-zoo": Row("dapg", LANDER, 100_000, 10, TEACHER, 10_000),
    "dapg-zoo-300k": Row("dapg", LANDER, 300_000, 10, TEACHER, 30_000),
    "dapg-pilot": Row("dapg", LANDER, 100_000, 10, Demos(PILOT), 10_000),
    "dapg-one": Row("dapg", LANDER, 100_000, 10, Demos(ZOO_TEACHER, "--episodes 1")),
    "dapg-noisy": Row("dapg", LANDER, 100_000, 10, NOISY),
    "dapg-mixed": Row("dapg", LANDER, 100_000, 10, MIXED),
    "dapg-random": Row("dapg", LANDER, 300_000, 10, Demos("random", "--episodes 20")),
    "dapg-car": Row("dapg", "MountainCar-v0", 50_000, 10, zoo("MountainCar-v0", "--episodes 5")),
    "dapg-hopper": Row("dapg", "Hopper-v5", 200_000, 3, zoo("Hopper-v3"), 10_000),
    "dapg-door": Row("dapg", "AdroitHandDoor-v1", 850_000, 3, Demos("demos/minari/D4RL/door/human-v2", "")),
    "dapg-published": Row("dapg", LANDER, 100_000, 5, TEACHER, flags=PUBLISHED),
    "team-bc": Row("bc", SPREAD, 0, 5, TEAM),
    "team-dapg": Row("dapg", SPREAD, 200_000, 5, TEAM, 40_000),
    "team-ppo": Row("ppo", SPREAD, 200_000, 5, None, 40_000),
    "team-ppo-1M": Row("ppo", SPREAD, 1_000_000, 5),
}


def on(task: Row) -> list[str]:
    return ["--env", task.env, *(["--import", "gymnasium_robotics"] if "Adroit" in task.env else [])]


def demonstrations(task: Row, seed: int, stem: Path) -> list[Path]:
    if (demos := task.demos) is None:
        return []
    if not demos.amount:
        return [Path(demos.source)]
    collect = partial(tool, "collect", *on(task), "--seed", seed, "--workers", 1)
    paths = [stem.with_suffix(".h5")]
    collect("--expert", demos.source, *demos.amount.split(), "-o", paths[0])
    if demos.replaced:  # Written as another tool's file, so nothing in it tells which actions were replaced.
        with h5py.File(paths[0]) as file:
            columns = {k: file[k][:] for k in ("observations", "actions", "rewards", "terminals", "timeouts")}
        rng, actions = np.random.default_rng(seed), columns["actions"]
        columns["actions"] = np.where(
            rng.random(len(actions)) < demos.replaced, rng.integers(4, size=len(actions)), actions
        )
        with h5py.File(paths[0], "w") as file:
            file.update(columns)
    if demos.random_episodes:
        paths.append(stem.with_suffix(".random.h5"))
        collect("--expert", "random", "--episodes", demos.random_episodes, "-o", paths[1])
    return paths


@cache
def score(task: Row, policy: str | Path, episodes: int) -> float:
    result = tool("eval", policy, *on(task), "--episodes", episodes, "--workers", 1)
    return float(100 * result["success_rate"] if "Adroit" in task.env else result["return_mean"])


def train(name: str, quick: bool, seed: int) -> dict[str, Any]:
    task, stem, episodes = ROWS[name], folder(f"quality/{name}") / f"seed-{seed}", 5 if quick else 100
    demos, output = demonstrations(task, seed, stem), stem.with_suffix(".safetensors")
    flags = [*on(task), "--seed", seed]
    outcome = {}
    if name in ("dapg-1024", "dapg-20k"):
        tool("bc", *demos, *flags, "-o", clone := stem.with_suffix(".clone"))
        outcome["clone"] = score(task, clone, episodes)
    if task.tool != "bc":
        flags += ["--steps", task.steps // (20 if quick else 1), "--workers", 1, *task.flags.split()]
        flags += ["--eval-every", task.curve_every, "--eval-episodes", 10] if task.curve_every else []
    tool(task.tool, *demos, *flags, "-o", output)
    with safe_open(output, "numpy") as file:
        curve = json.loads(file.metadata()["outlearn"])["curve"]
    return {**outcome, "final": score(task, output, episodes), "curve": curve}


def describe_curves(name: str, curves: list[list[dict[str, Any]]]) -> str:
    """Means over seeds: of each evaluation, and of the training episodes since the one before."""
    evaluated, trained = [], []
    for curve in curves:
        marks = [index for index, point in enumerate(curve) if "eval_return" in point]
        evaluated.append([curve[index]["eval_return"] for index in marks])
        returns = np.array([point.get("train_return") for point in curve], float)
        trained.append([np.nanmean(part) for part in np.split(returns, np.add(marks, 1))[1:-1]])
    digits = int(name.startswith("team"))
    lines = {"evaluation": np.mean(evaluated, axis=0), "training": np.mean(trained, axis=0)}
    return "\n".join(f"{name}, {kind}: {listed(values, digits)}" for kind, values in lines.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"bc, ppo, dapg, team, or any of {', '.join(ROWS)}")
    parser.add_argument("--quick", action="store_true", help="one seed, and a twentieth of the steps")
    parser.add_argument("--seeds", type=int, help="at most this many seeds")
    options = parser.parse_args()
    wanted = options.names or (["bc-3", "ppo-lander", "dapg-zoo"] if options.quick else ROWS)
    notes = []
    header("Row", "Environment", "Steps", "Teacher", "Mean", "Worst", "Each seed")
    for name in [name for each in wanted for name in ROWS if each in (name, name.partition("-")[0])]:
        task, digits = ROWS[name], int(name.startswith("team"))
        shutil.rmtree(folder(f"quality/{name}"))
        seeds = range(1 if options.quick else min(task.seeds, options.seeds or task.seeds))
        runs = side_by_side(partial(train, name, options.quick), seeds)
        finals, teacher = [run["final"] for run in runs], ""
        if task.demos and task.demos.amount:
            teacher = f"{score(Row('', task.env), task.demos.source, 5 if options.quick else 100):.1f}"
        mean, worst = f"{fmean(finals):.{1 + digits}f}", listed([min(finals)], digits)
        row(name, task.env, f"{task.steps:,}", teacher, mean, worst, listed(finals, digits))
        if "clone" in runs[0]:
            notes.append(f"{name}, clones: {listed(run['clone'] for run in runs)}")
        if task.curve_every and not options.quick:
            notes.append(describe_curves(name, [run["curve"] for run in runs]))
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
