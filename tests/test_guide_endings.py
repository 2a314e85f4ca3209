"""How guide tells endings that a policy can cause from those that a clock or chance decides."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from outlearn.data.episodes import Episodes
from outlearn.envs.spaces import Spaces
from outlearn.policy.policy import Policy
from outlearn.tools.guide.clock import without_hidden_clock
from outlearn.tools.guide.endings import Endings
from outlearn.tools.guide.states import Coding, Transitions

TASK = Spaces(spaces.Box(-99, 99, (2,)), spaces.Box(-1, 1, (2,)))
CODING = Coding(Policy.new(TASK, TASK.select(()), (8,), np.random.default_rng(0)))


def steps(lengths, states=None, terminated=True, **known):
    """Unless they are given, the states are noise."""
    noise, actions = np.random.default_rng(0).uniform(-1, 1, (2, sum(lengths), 2))
    known = {
        "terminated": np.full(len(lengths), terminated),
        "has_final": np.ones(len(lengths), bool),
    } | known
    return Transitions.of(
        Episodes.of({"": noise if states is None else states}, actions, lengths, **known), CODING
    )


@given(st.lists(st.integers(1, 9), min_size=1, max_size=9))
def test_episodes_stay_apart_though_one_begins_where_the_last_was_cut(lengths):
    data = steps(lengths, np.zeros((sum(lengths), 2)), terminated=False)
    assert np.bincount(data.episodes).tolist() == lengths and data.time_limit == max(lengths)
    assert data.goes_on.sum() == sum(lengths) - len(lengths)


@given(st.lists(st.integers(1, 20), max_size=9), st.integers(6, 9))
def test_a_hidden_clock_becomes_a_time_limit_and_earlier_endings_stay(failures, timeouts):
    data = without_hidden_clock(steps([*failures, *[50] * timeouts]))
    assert data.time_limit == 50 and (data.ages[data.ended] + 1).tolist() == failures


def test_a_timeout_is_dropped_where_the_state_after_it_was_not_recorded():
    data = without_hidden_clock(steps([50] * 8, has_final=np.arange(8) < 3))
    assert np.bincount(data.episodes).tolist() == [50] * 3 + [49] * 5 and not data.ended.any()


@pytest.mark.parametrize("lengths", [[50, 50], [50] * 8 + [51], [50, 50, 50, 49, 47, 44], [1] * 9])
def test_lengths_that_may_agree_by_chance_are_no_clock(lengths):
    assert without_hidden_clock(steps(lengths)).ended.sum() == len(lengths)


def test_endings_stay_where_the_state_shows_the_time_or_the_goal():
    timed = np.column_stack([steps([50] * 8).states[:, 0], np.tile(np.arange(50), 8)])
    two_ways_across_a_grid = np.tile([[0, 0], [0, 1], [1, 1], [1, 2], [0, 0], [1, 0], [1, 1], [2, 1]], (4, 1))
    for length, states in [(50, timed), (4, two_ways_across_a_grid)]:
        assert without_hidden_clock(steps([length] * 8, states)).ended.sum() == 8


def learnt_chances(chances, seed=1):
    """At 600 new steps, the true chances of an ending and the model's."""
    rng = np.random.default_rng(seed)
    seen, new = rng.uniform(-1, 1, (2, 600, 2))
    lengths = np.diff(np.flatnonzero(rng.random(600) < chances(seen)), prepend=-1)
    endings = Endings(CODING, rng)

    def encode(states):
        return np.tile(states, 3).astype(np.float32)

    endings.fit(lambda data, _: encode(data.states), steps(lengths, seen[: lengths.sum()]), 500, rng)
    return chances(new), endings.predict(encode(new))[0]


def test_endings_that_come_at_random_get_one_chance_everywhere():
    """Now and then a sample seems to have a pattern, so this holds for most samples only."""
    samples = [learnt_chances(lambda states: np.full(len(states), 0.1), seed) for seed in range(5)]
    assert np.median([np.abs(learnt - true).max() for true, learnt in samples]) < 0.04


@pytest.mark.parametrize(("edge", "inside", "beyond"), [(0.95, 0, 1), (0, 0.03, 0.3)])
def test_a_danger_is_learnt_whether_it_is_rare_or_uncertain(edge, inside, beyond):
    true, learnt = learnt_chances(lambda states: np.where(states[:, 0] > edge, beyond, inside))
    assert learnt[true == beyond].mean() > 3 * learnt[true == inside].mean()
