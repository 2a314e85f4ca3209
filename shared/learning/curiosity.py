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
_WITHOUT_STEP_COST = 0.002  # Over a long episode it must stay below the usual prize of 1.


def is_silent(episodes: Episodes) -> bool:
    """Whether no action has earned more than another: every reward is the same, and no end cuts them off."""
    first = episodes.rewards[0]
    return bool((episodes.rewards == first).all() and (first == 0 or not episodes.terminated.any()))


class Curiosity:
    def __init__(self, inputs: int) -> None:
        self.state = np.append(np.nan, np.zeros(1 + inputs))
        # The largest bonus, which the first rollout sets; the steps seen; and each input's sum of squares.
        self.bonus, self._steps, self._squares = np.split(self.state, [1, 2])

    def added_to(self, rollout: Episodes, features: Features) -> Episodes:
        first = rollout.rewards[0]
        silent = first <= 0 and is_silent(rollout)  # A steady gain needs no bettering.
        if np.isnan(self.bonus[0]):
            self.bonus[0] = (-first * _SHARE_OF_STEP_COST or _WITHOUT_STEP_COST) if silent else 0.0
            return rollout  # Nothing is usual yet.
        self.bonus *= 1.0 if silent else _FADING
        if not self.bonus[0]:
            return rollout
        squares = np.square(features.encode(rollout.observations).vector)
        self._steps += len(squares)
        self._squares += squares.sum(axis=0)
        # Numbers come in standard units. A category is as unusual as it has been rare.
        usual = (self._squares / self._steps).clip(1e-9, 1)
        distance = (squares / usual).sum(axis=1) / max(len(usual), 1)
        return replace(rollout, rewards=rollout.rewards + self.bonus * distance / (4 + distance))
