"""How much the learner explores. A Gaussian's spread is scheduled, since a learned one collapses too soon."""

import math

import numpy as np

from outlearn.policy.distributions import Categorical
from outlearn.policy.features import Inputs
from outlearn.policy.policy import Policy

WIDEST_STD = math.exp(-0.5)  # In half-ranges of the action. A new policy starts here.
CROWDING = 0.7  # Noise adds up over an action's components, so its spread falls as this power of their count.


def first_log_std(policy: Policy) -> np.ndarray:
    return policy.log_std.clip(_narrowest(policy.log_std), math.log(WIDEST_STD))


def scheduled_log_std(first: np.ndarray, narrowing: float, progress: float) -> np.ndarray:
    """Falls by `narrowing` over the run, but not below half of the narrowest start."""
    return first + progress * (np.maximum(first - narrowing, _narrowest(first) - math.log(2)) - first)


def hold_entropy(policy: Policy, inputs: Inputs, share: float, sharpest: float) -> None:
    """Scale the logits, by at most `sharpest`, to `share` of the largest mean entropy. No argmax changes."""
    distribution = policy.distribution
    assert isinstance(distribution, Categorical)
    logits, wanted = policy.network.predict(inputs), share * np.log(distribution.count).sum()
    low, high = -7.0, math.log(sharpest)
    for _ in range(12):
        middle = (low + high) / 2
        log_all = distribution.log_softmax(logits * math.exp(middle))
        too_soft = -(np.exp(log_all) * log_all).sum() / len(logits) > wanted
        low, high = (middle, high) if too_soft else (low, middle)
    policy.network.rescale_outputs(math.exp(high))


def _narrowest(components: np.ndarray) -> float:
    """The least log spread to start from. 3 components need 0.29, and 28 bear 0.06."""
    return math.log(min(0.3, 0.62 / max(components.size, 1) ** CROWDING))
