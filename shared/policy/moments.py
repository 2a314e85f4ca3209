"""A running mean and variance."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Moments:
    count: float
    mean: np.ndarray
    variance: np.ndarray

    @staticmethod
    def empty(size: int) -> "Moments":
        return Moments(0.0, np.zeros(size), np.ones(size))

    def including(self, rows: np.ndarray) -> "Moments":
        """The moments of everything seen so far and of `rows`, shaped (n, size), together."""
        rows = rows.astype(np.float64, copy=False)
        share = len(rows) / (self.count + len(rows))
        shift = rows.mean(axis=0) - self.mean
        variance = (1 - share) * self.variance + share * rows.var(axis=0) + share * (1 - share) * shift**2
        return Moments(self.count + len(rows), self.mean + share * shift, variance)

    @property
    def spread(self) -> np.ndarray:
        """The standard deviation, or 1 for a value that has not varied beyond rounding."""
        deviation = np.sqrt(self.variance)
        return np.where(deviation > 1e-7 * (1 + np.abs(self.mean)), deviation, 1.0)

    def to_array(self) -> np.ndarray:
        return np.stack([np.full_like(self.mean, self.count), self.mean, self.variance])

    @staticmethod
    def from_array(array: np.ndarray) -> "Moments":
        return Moments(float(array[0, 0]), array[1], array[2])
