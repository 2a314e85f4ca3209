"""How much the learner explores. A Gaussian's spread is scheduled, since a learned one collapses too soon."""

import math

import numpy as np

from outlearn.policy.distributions import Categorical
from outlearn.policy.features import Inputs
from outlearn.policy.policy import Policy

# Standard deviations, in half-ranges of the action. A new policy starts at the widest, and a trained one at
# its own, within these. The narrowest are for the whole action, so each of many components gets less.
WIDEST_STD = math.exp(-0.5)
NARROWEST_FIRST_STD = 0.25
NARROWEST_LAST_STD = 0.17


def first_log_std(policy: Policy) -> np.ndarray:
    return policy.log_std.clip(_shared_out(NARROWEST_FIRST_STD, policy.log_std), math.log(WIDEST_STD))


def scheduled_log_std(first: np.ndarray, progress: float) -> np.ndarray:
    """Shrinks by a factor of e over the run, or as far as it may."""
    return first + progress * (np.maximum(first - 1, _shared_out(NARROWEST_LAST_STD, first)) - first)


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


def _shared_out(std: float, components: np.ndarray) -> float:
    return math.log(std / math.sqrt(max(components.size, 1)))
