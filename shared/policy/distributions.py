"""Action distributions: acting on a network's outputs, and the likelihood of actions with its gradient.

Every learner here minimises some  −Σ weight · log π(target) − Σ entropy weight · entropy,  and they differ in
the weights: 1 in cloning, ratio × advantage in PPO. So one gradient for each distribution serves them all.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

from outlearn.envs.actions import centre_and_reach
from outlearn.envs.spaces import Leaf, choices, shape_of
from outlearn.policy.features import one_hot

LOG_STD_RANGE = (-5.0, 2.0)


@dataclass(frozen=True)
class Score:
    log_prob: np.ndarray  # (n,)
    entropy: Callable[[], np.ndarray]  # (n,)
    # From weights (n,) and one entropy weight, to the loss's gradient at the outputs and the free parameters.
    gradient: Callable[[np.ndarray, float], tuple[np.ndarray, np.ndarray]]


class Categorical:
    """One independent choice for each component of a Discrete, MultiDiscrete or MultiBinary action."""

    free = 0

    def __init__(self, space: Leaf) -> None:
        self.shape, self.dtype = shape_of(space), space.dtype
        self.start, self.count = choices(space)
        self.outputs = int(self.count.sum())
        self.first = np.cumsum(self.count) - self.count
        # The outputs of each component, padded with its last so that they form a rectangle.
        self.grid = self.first[:, None] + np.minimum(np.arange(self.count.max()), self.count[:, None] - 1)

    def mode(self, outputs: np.ndarray) -> np.ndarray:
        return (outputs[:, self.grid].argmax(axis=2) + self.start).astype(self.dtype).reshape(-1, *self.shape)

    def sample(
        self, outputs: np.ndarray, free: np.ndarray, rngs: Sequence[np.random.Generator]
    ) -> np.ndarray:
        return self.mode(outputs + np.array([rng.gumbel(size=self.outputs) for rng in rngs]))

    def targets(self, actions: np.ndarray) -> np.ndarray:
        """One-hot rows. `score` takes any other probabilities too."""
        return one_hot(actions.reshape(len(actions), -1), self.start, self.count)

    def unclip(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return targets

    def saturation(self, outputs: np.ndarray) -> np.ndarray:
        """The gradient of cross-entropy to the uniform choice. Unlike entropy's, it outlasts certainty."""
        return np.exp(self.log_softmax(outputs)) - np.repeat(1 / self.count, self.count).astype(np.float32)

    def log_softmax(self, outputs: np.ndarray) -> np.ndarray:
        logits = np.ascontiguousarray(outputs.T)  # NumPy reduces along long rows far faster than short ones.
        logits = logits - self._each(np.maximum, logits)
        return (logits - np.log(self._each(np.add, np.exp(logits)))).T

    def score(self, outputs: np.ndarray, free: np.ndarray, targets: np.ndarray) -> Score:
        log_all = self.log_softmax(outputs).T
        probabilities = np.exp(log_all)

        def gradient(weights: np.ndarray, entropy_weight: float) -> tuple[np.ndarray, np.ndarray]:
            at_outputs = (probabilities - targets.T) * weights
            if entropy_weight:
                surprise = log_all - self._each(np.add, probabilities * log_all)
                at_outputs += entropy_weight * probabilities * surprise
            return at_outputs.T, free

        return Score((log_all * targets.T).sum(0), lambda: -(probabilities * log_all).sum(0), gradient)

    def _each(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Reduce (outputs, n) within each component, in a shape that broadcasts back."""
        if len(self.count) == 1:
            return operation.reduce(values, axis=0)
        return np.repeat(operation.reduceat(values, self.first, axis=0), self.count, axis=0)


class Gaussian:
    """Independent normal components, in units in which `centre ± reach` is ±1.

    Samples are not clipped here: the likelihood is that of the sample, and only the environment gets less.
    """

    def __init__(self, space: Box, units: np.ndarray | None = None) -> None:
        self.shape = shape_of(space)
        self.outputs = self.free = math.prod(self.shape)
        self.units = np.stack(centre_and_reach(space)).reshape(2, -1) if units is None else units
        self.low, self.high = self.targets(np.stack([space.low, space.high]).astype(float).clip(-1e30, 1e30))

    def mode(self, outputs: np.ndarray) -> np.ndarray:
        return (self.units[0] + self.units[1] * outputs).reshape(-1, *self.shape)

    def sample(
        self, outputs: np.ndarray, free: np.ndarray, rngs: Sequence[np.random.Generator]
    ) -> np.ndarray:
        return self.mode(outputs + np.exp(free) * np.array([rng.standard_normal(self.free) for rng in rngs]))

    def targets(self, actions: np.ndarray) -> np.ndarray:
        return ((actions.reshape(len(actions), -1) - self.units[0]) / self.units[1]).astype(np.float32)

    def unclip(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """A recorded action at a bound is matched exactly by any output beyond that bound."""
        beyond = ((targets >= self.high) & (outputs > targets)) | (
            (targets <= self.low) & (outputs < targets)
        )
        return np.where(beyond, outputs, targets)

    def saturation(self, outputs: np.ndarray) -> np.ndarray:
        """How far the mean lies beyond the bounds, where no sample has any effect."""
        return outputs - np.minimum(np.maximum(outputs, self.low), self.high)

    def score(self, outputs: np.ndarray, free: np.ndarray, targets: np.ndarray) -> Score:
        precision = np.exp(-free)
        error = (targets - outputs) * precision
        squared = error * error
        constant = float(free.sum()) + 0.5 * self.free * math.log(2 * math.pi)

        def gradient(weights: np.ndarray, entropy_weight: float) -> tuple[np.ndarray, np.ndarray]:
            at_free = weights.sum() - weights @ squared - entropy_weight * len(weights)
            return error * -precision * weights[:, None], at_free

        log_prob = squared @ np.full(self.free, -0.5, np.float32) - constant
        return Score(log_prob, lambda: np.full(len(outputs), constant + 0.5 * self.free), gradient)

    def fit_units(self, space: Box, actions: np.ndarray) -> "Gaussian":
        """Take the units from the data where the declared range is missing, or far wider than is used."""
        flat = actions.reshape(len(actions), -1).astype(np.float64)
        mean, spread = flat.mean(axis=0), flat.std(axis=0)
        unranged = (np.maximum(np.abs(space.low), np.abs(space.high)) >= 1e30).ravel()
        varies = spread > 1e-7 * np.abs(mean)
        centre = np.where(unranged | (varies & (self.units[1] > 100 * spread)), mean, self.units[0])
        reach = np.where(varies & (unranged | (self.units[1] > 100 * spread)), 3 * spread, self.units[1])
        return Gaussian(space, np.stack([centre, reach]))


Distribution = Categorical | Gaussian


def distribution_for(space: Leaf, units: np.ndarray | None = None) -> Distribution:
    return Gaussian(space, units) if isinstance(space, Box) else Categorical(space)
