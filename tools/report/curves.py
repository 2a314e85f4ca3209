"""A group's learning curve: the mean of its seeds at each point of their budget."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from outlearn.tools.report.estimates import bootstrap
from outlearn.tools.report.groups import Group
from outlearn.tools.report.runs import Point


@dataclass(frozen=True)
class MeanCurve:
    steps: np.ndarray
    labels: np.ndarray
    mean: np.ndarray
    band: tuple[np.ndarray, np.ndarray] | None


def evaluation_curve(group: Group) -> MeanCurve | None:
    """Only the end point, unless every seed has more: a mean of some seeds would not be the group's."""
    curves = [run.evaluated for run in group.runs]
    return _averaged(curves if min(map(len, curves)) > 1 else [curve[-1:] for curve in curves])


def training_curve(group: Group) -> MeanCurve | None:
    """Training returns, for a group that has no curve of evaluations to show."""
    if all(len(run.evaluated) > 1 for run in group.runs):
        return None
    return _averaged([run.training for run in group.runs])


def _averaged(curves: Sequence[Sequence[Point]]) -> MeanCurve | None:
    if not all(curves):
        return None
    seeds = [np.array(curve, float) for curve in curves]
    grid = max(seeds, key=len)[:, 0]
    grid = np.append(grid[(grid >= max(seed[0, 0] for seed in seeds))][:-1], np.inf)  # Each seed's own end.
    steps, labels, values = (
        np.stack([np.interp(grid, seed[:, 0], seed[:, column]) for seed in seeds], axis=1)
        for column in (1, 2, 3)
    )
    return MeanCurve(steps.mean(axis=1), labels.mean(axis=1), values.mean(axis=1), bootstrap(values))
