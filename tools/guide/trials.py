"""Real episodes: the only place where guide touches the environment, and where each step is counted."""

import math
from dataclasses import dataclass

import numpy as np

from outlearn.data.episodes import Episodes, concatenate
from outlearn.policy.policy import Policy
from outlearn.rollout.engine import Engine
from outlearn.seeds import Purpose, episode_seed

_FEWEST_EPISODES = 4  # Where the budget does not cover the time limit, episodes are cut to make this many.


@dataclass(frozen=True)
class Trial:
    episodes: Episodes
    whole: np.ndarray  # False for an episode that the end of the budget cut short.
    stochastic: bool

    @property
    def returns(self) -> list[float]:
        return list(self.episodes.returns[self.whole].tolist())


class Trials:
    """Spends exactly `budget` steps. One policy plays a whole episode, so that its return is evidence."""

    def __init__(
        self, engine: Engine, budget: int, rounds: int, seed: int, steps: int, next_episode: int
    ) -> None:
        self._engine, self._budget, self._quota, self._seed = engine, budget, math.ceil(budget / rounds), seed
        self.steps, self.next_episode = steps, next_episode
        limit = engine.time_limit
        self.longest = limit if limit and limit <= budget else math.ceil(budget / _FEWEST_EPISODES)

    @property
    def left(self) -> int:
        return self._budget - self.steps

    def play(self, policy: Policy, stochastic: bool) -> Trial:
        """A round's share of the budget, and the rest of it too if another round could finish no episode."""
        actor, goal = policy.actor(stochastic), self.steps + self._quota
        played: list[Episodes] = []
        while self.left and (self.steps < goal or self.left < min(episode.steps for episode in played)):
            count = max(1, min(self._engine.envs, self.left // self.longest))
            seeds = [episode_seed(Purpose.TRAINING, self._seed, self.next_episode + i) for i in range(count)]
            ended = self._engine.episodes(actor, seeds, limit=min(self.longest, self.left))
            played += sorted(ended, key=lambda episode: seeds.index(episode.seeds[0]))
            self.steps += sum(episode.steps for episode in played[-count:])
            self.next_episode += count
        episodes = concatenate(played)
        whole = np.ones(len(episodes), bool)
        whole[-1] = self.left > 0 or episodes.terminated[-1] or episodes.lengths[-1] == self.longest
        return Trial(episodes, whole, stochastic)
