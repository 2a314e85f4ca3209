"""Visiting states, within both budgets."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from outlearn.envs.environment import Environment
from outlearn.envs.spaces import shape_of
from outlearn.policy.policy import Policy
from outlearn.rollout.engine import Engine, EngineFlags
from outlearn.rollout.stepper import Rollout
from outlearn.seeds import Purpose, episode_seed
from outlearn.tools.dagger.expert import Expert
from outlearn.tools.dagger.meter import Meter
from outlearn.tools.dagger.settings import Plan

DEFAULT_ENVS = 4
_LEG_LABELS = 256  # Bounds the work of choosing states, which is quadratic.
_LEG_BYTES = 2**25  # Of observations, since a rollout is held in memory.


@contextmanager
def open_engines(
    environment: Environment, flags: EngineFlags, seed: int, meter: Meter
) -> Iterator[tuple[Engine, Engine]]:
    """An engine for the learner alone, and a local one, with no workers, in which the expert can take part.

    The local one has a single instance by default, so that a few labels reach far into an episode.
    """

    def make_env() -> Any:
        return meter.watch(environment.make())

    with Engine(environment, flags, seed=seed, default_envs=DEFAULT_ENVS, make_env=make_env) as engine:
        if engine.envs == 1:
            yield engine, engine
            return
        alone = replace(flags, workers=1)
        with Engine(environment, alone, seed=seed, default_envs=1, make_env=make_env) as local:
            yield engine, local


class Explorer:
    def __init__(self, engine: Engine, local: Engine, expert: Expert, plan: Plan) -> None:
        self._engine, self._local, self._expert, self._plan = engine, local, expert, plan
        self._ledger = expert.ledger
        self._shared: bool | None = None  # Whether the expert has a part in the episodes under way.
        leaves = engine.spaces.leaves.values()
        size = sum(math.prod(shape_of(leaf)) * np.dtype(leaf.dtype).itemsize for leaf in leaves)
        self._leg_steps = max(1, _LEG_BYTES // (size * plan.agents))

    def next_leg(self, index: int) -> tuple[int, int] | None:
        """The steps to take and the labels to buy next, or None once the round has had its share."""
        plan, ledger = self._plan, self._ledger
        labels = min(plan.labels_by(index) - ledger.calls, _LEG_LABELS)
        steps_left = plan.steps - ledger.steps - plan.validation_steps(index)
        if labels <= 0 or steps_left <= 0:
            return None
        asked = 1.0 if self._expert.has_memory or plan.settings.choose == "all" else plan.beta(index)
        stride = steps_left / (plan.labels - ledger.calls)  # Steps for each label.
        if asked * plan.agents * stride > 1:
            stride = 1 / (asked * plan.agents)
        labels = min(labels, max(1, int(self._leg_steps / stride)))
        return min(math.ceil(labels * stride - 1e-9), steps_left, self._leg_steps), labels

    def roll_out(self, policy: Policy, beta: float, steps: int) -> Rollout:
        """Take `steps` steps, going on with the episodes under way. Only the expert's answers are labels."""
        shared = beta > 0 or self._expert.has_memory
        engine, learner = self._local if shared else self._engine, policy.actor(stochastic=False)
        actor = self._expert.sharing_control(learner, beta) if shared else learner
        self._ledger.begin_stepping(steps, engine.envs)
        rollout = engine.rollout(actor, steps, None if shared == self._shared else self._ledger.next_episode)
        self._shared, visited = shared, rollout.episodes
        if not shared:
            visited = replace(visited, labelled=np.zeros_like(visited.labelled))
        return replace(rollout, episodes=visited)

    def validate(self, policy: Policy, seed: int) -> dict[str, float]:
        """The learner's return on the same few episodes in every round, if --keep-best asks for it."""
        count, horizon = self._plan.settings.keep_best, self._plan.horizon
        if not 0 < count * horizon <= self._plan.steps - self._ledger.steps:
            return {}
        seeds = [episode_seed(Purpose.TRAINING, seed, -1 - index) for index in range(count)]
        self._ledger.begin_stepping(count * horizon, self._engine.envs)
        played = list(self._engine.episodes(policy.actor(stochastic=False), seeds, limit=horizon, keep=False))
        self._ledger.end_stepping(sum(episode.steps for episode in played))
        if self._engine.envs == 1:
            self._shared = None  # Its one instance has been reset.
        return {"validation_return": math.fsum(episode.joint_returns[0] for episode in played) / count}
