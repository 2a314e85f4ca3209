"""The time limit, as rollouts show it. Many environments truncate by themselves, and declare no limit."""

import math

import numpy as np

from outlearn.data.episodes import Episodes

_EPISODES_REMEMBERED = 30


class TimeLimit:
    def __init__(self) -> None:
        # The longest episode, the longest that was truncated, and the recent share that were.
        self.state = np.zeros(3)
        self._cut: dict[int, int] = {}  # By seed, the age of those that the last rollout left truncated.

    @property
    def steps(self) -> float:
        """Infinite, unless the longest episode so far was truncated."""
        return float(self.state[1]) if self.state[0] == self.state[1] > 0 else math.inf

    @property
    def timeouts(self) -> float:
        return float(self.state[2])

    def observe(self, rollout: Episodes) -> None:
        """The end of a rollout truncates episodes too, but those go on in the next one."""
        ages, seeds = rollout.entries + rollout.lengths, set(rollout.seeds.tolist())
        timeouts = [age for seed, age in self._cut.items() if seed not in seeds]
        self._cut = dict(zip(rollout.seeds[rollout.truncated].tolist(), ages[rollout.truncated], strict=True))
        self.state[:2] = np.maximum(self.state[:2], [ages.max(), max(timeouts, default=0)])
        if ended := len(timeouts) + len(seeds) - len(self._cut):
            self.state[2] += min(1, ended / _EPISODES_REMEMBERED) * (len(timeouts) / ended - self.state[2])
