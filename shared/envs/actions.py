"""Actions in the environment's own units: which are legal, and drawing or disturbing them."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from outlearn.envs.spaces import Leaf, choices, shape_of


def bounds(space: Leaf) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest legal value of each component, in the space's shape."""
    if isinstance(space, Box):
        return space.low, space.high
    start, count = choices(space)
    return start.reshape(shape_of(space)), (start + count - 1).reshape(shape_of(space))


def centre_and_reach(space: Box) -> tuple[np.ndarray, np.ndarray]:
    """The middle and half-width of each component's range; 0 and 1 where it has none."""
    low, high = space.low.astype(np.float64), space.high.astype(np.float64)
    ranged = (np.abs(low) < 1e30) & (np.abs(high) < 1e30) & (low < high)  # The largest float means no bound.
    low, high = np.where(ranged, low, -1.0), np.where(ranged, high, 1.0)
    return np.clip((low + high) / 2, space.low, space.high), (high - low) / 2


def illegal_rows(space: Leaf, values: np.ndarray) -> np.ndarray:
    """Which rows lie outside the space, allowing for rounding. NaN is outside every space."""
    low, high = bounds(space)
    if np.dtype(space.dtype).kind == "f":
        slack = 1e-6 * np.maximum(np.abs(values), 1.0)
        legal = np.isfinite(values) & (values >= low - slack) & (values <= high + slack)
    else:
        legal = (values >= low) & (values <= high) & (values == np.round(values))
    return ~legal.all(axis=tuple(range(1, values.ndim)))


def make_legal(space: Leaf, values: np.ndarray) -> np.ndarray:
    """The nearest legal actions, in the space's type."""
    low, high = bounds(space)
    values = np.minimum(np.maximum(values, low), high)
    return (values if np.dtype(space.dtype).kind == "f" else np.round(values)).astype(space.dtype)


def for_environment(space: Leaf, actions: np.ndarray) -> list[Any]:
    """Each row as `step` takes it. Arrays are copies, since some environments change them in place."""
    return actions.tolist() if isinstance(space, Discrete) else list(actions.copy())


def random_action(space: Leaf, rng: np.random.Generator) -> np.ndarray:
    """A uniform draw, before `make_legal`."""
    if np.dtype(space.dtype).kind != "f":
        return np.asarray(rng.integers(*bounds(space), endpoint=True))
    assert isinstance(space, Box)
    centre, reach = centre_and_reach(space)
    return centre + reach * rng.uniform(-1.0, 1.0, shape_of(space))


def disturb(space: Leaf, action: np.ndarray, noise: float, rng: np.random.Generator) -> np.ndarray:
    """Add Gaussian noise of `noise` half-ranges, or replace a discrete action with probability `noise`."""
    if isinstance(space, Box):
        return action + noise * centre_and_reach(space)[1] * rng.standard_normal(shape_of(space))
    return random_action(space, rng) if rng.random() < noise else action
