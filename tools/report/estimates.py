"""The statistics, as functions of plain numbers. The unit is a training seed, not an episode."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from outlearn.errors import require

FEWEST_SEEDS = 3  # For an interval or a test.
ALPHA = 0.05
_RESAMPLES = 5000

Interval = tuple[float, float]


class Difference(NamedTuple):
    mean: float
    interval: Interval
    p: float


def mean(values: Any, axis: int = -1) -> Any:
    return np.mean(values, axis=axis)


def interquartile_mean(values: Any, axis: int = -1) -> Any:
    """The mean without the lowest and highest quarter, each rounded down to whole seeds."""
    return require("scipy.stats", "report").trim_mean(values, 0.25, axis=axis)


def bootstrap(values: Any, statistic: Callable[..., Any] = mean) -> Any:
    """The 95% percentile interval over the last axis, as (low, high); None if there are too few seeds."""
    values = np.sort(values, axis=-1)  # So that the order of the files has no effect.
    if values.shape[-1] < FEWEST_SEEDS:
        return None
    result = require("scipy.stats", "report").bootstrap(
        (values,),
        statistic,
        axis=-1,
        n_resamples=_RESAMPLES,
        batch=500,
        method="percentile",
        rng=np.random.default_rng(0),
    )
    return tuple(result.confidence_interval)


def welch(first: Sequence[float], second: Sequence[float]) -> Difference:
    """Welch's two-sided t-test of first − second, which also holds for samples with no spread."""
    difference = float(np.mean(first) - np.mean(second))
    rounding = 1e-12 * float(np.abs([*first, *second]).max())
    if max(np.ptp(first), np.ptp(second)) <= rounding:
        return Difference(difference, (difference, difference), float(abs(difference) <= rounding))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Precision loss")  # One sample is constant, as on a solved task.
        test = require("scipy.stats", "report").ttest_ind(first, second, equal_var=False)
    low, high = test.confidence_interval(1 - ALPHA)
    return Difference(difference, (float(low), float(high)), float(test.pvalue))


def holm(ps: Sequence[float]) -> list[float]:
    """P-values adjusted so that the chance of any false claim among them all stays below the level."""
    adjusted, floor = list(ps), 0.0
    for rank, index in enumerate(sorted(range(len(ps)), key=ps.__getitem__)):
        adjusted[index] = floor = max(floor, min(1.0, (len(ps) - rank) * ps[index]))
    return adjusted


def held_from(values: Sequence[float], threshold: float) -> int | None:
    """The first index from which no value is below the threshold."""
    below = [i for i, value in enumerate(values) if value < threshold and not math.isclose(value, threshold)]
    start = below[-1] + 1 if below else 0
    return start if start < len(values) else None


def censored_median(costs: Sequence[float | None]) -> float | None:
    """The median when None means never, so that seeds that fail count against a method."""
    middle = float(np.median([math.inf if cost is None else cost for cost in costs]))
    return middle if math.isfinite(middle) else None
