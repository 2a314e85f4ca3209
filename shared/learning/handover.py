"""The saved policy as a cautious average of the learner, so that no skill is lost while it is improved."""

from collections.abc import Sequence

import numpy as np

_WINDOW = 16  # Training episodes.
_STEPS_TO_MATURE = (40_000, 100_000)  # The budget, within these. Until then the learner is mostly exploring.


class Follower:
    """Says how far the saved policy moves towards the learner: not at all while the learner is doing worse.

    The yardstick is the training return, averaged with the same weights as the saved policy itself.
    """

    def __init__(self, budget: int, averaging: int) -> None:
        self._mature, self._averaging = float(np.clip(budget, *_STEPS_TO_MATURE)), averaging
        self.state = np.full(1 + _WINDOW, np.nan)
        self._yardstick, self._recent = self.state[:1], self.state[1:]

    def share(self, done: int, steps: int, returns: Sequence[float]) -> float:
        """After a rollout of `steps` steps, in which episodes ended with these `returns`."""
        self._recent[:] = np.concatenate([self._recent, returns])[-_WINDOW:]
        # It follows no faster than episodes end, since they are the evidence, if any ever do.
        pace = steps / self._averaging
        pace = min(pace, max(len(returns) / _WINDOW, pace / 10))
        share = min(1.0, pace * min(1.0, done / self._mature) ** 3)
        if np.isnan(self._recent[0]):
            return share
        mean, error = self._recent.mean(), self._recent.std() / np.sqrt(_WINDOW)
        if np.isnan(self._yardstick[0]):
            self._yardstick[0] = mean
        if mean + error / 2 < self._yardstick[0]:
            return 0.0
        self._yardstick += share * (mean - self._yardstick)
        return share
