"""Searching with Optuna: trials advance in batches, a seed at a time, and the poorer half stops at each.

No decision depends on which run ends first. So a search needs no database: run again, it proposes the same
trials, finds their runs finished, and arrives where it stopped.
"""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Any

from outlearn.cli.progress import say
from outlearn.errors import require
from outlearn.tools.sweep.axes import Point, Range

_RIVALS_TO_PRUNE = 4  # A median of fewer trials says too little.

Scorer = Callable[[Sequence[Point], int], Sequence[float | None]]  # For one seed; None for a failure.


@dataclass
class Trial:
    point: Point
    returns: list[float] = field(default_factory=list)
    state: str = "complete"  # Or "pruned" or "failed".


def search(
    space: Mapping[str, Range | list[str]],
    seeds: Sequence[int],
    count: int,
    batch: int,
    seed: int,
    score: Scorer,
) -> list[Trial]:
    optuna = require("optuna", "sweep")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
    sampler = optuna.samplers.TPESampler(n_startup_trials=8, constant_liar=True, seed=seed % 2**32)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    trials: list[Trial] = []
    while len(trials) < count:
        asked = [study.ask() for _ in range(min(batch, count - len(trials)))]
        new = [Trial({name: _suggest(each, name, axis) for name, axis in space.items()}) for each in asked]
        trials += new
        _race(new, trials, seeds, score)
        for each, trial in zip(asked, new, strict=True):
            for done in range(1, len(trial.returns) + 1):
                each.report(fmean(trial.returns[:done]), done)
            state = {"complete": "COMPLETE", "pruned": "PRUNED", "failed": "FAIL"}[trial.state]
            value = fmean(trial.returns) if trial.state == "complete" else None
            study.tell(each, value, optuna.trial.TrialState[state])
        if (leader := best(trials)) is None:
            break  # Nothing in a whole batch worked, so the command is at fault.
        say(f"{len(trials)} of {count} trials; the best mean return is {fmean(leader.returns):.4g}")
    return trials


def best(trials: Sequence[Trial]) -> Trial | None:
    """Only a trial that ran on every seed can win."""
    complete = [trial for trial in trials if trial.state == "complete"]
    return max(complete, key=lambda trial: fmean(trial.returns), default=None)


def _race(running: Sequence[Trial], everyone: Sequence[Trial], seeds: Sequence[int], score: Scorer) -> None:
    for done, seed in enumerate(seeds, 1):
        for trial, value in zip(running, score([trial.point for trial in running], seed), strict=True):
            if value is None:
                trial.state = "failed"
            else:
                trial.returns.append(value)
        running = [trial for trial in running if trial.state == "complete"]
        rivals = [fmean(t.returns[:done]) for t in everyone if len(t.returns) >= done and t.state != "failed"]
        if done < len(seeds) and len(rivals) >= _RIVALS_TO_PRUNE:
            for trial in running:
                if fmean(trial.returns) < median(rivals):
                    trial.state = "pruned"
            running = [trial for trial in running if trial.state == "complete"]


def _suggest(trial: Any, name: str, axis: Range | list[str]) -> str:
    if isinstance(axis, list):
        return str(trial.suggest_categorical(name, axis))
    log = axis.scale.startswith("log")
    if axis.scale.endswith("int"):
        return str(trial.suggest_int(name, int(axis.low), int(axis.high), log=log))
    value = trial.suggest_float(name, axis.low, axis.high, log=log)
    # Few digits make flags that can be typed, but a narrow range such as 0.99 to 0.999 needs more.
    digits = 3 + max(0, round(math.log10(max(abs(axis.low), abs(axis.high)) / (axis.high - axis.low))))
    return f"{min(max(float(f'{value:.{digits}g}'), axis.low), axis.high):.15g}"
