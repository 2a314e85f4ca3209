"""The learning curve: kept in the checkpoint, and streamed to TensorBoard on request.

Each point holds the whole cost so far, inherited cost included, and the figures of that moment.
"""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from outlearn.errors import require
from outlearn.rollout.actor import Actor
from outlearn.rollout.engine import Engine
from outlearn.rollout.evaluation import evaluate
from outlearn.settings import setting
from outlearn.training.run import Run

MAX_POINTS = 200  # Besides evaluations. This keeps a checkpoint's size flat in the number of steps.


@dataclass(frozen=True)
class LogFlags:
    tensorboard: Path | None = setting(None, "Stream the curve to this TensorBoard folder.", metavar="DIR")


@dataclass(frozen=True)
class CurveFlags(LogFlags):
    eval_every: int | None = setting(
        None, "Add an evaluation to the curve this often. It influences nothing, and is not billed.", low=1
    )
    eval_episodes: int = setting(20, "Episodes in each of those evaluations.", low=1)


class Curve:
    """Positions count what the trainer's budget does: steps, labels or updates, from 0 to `total`."""

    def __init__(self, run: Run, flags: LogFlags, total: int, engine: Engine | None = None) -> None:
        self._run, self._flags, self._total, self._engine = run, flags, total, engine
        self._every = flags.eval_every if isinstance(flags, CurveFlags) else None
        self._postponed: list[tuple[dict[str, Any], Actor]] = []
        self._writer = None
        if flags.tensorboard:
            flags.tensorboard.mkdir(parents=True, exist_ok=True)
            self._writer = require("tensorboard.summary", "tensorboard").Writer(str(flags.tensorboard))

    def __enter__(self) -> "Curve":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        for point, actor in () if failure else self._postponed:
            self._evaluate(point, actor)
        if self._writer is not None:
            self._writer.close()

    def is_due(self, position: int) -> bool:
        return self._crosses(position, max(1, self._total // MAX_POINTS)) or self._evaluation_is_due(position)

    def add(self, position: int, figures: Mapping[str, Any]) -> None:
        evaluating = self._evaluation_is_due(position)
        point = {"position": position, **self._run.cost.to_json(), **figures}
        self._run.curve.append(point)
        self._stream(point, figures)
        if evaluating and self._engine is not None:
            actor = self._run.policy.actor(stochastic=False)
            if self._engine.envs == 1:  # Its one instance is in mid-episode, and must not be disturbed.
                self._postponed.append((point, copy.deepcopy(actor)))
            else:
                self._evaluate(point, actor)

    def _evaluation_is_due(self, position: int) -> bool:
        return self._every is not None and self._crosses(position, self._every)

    def _crosses(self, position: int, interval: int) -> bool:
        if not self._run.curve or position >= self._total:
            return True
        return bool(position // interval > self._run.curve[-1]["position"] // interval)

    def _evaluate(self, point: dict[str, Any], actor: Actor) -> None:
        assert self._engine is not None and isinstance(self._flags, CurveFlags)
        returns = evaluate(self._engine, actor, self._flags.eval_episodes, seed=0).joint_returns
        point["eval_return"] = float(returns.mean())
        self._stream(point, {"eval_return": point["eval_return"]})

    def _stream(self, point: Mapping[str, Any], figures: Mapping[str, Any]) -> None:
        if self._writer is not None:
            for name, value in figures.items():
                if value is not None:
                    self._writer.add_scalar(name, value, point["position"])
            self._writer.flush()
