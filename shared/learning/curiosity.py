"""Something to learn while the rewards say nothing, as before a goal has been reached for the first time.

Advantages are then the critic's noise, and following them would only end the exploration. So unusual states
earn a bonus, which fades once the rewards begin to tell actions apart.
"""

from dataclasses import replace

import numpy as np

from outlearn.data.episodes import Episodes
from outlearn.policy.features import Features

_FADING = 0.9  # For each rollout whose rewards say something.
_SHARE_OF_STEP_COST = 0.5  # Below 1, so that ending the episode stays worth while.
_WITHOUT_STEP_COST = 0.01


def is_silent(episodes: Episodes) -> bool:
    """Whether no action has earned more than another: every reward is the same, and no end cuts them off."""
    first = episodes.rewards[0]
    return bool((episodes.rewards == first).all() and (first == 0 or not episodes.terminated.any()))


class Curiosity:
    def __init__(self) -> None:
        self.bonus = np.full(1, np.nan)  # The largest. The first rollout sets it.

    def added_to(self, rollout: Episodes, features: Features) -> Episodes:
        first = rollout.rewards[0]
        silent = first <= 0 and is_silent(rollout)  # A steady gain needs no bettering.
        if np.isnan(self.bonus[0]):
            self.bonus[0] = (-first * _SHARE_OF_STEP_COST or _WITHOUT_STEP_COST) if silent else 0.0
            return rollout  # Nothing is usual yet.
        self.bonus *= 1.0 if silent else _FADING
        if not self.bonus[0]:
            return rollout
        vector = features.encode(rollout.observations).vector
        distance = (vector * vector).sum(axis=1) / max(vector.shape[1], 1)
        return replace(rollout, rewards=rollout.rewards + self.bonus * distance / (4 + distance))
