"""Whether one method really beats another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean

from outlearn.tools.report.estimates import ALPHA, FEWEST_SEEDS, Interval, holm, welch
from outlearn.tools.report.groups import Group
from outlearn.tools.report.runs import Basis

BETTER, UNCLEAR, TIED, TOO_FEW = "better", "unclear", "tied", "too few seeds"


@dataclass(frozen=True)
class Comparison:
    higher: str  # The one with the higher mean.
    lower: str
    difference: float
    ci95: Interval | None = None  # Of this comparison alone.
    p: float | None = None
    p_adjusted: float | None = None
    verdict: str = TOO_FEW


def compare(groups: Sequence[Group], teacher: Group | None) -> list[Comparison]:
    """Every pair that was evaluated alike, from the best down. Training returns prove nothing."""
    entrants = [group for group in groups if group.basis in (Basis.EVALUATION, Basis.CURVE)]
    entrants = sorted([*entrants, *filter(None, [teacher])], key=lambda group: -fmean(group.scores))

    def sample(group: Group) -> Sequence[float]:
        return group.runs[0].returns if group is teacher or group.is_fixed else group.scores

    comparisons = []
    for first, second in combinations(entrants, 2):
        if first.basis == second.basis:
            made = Comparison(first.name, second.name, fmean(first.scores) - fmean(second.scores))
            if min(len(sample(first)), len(sample(second))) >= FEWEST_SEEDS:
                test = welch(sample(first), sample(second))
                made = replace(made, ci95=test.interval, p=test.p)
            comparisons.append(made)
    adjusted = iter(holm([each.p for each in comparisons if each.p is not None]))
    return [each if each.p is None else _judged(each, next(adjusted)) for each in comparisons]


def _judged(comparison: Comparison, p: float) -> Comparison:
    assert comparison.ci95 is not None
    no_spread = comparison.ci95[0] == comparison.ci95[1]
    return replace(comparison, p_adjusted=p, verdict=BETTER if p < ALPHA else TIED if no_spread else UNCLEAR)
