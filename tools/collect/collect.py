"""Recording episodes in parallel, without taking one step more than was asked for."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import numpy as np

from outlearn.data.episodes import Episodes
from outlearn.envs.actions import disturb, make_legal
from outlearn.envs.spaces import Leaf
from outlearn.rollout.actor import Actor, Choice
from outlearn.rollout.engine import Engine
from outlearn.seeds import Purpose, episode_seed


@dataclass(frozen=True)
class Plan:
    """Episode i starts from the i-th seed of the run. Either `episodes` or `steps` is set."""

    episodes: int | None
    steps: int | None
    seed: int
    used_seeds: Container[int] = ()  # By the recording that is being added to.

    def seeds(self) -> Iterator[int]:
        every = (episode_seed(Purpose.COLLECTION, self.seed, index) for index in count())
        return (seed for seed in every if seed not in self.used_seeds)


@dataclass(frozen=True)
class Demonstrator:
    """The expert's action, made legal, is the label; the environment gets it with noise added."""

    expert: Actor
    space: Leaf
    noise: float

    def begin(self, rng: np.random.Generator) -> tuple[Any, np.random.Generator]:
        return self.expert.begin(rng), rng

    def act(self, observations: Sequence[Any], memories: Sequence[tuple[Any, np.random.Generator]]) -> Choice:
        actions = self.expert.act(observations, [memory for memory, _ in memories]).actions
        if not self.noise:
            return Choice(actions)
        labels = make_legal(self.space, actions)
        noisy = [
            disturb(self.space, a, self.noise, rng) for a, (_, rng) in zip(labels, memories, strict=True)
        ]
        return Choice(make_legal(self.space, np.array(noisy)), labels)


def record(
    engine: Engine, actor: Actor, plan: Plan, done: Mapping[int, int]
) -> Iterator[tuple[int, Episodes]]:
    """Yield (index, episode) for all that the plan still lacks. `done` has the steps of those it has."""
    done = dict(done)
    missing = ((index, seed) for index, seed in enumerate(plan.seeds()) if index not in done)
    left = plan.episodes - len(done) if plan.episodes else (plan.steps or 0) - sum(done.values())
    while left > 0:
        # With a budget of steps, begin only as many episodes as would fit even if all ran to the time limit.
        wave = left if plan.episodes else max(1, left // (engine.time_limit or left))
        indices = {seed: index for index, seed in islice(missing, wave)}
        for episode in engine.episodes(actor, list(indices), limit=None if plan.episodes else left // wave):
            left -= 1 if plan.episodes else episode.steps
            yield indices[int(episode.seeds[0])], episode
