"""What the DAgger benchmarks share: tasks with their teachers, one training run, and the command line."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import PILOT, ROOT, ZOO_TEACHER, folder, outside, tool

HOPPER_TEACHER = "agents/ppo/Hopper-v3_1/Hopper-v3.zip"


@dataclass(frozen=True)
class Task:
    name: str
    env: str
    teacher: str  # Code, or an agent under OUTLEARN_DATA.

    @property
    def expert(self) -> str:
        return self.teacher if ":" in self.teacher else str(outside(self.teacher))

    def train(self, labels: int, seed: int, *flags: object) -> Path:
        """Run outlearn-dagger from no demonstrations, and give its checkpoint."""
        name = "-".join(str(part).strip("-") for part in (self.name, labels, *flags, seed))
        path = folder("dagger") / f"{name.replace(', ', '-')}.safetensors"
        job = ["--env", self.env, "--expert", self.expert, "--labels", labels, "--seed", seed, "--workers", 1]
        tool("dagger", *job, *flags, "--force", "-o", path)
        return path

    def score(self, policy: object, episodes: int) -> float:
        """The mean return, on evaluation seeds that are the same for every policy."""
        result = tool("eval", policy, "--env", self.env, "--episodes", episodes, "--workers", 1)
        return float(result["return_mean"])


ZOO = Task("LunarLander, Zoo", "LunarLander-v3", ZOO_TEACHER)
HEURISTIC = Task("LunarLander, heuristic", "LunarLander-v3", PILOT)
HOPPER = Task("Hopper, Zoo", "Hopper-v5", HOPPER_TEACHER)
SPREAD = Task("simple_spread", "mpe2.simple_spread_v4:parallel_env", f"{ROOT}/examples/spread_pilot.py:act")


@dataclass(frozen=True)
class Options:
    quick: bool
    figures: Path

    def save(self, figure: Any, name: str) -> None:
        self.figures.mkdir(parents=True, exist_ok=True)
        figure.savefig(self.figures / f"dagger-{name}.png", dpi=110)


def panels(count: int) -> tuple[Any, Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(2.4 + 3 * count, 3.6), layout="constrained")
    axes = figure.subplots(1, count)
    for each in figure.axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def main(about: str | None, sections: Sequence[Callable[[Options], None]]) -> None:
    by_name = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--only", action="append", choices=by_name, help="run this part alone; repeats")
    parser.add_argument("--quick", action="store_true", help="check that it runs; the figures mean little")
    parser.add_argument("--figures", type=Path, default=folder("dagger"), help="the folder for pictures")
    given = parser.parse_args()
    for name in given.only or by_name:
        print(f"\n{by_name[name].__doc__}\n", flush=True)
        by_name[name](Options(given.quick, given.figures))
