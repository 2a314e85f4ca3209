"""The KL bound on how far one lesson moves the policy."""

import copy
from collections.abc import Callable, Mapping

import numpy as np

from outlearn.data.columns import Column
from outlearn.policy.distributions import Categorical
from outlearn.policy.policy import Policy

_BATCH_SIZE = 128
_BATCHES = 8  # Drawn for each update, and used in turn.
_PULL = 0.1  # At the bound, beside advantages of spread 1. It grows with the square of the divergence.
_STRONGEST_PULL = 3.0
_RETREAT = 0.2


def blend(policy: Policy, other: Policy, share: float) -> Policy:
    """A copy of `policy`, with its weights moved this share of the way to those of `other`."""
    blended, target = copy.deepcopy(policy), other.network.copy()
    target.rescale_inputs(other.features.vector_scales(), policy.features.vector_scales())
    blended.network.move_towards(target, share)
    return blended


class Tether:
    """A `learning.ppo.Term` that pulls towards the policy as it was, in the states of `observations`."""

    observations: Mapping[str, Column]

    def __init__(self, policy: Policy, bound: float, rng: np.random.Generator) -> None:
        self._origin, self._bound, self._rng = copy.deepcopy(policy), bound, rng

    def __call__(self, policy: Policy, steps: int, advantages: np.ndarray) -> Callable[[], np.ndarray]:
        rows = self._rng.integers(len(next(iter(self.observations.values()))), size=_BATCHES * _BATCH_SIZE)
        observations = {name: column[rows] for name, column in self.observations.items()}
        inputs, (_, targets) = policy.features.encode(observations), self._as_it_was(observations)
        pull = min(_PULL * (self.divergence(policy, observations) / self._bound) ** 2, _STRONGEST_PULL)
        weights = np.full(_BATCH_SIZE, pull / _BATCH_SIZE, np.float32)

        def gradient() -> np.ndarray:
            batch = slice(start := int(self._rng.integers(_BATCHES)) * _BATCH_SIZE, start + _BATCH_SIZE)
            policy.likelihood(inputs[batch], targets[batch]).backward(weights)
            return policy.network.gradient.copy()

        return gradient

    def divergence(self, policy: Policy, observations: Mapping[str, Column]) -> float:
        """The mean of KL(as it was ‖ as it is). Gaussians are compared at the spread that they had."""
        old, targets = self._as_it_was(observations)
        new = policy.network.predict(policy.features.encode(observations))
        scores = [policy.distribution.score(each, self._origin.log_std, targets) for each in (old, new)]
        return float((scores[0].log_prob - scores[1].log_prob).mean())

    def enforce(self, policy: Policy, observations: Mapping[str, Column]) -> float:
        """Move the weights back until the bound holds, and give the divergence."""
        for _ in range(50):
            if (divergence := self.divergence(policy, observations)) <= self._bound:
                break
            policy.network = blend(policy, self._origin, _RETREAT).network
        return divergence

    def _as_it_was(self, observations: Mapping[str, Column]) -> tuple[np.ndarray, np.ndarray]:
        """Its outputs, and as targets its probabilities or means."""
        distribution = self._origin.distribution
        outputs = self._origin.network.predict(self._origin.features.encode(observations))
        if isinstance(distribution, Categorical):
            return outputs, np.exp(distribution.log_softmax(outputs))
        return outputs, outputs
