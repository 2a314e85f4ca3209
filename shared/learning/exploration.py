"""How much the learner explores. It follows a schedule, because a learned amount collapses too soon."""

import math

import numpy as np

from outlearn.policy.distributions import Categorical
from outlearn.policy.features import Inputs
from outlearn.policy.policy import Policy

# Standard deviations, in half-ranges of the action.
WIDEST_STD = math.exp(-0.5)  # A new policy starts here; a trained one at its own, within these two.
NARROWEST_FIRST_STD = 0.15
LAST_STD = 0.1


def first_log_std(policy: Policy) -> np.ndarray:
    return policy.log_std.clip(math.log(NARROWEST_FIRST_STD), math.log(WIDEST_STD))


def scheduled_log_std(first: np.ndarray, progress: float) -> np.ndarray:
    """Shrinks by a factor of e over the run, or as far as `LAST_STD`."""
    return first + progress * (np.maximum(first - 1, math.log(LAST_STD)) - first)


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
