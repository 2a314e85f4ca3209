"""Which seed starts which episode.

Training, collection and evaluation each own a third of the 31-bit integers, which any simulator accepts.
Within its third, a run counts up from a point set by `--seed`. Steps of the golden ratio spread those
points so evenly that two runs share no episode while (difference of seeds) × episodes < 250 million.
"""

from enum import IntEnum

import numpy as np

_RANGE = 2**31 // 3
_STRIDE = round(_RANGE * (5**0.5 - 1) / 2) | 1


class Purpose(IntEnum):
    TRAINING = 0
    COLLECTION = 1
    EVALUATION = 2


def episode_seed(purpose: Purpose, seed: int, index: int) -> int:
    return purpose * _RANGE + (seed * _STRIDE + index) % _RANGE


def generator(seed: int, use: str, index: int = 0) -> np.random.Generator:
    """An independent stream for each named use of a seed. It also differs from the environment's own."""
    return np.random.default_rng([seed, index, *use.encode()])
