import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from outlearn.data.episodes import Episodes
from outlearn.envs.spaces import Spaces
from outlearn.learning.curiosity import Curiosity
from outlearn.learning.exploration import hold_entropy
from outlearn.learning.handover import Follower
from outlearn.learning.ppo import surrogate_weights
from outlearn.learning.recipes import PPOSettings
from outlearn.learning.time_limit import TimeLimit
from outlearn.policy.policy import Policy

SPACES = Spaces(spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(4))


def new_policy(seed=0):
    return Policy.new(SPACES, [""], (8,), np.random.default_rng(seed))


def rollout(*pieces, reward=0.0):
    """From (seed, entry, length, terminated) of each piece."""
    seeds, entries, lengths, terminated = map(np.array, zip(*pieces, strict=True))
    steps = lengths.sum()
    known = {"seeds": seeds, "entries": entries, "terminated": terminated, "rewards": np.full(steps, reward)}
    return Episodes.of({"": np.arange(steps)[:, None]}, np.zeros(steps), lengths, **known)


@given(st.integers(0, 999), st.sampled_from(["clipped", "quadratic"]))
def test_the_surrogates_weights_are_its_derivative(seed, objective):
    rng = np.random.default_rng(seed)
    log_ratio, gain = (
        torch.tensor(rng.normal(0, 0.3, 9), requires_grad=True),
        torch.tensor(rng.normal(size=9)),
    )
    ratio = log_ratio.exp()
    clipped = torch.minimum(ratio * gain, ratio.clamp(0.8, 1.2) * gain)
    (
        clipped if objective == "clipped" else ratio * gain - gain.abs() * (ratio - 1) ** 2 / 0.4
    ).sum().backward()
    assert surrogate_weights(ratio.detach().numpy(), gain.numpy(), 0.2, objective) == pytest.approx(
        log_ratio.grad.numpy()
    )


def test_the_end_of_a_rollout_is_not_taken_for_the_time_limit():
    limit, seen = TimeLimit(), []
    for pieces in (
        [(1, 0, 20, False)],
        [(1, 20, 5, False), (2, 0, 15, False)],
        [(2, 15, 5, True), (3, 0, 15, False)],
        [(3, 15, 20, False)],  # Longer, so the first was truncated for some other reason.
    ):
        limit.observe(rollout(*pieces))
        seen.append(limit.steps)
    assert seen == [math.inf, math.inf, 25, math.inf] and limit.timeouts == pytest.approx(1 / 30)


def test_the_discount_follows_the_time_limit_unless_it_is_given():
    chosen, stated = (
        PPOSettings(gamma=gamma).resolved(1000, 8, new_policy(), skilled=True) for gamma in (None, 0.999)
    )
    assert [chosen.discount(0.5, limit, 1) for limit in (math.inf, 200, 2)] == pytest.approx(
        [0.998, 0.99, 0.9]
    )
    assert stated.discount(0.5, 25, 1) == pytest.approx(0.999)
    steady = PPOSettings().resolved(100_000, 8, new_policy(), skilled=False)
    assert [steady.discount(1, 500, share) for share in (0, 0.25, 1)] == pytest.approx([0.998, 0.995, 0.99])


@pytest.mark.parametrize(
    ("reward", "ends", "curious"), [(-1, False, True), (0, True, True), (-1, True, False), (1, False, False)]
)
def test_only_silent_rewards_get_a_bonus_and_it_never_outweighs_a_steps_cost(reward, ends, curious):
    curiosity, features, steps = Curiosity(1), new_policy().features, rollout((1, 0, 9, ends), reward=reward)
    curiosity.added_to(steps, features)
    bonus = curiosity.added_to(steps, features).rewards - reward
    assert (np.diff(bonus) > 0).all() == curious == bonus.any() and bonus.max() < 1


def test_a_rare_category_earns_more_than_a_common_one():
    features = Policy.new(
        Spaces(spaces.Discrete(3), spaces.Discrete(2)), [""], (), np.random.default_rng(0)
    ).features
    curiosity, steps = Curiosity(3), Episodes.of({"": np.array([0, 0, 0, 1, 1, 2])}, np.zeros(6), [6])
    curiosity.added_to(steps, features)
    bonus = curiosity.added_to(steps, features).rewards
    assert 0 < bonus[0] < bonus[3] < bonus[5]


def test_the_saved_policy_does_not_follow_a_learner_that_has_got_worse():
    follower, returns = Follower(budget=100_000, averaging=4000), np.linspace(-1, 1, 16)
    assert follower.share(0, 400, 100 + returns) == 0
    assert follower.share(100_000, 400, 100 + returns) == pytest.approx(0.1)
    assert follower.share(100_000, 400, 90 + returns) == 0
    assert follower.share(100_000, 400, 110 + returns) == pytest.approx(0.1)


@given(st.integers(0, 999), st.floats(0.2, 0.9))
def test_softening_reaches_its_entropy_and_changes_no_choice(seed, share):
    policy = new_policy(seed)
    policy.network.rescale_outputs(3000)
    inputs = policy.features.encode({"": np.linspace(-3, 3, 40)[:, None]})
    before = policy.network.predict(inputs).argmax(axis=1)
    hold_entropy(policy, inputs, share, sharpest=9)
    assert (policy.network.predict(inputs).argmax(axis=1) == before).all()
    entropy = policy.likelihood(inputs, np.eye(4)[before]).score.entropy().mean()
    assert entropy == pytest.approx(share * math.log(4), rel=0.03)


@given(st.integers(0, 999), st.floats(-2, 2), st.floats(0.5, 3))
def test_a_network_can_ignore_a_change_of_the_normaliser(seed, shift, stretch):
    policy, rng = new_policy(seed), np.random.default_rng(seed)
    policy.features.observe(states := {"": rng.normal(size=(50, 1))})
    before, scales = policy.network.predict(policy.features.encode(states)), policy.features.vector_scales()
    policy.features.observe({"": rng.normal(shift, stretch, (50, 1))})
    policy.network.rescale_inputs(scales, policy.features.vector_scales())
    assert policy.network.predict(policy.features.encode(states)) == pytest.approx(before, abs=1e-6)
