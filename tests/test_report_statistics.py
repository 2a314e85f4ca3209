"""The report's statistics, on numbers worked by hand and as properties."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outlearn.tools.report.analysis import Threshold
from outlearn.tools.report.estimates import (
    bootstrap,
    censored_median,
    held_from,
    holm,
    interquartile_mean,
    welch,
)
from outlearn.tools.report.words import count

RETURNS = st.integers(-5000, 5000).map(lambda tenths: tenths / 10)
SEEDS = st.lists(RETURNS, min_size=3, max_size=12)


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    assert interquartile_mean([100, 1, 2, 3, 4, 6, -50, 9]) == (2 + 3 + 4 + 6) / 4
    assert interquartile_mean([1, 2, 9]) == 4


@given(st.lists(RETURNS, min_size=4, max_size=12))
def test_one_wild_seed_does_not_move_the_interquartile_mean(seeds):
    wild = [*sorted(seeds)[:-1], 1e9]
    assert interquartile_mean(wild) == pytest.approx(interquartile_mean(seeds), abs=1e-9)


def test_bootstrap_intervals_by_hand():
    # The number of ones in ten draws is binomial: P(≤1) is 1.1% and P(≤2) is 5.5%, and likewise from above.
    assert bootstrap([0, 1] * 5) == pytest.approx((0.2, 0.8))
    # Three draws of the same seed have a chance of 1 in 27, which is over 2.5%.
    assert bootstrap([1, 2, 6]) == (1, 6)
    assert bootstrap([7, 7, 7]) == (7, 7)
    assert bootstrap([1, 2]) is None


@given(SEEDS, st.randoms(use_true_random=False))
def test_an_interval_surrounds_the_mean_follows_the_units_and_ignores_the_order(seeds, random):
    low, high = bootstrap(seeds)
    assert min(seeds) - 1e-9 <= low <= np.mean(seeds) + 1e-9 <= high + 2e-9 <= max(seeds) + 3e-9
    rescaled = [2 * each + 7 for each in random.sample(seeds, len(seeds))]
    assert bootstrap(rescaled) == pytest.approx((2 * low + 7, 2 * high + 7), abs=1e-9)


def test_welch_by_hand():
    # Against a constant, t = 3 / (1 / √3) with 2 degrees of freedom, for which p = 1 − t / √(2 + t²).
    difference, interval, p = welch([4, 5, 6], [2, 2, 2, 2])
    assert (difference, p) == pytest.approx((3, 1 - math.sqrt(27 / 29)))
    assert interval == pytest.approx((3 - 4.30265 / math.sqrt(3), 3 + 4.30265 / math.sqrt(3)), abs=1e-4)
    # Equal spreads give 4 degrees of freedom, for which the table has 2.7764.
    assert welch([4, 5, 6], [1, 2, 3]).interval[1] == pytest.approx(3 + 2.7764 * math.sqrt(2 / 3), abs=1e-3)


def test_samples_with_no_spread_tie_or_differ_and_never_give_nan():
    assert welch([500] * 3, [500] * 5) == (0, (0, 0), 1)
    assert welch([500] * 3, [499] * 3) == (1, (1, 1), 0)
    assert welch([0.1 + 0.2] * 3, [0.3] * 3).p == 1


@given(SEEDS, SEEDS)
def test_a_test_is_symmetric_and_agrees_with_its_interval(first, second):
    one, other = welch(first, second), welch(second, first)
    assert 0 <= one.p <= 1 and one.p == pytest.approx(other.p)
    assert one.interval == pytest.approx((-other.interval[1], -other.interval[0]))
    assert (one.p < 0.05) == (one.interval[0] > 1e-9 or one.interval[1] < -1e-9)


def test_equal_methods_with_unequal_spreads_are_told_apart_one_time_in_twenty():
    rng = np.random.default_rng(0)
    false_claims = sum(welch(rng.normal(0, 5, 5), rng.normal(0, 1, 15)).p < 0.05 for _ in range(400))
    assert 8 <= false_claims <= 34  # Student's test, which assumes equal spreads, makes about 100.


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([]) == []


@given(st.lists(st.floats(0, 1), max_size=8))
def test_holm_keeps_the_order_and_lies_between_no_correction_and_bonferronis(ps):
    pairs = sorted(zip(ps, holm(ps), strict=True))
    assert all(p <= adjusted <= min(1, len(ps) * p) for p, adjusted in pairs)
    assert [adjusted for _, adjusted in pairs] == sorted(holm(ps))


def test_touching_a_threshold_is_not_holding_it():
    assert held_from([0, 250, 100, 200, 260], 200) == 3
    assert held_from([250, 250, 199], 200) is None
    assert held_from([200], 200) == 0


@given(st.lists(RETURNS, max_size=8), RETURNS)
def test_a_threshold_is_held_from_the_first_point_after_which_none_is_below(values, threshold):
    starts = [index for index in range(len(values)) if min(values[index:]) >= threshold]
    assert held_from(values, threshold) == min(starts, default=None)


def test_seeds_that_never_hold_count_against_the_median():
    assert censored_median([10, 30, None]) == 30
    assert censored_median([10, 30, None, None]) is None


def test_a_share_of_a_negative_teacher_is_below_the_teacher():
    share = Threshold(0.9, of_teacher=True)
    assert (share.level(200), share.level(-200)) == pytest.approx((180, -220))


def test_counts_have_three_digits():
    assert list(map(count, (0, 950, 12_460, 999_800, 1_500_000))) == ["0", "950", "12.5k", "1M", "1.5M"]
