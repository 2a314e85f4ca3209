"""The time limit, as rollouts show it. Many environments truncate by themselves, and declare no limit."""

import math

import numpy as np

from outlearn.data.episodes import Episodes


class TimeLimit:
    def __init__(self) -> None:
        self.state = np.zeros(2, np.int64)  # The longest episode, and the longest that was truncated.
        self._cut: dict[int, int] = {}  # By seed, the age of those that the last rollout left truncated.

    def after(self, rollout: Episodes) -> float:
        """The limit given one more rollout: infinite, unless the longest episode so far was truncated.

        The end of a rollout truncates episodes too, but those go on in the next one.
        """
        ages, seeds = rollout.entries + rollout.lengths, rollout.seeds.tolist()
        going_on = set(seeds)
        timeouts = [age for seed, age in self._cut.items() if seed not in going_on]
        self._cut = dict(zip(rollout.seeds[rollout.truncated].tolist(), ages[rollout.truncated], strict=True))
        np.maximum(self.state, [ages.max(), max(timeouts, default=0)], out=self.state)
        return float(self.state[1]) if self.state[0] == self.state[1] else math.inf
