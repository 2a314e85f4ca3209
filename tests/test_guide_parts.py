"""Guide's model, tether and referee, on data whose truth is known."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from outlearn.data.episodes import Episodes
from outlearn.envs.spaces import Spaces
from outlearn.learning.advantages import td_errors
from outlearn.learning.value_fit import new_critic
from outlearn.policy.policy import Policy
from outlearn.tools.guide.imagination import foresee
from outlearn.tools.guide.landmarks import Landmarks
from outlearn.tools.guide.model import Model
from outlearn.tools.guide.practice import Practice
from outlearn.tools.guide.referee import Referee
from outlearn.tools.guide.regression import Regressor, SparseRegressor, schedule
from outlearn.tools.guide.settings import GuideSettings
from outlearn.tools.guide.states import Coding, Transitions
from outlearn.tools.guide.tether import Tether, blend

PLANE = spaces.Box(-99, 99, (2,))
LEFT, RIGHT = np.eye(2, dtype=np.float32)[:, None]
RETURNS = st.lists(st.integers(-100, 100).map(float), min_size=1, max_size=9)


def rng(seed=0):
    return np.random.default_rng(seed)


def new_policy(observation=PLANE, action=None):
    task = Spaces(observation, action or spaces.Discrete(2))
    return Policy.new(task, task.select(()), (8,), rng())


def walks(count=60):
    """Steps of 0.1 along x, to a goal at 1 that pays 5. Progress pays 10 a unit, and a step right costs 0.2.

    The second number is a switch, which is on where x > 0.
    """
    random, paths, actions = rng(), [], []
    for _ in range(count):
        path = [random.uniform(-1, 0.5)]
        while len(path) <= 30 and path[-1] < 1:
            actions.append(int(random.random() < 0.65))
            path.append(path[-1] + 0.2 * actions[-1] - 0.1)
        paths.append(np.column_stack([path, np.greater(path, 0)]))
    after = np.concatenate([path[1:, 0] for path in paths])
    return Episodes.of(
        {"": np.concatenate([path[:-1] for path in paths])},
        np.array(actions),
        [len(path) - 1 for path in paths],
        rewards=np.where(after >= 1, 5.0, np.where(actions, 0.8, -1.0)),
        terminated=np.array([path[-1, 0] >= 1 for path in paths]),
        final_observations={"": np.array([path[-1] for path in paths])},
    )


@pytest.fixture(scope="module")
def model():
    coding = Coding(new_policy())
    model = Model(coding, 5, rng())
    model.fit(Transitions.of(walks(), coding), 1000, rng())
    return model


def practice(model, episodes, lanes, **settings):
    plan = GuideSettings(gamma=0.99, **settings).resolved(1000, 0, skilled=True)
    return Practice(model, Transitions.of(episodes, model.coding), plan, lanes)


def always(action):
    policy = judged(new_policy())
    policy.network.layers[-1][1][action] = 50
    return policy


def judged(policy, level=0.0):
    """With a critic that values every state at `level`."""
    policy.critic = new_critic(2, (), rng())
    policy.critic.network.parameters[:] = [0, 0, level]
    return policy


@given(st.integers(0, 999), st.integers(-3, 3), st.integers(1, 4))
def test_any_observation_survives_being_a_state(seed, start, count):
    space = spaces.Dict(
        a=spaces.Discrete(count, start=start),
        b=spaces.Box(-5, 5, (count, 2)),
        c=spaces.Tuple((spaces.MultiDiscrete([2, count]), spaces.MultiBinary(count))),
        seed=seed,
    )
    policy = new_policy(space)
    coding, columns = Coding(policy), policy.spaces.stack([space.sample() for _ in range(3)])
    np.testing.assert_equal(coding.observations(coding.states(columns)), columns)


def test_a_transition_never_spans_episodes_and_a_time_limit_is_no_ending():
    rows = np.arange(12.0).reshape(6, 2)
    episodes = Episodes.of(
        {"": rows},
        np.zeros(6, int),
        [2, 2, 2],
        terminated=np.array([True, False, False]),
        final_observations={"": -rows[:3]},
        has_final=np.array([False, True, False]),
    )
    data = Transitions.of(episodes, Coding(new_policy()))
    assert data.states[:, 0].tolist() == [0, 2, 4, 6, 8]  # What followed the last row is unknown.
    assert data.successors[~data.ended, 0].tolist() == [2, 6, -2, 10]
    assert data.ended.tolist() == [False, True, False, False, False] and not data.rewarded.any()


def test_the_model_learns_motion_switches_and_the_ending(model):
    states = np.array([[-0.55, 0], [-0.05, 0], [0.45, 1], [0.99, 1]])
    right, left = (model.outlook(states, action.repeat(4, axis=0), rng()) for action in (RIGHT, LEFT))
    rights, lefts = (np.median(each.successors, axis=1) for each in (right, left))  # One member may be off.
    np.testing.assert_allclose(rights[:3], [[-0.45, 0], [0.05, 1], [0.55, 1]], atol=0.02)
    np.testing.assert_allclose(lefts[0], [-0.65, 0], atol=0.02)
    assert (right.end_chances > 0.5).tolist() == [False, False, False, True]
    assert right.last_rewards[3] == pytest.approx(5)


def test_a_sparse_network_carries_a_line_beyond_its_data_and_ignores_coincidences():
    """Of 12 inputs only the first matters. The 300 noisy examples leave plenty to be learnt by heart."""
    inputs, errors = rng().normal(size=(300, 12)).astype(np.float32), {Regressor: 0, SparseRegressor: 0}
    targets = inputs[:, :1] + rng(1).normal(0, 0.1, (300, 1)).astype(np.float32)
    far = 3 * rng(2).normal(size=(200, 12)).astype(np.float32)
    for kind, seed in product(errors, range(4)):
        regressor = kind(12, (32, 32), 1, rng(seed))
        for batch, rate in schedule(np.arange(300), 3000, rng(seed)):
            outputs, backward = regressor.forward(inputs[batch])
            backward((outputs - targets[batch]) / len(batch))
            regressor.step(rate)
        errors[kind] += np.abs(regressor(far) - far[:, :1]).mean()
    assert errors[SparseRegressor] < 0.8 * errors[Regressor]


def test_imagined_returns_are_the_real_ones(model):
    episodes = foresee(model, always(1), np.tile([-0.55, 0], (20, 1)), 99, False, rng())
    assert episodes.terminated.all() and episodes.returns.mean() == pytest.approx(15 * 0.8 + 5, abs=1)


def test_errors_on_fresh_data_expose_a_world_that_has_changed(model):
    episodes = walks(5)
    usual = model.errors(Transitions.of(episodes, model.coding))
    reversed_ = model.errors(Transitions.of(replace(episodes, actions=1 - episodes.actions), model.coding))
    assert usual["state_error"] < 0.3 and reversed_["state_error"] > 1


@given(st.integers(0, 99), st.integers(1, 30), st.integers(1, 4))
def test_distance_is_to_the_nearest_real_state(seed, count, size):
    real, new = rng(seed).normal(size=(2, count, size))
    nearest = np.linalg.norm(new[:, None] - real, axis=2).min(axis=1)
    landmarks = Landmarks(real, np.arange(count), rng())
    np.testing.assert_allclose(landmarks.distances(new), nearest, atol=1e-6)
    assert np.isfinite(landmarks.usual_distances(np.arange(count))).all()


def test_a_real_state_is_not_usual_for_lying_beside_its_own_next_step():
    line = np.arange(41.0)[:, None]
    assert (Landmarks(line, np.arange(41), rng()).usual_distances(np.arange(41)) == 10).all()


def test_cautious_practice_ends_and_forfeits_where_the_data_ends(model):
    bold, cautious = (practice(model, walks(), 400, caution=caution) for caution in (0, 1))
    endless, stopped = (each.play(always(0), 99, rng()) for each in (bold, cautious))
    assert (endless.lengths == 99).all() and not endless.terminated.any()
    assert (stopped.lengths < 60).all() and stopped.terminated.all()
    stern = practice(model, walks(), 400, caution=3).play(always(0), 99, rng())
    assert stern.lengths.mean() < stopped.lengths.mean()
    # Each step is charged for its chance of a stop, so the forfeit is paid once only on average.
    earned = endless.rewards.reshape(-1, 99)[np.arange(99) < stopped.lengths[:, None] - 1].sum() / 400
    assert stopped.returns.mean() - earned == pytest.approx(cautious.forfeit, rel=0.2)
    assert cautious.forfeit < endless.rewards.min()


def test_a_stop_is_no_escape_from_costs_that_only_the_time_limit_ended():
    episodes = walks(10)
    episodes = replace(episodes, rewards=np.full(episodes.steps, -1.0), terminated=np.zeros(10, bool))
    model = Model(Coding(new_policy()), 2, rng())
    model.fit(Transitions.of(episodes, model.coding), 20, rng())
    assert practice(model, episodes, 1).forfeit < -1 / (1 - 0.99) - 1


@pytest.fixture(scope="module")
def roulette():
    """Episodes, and a model of them: any step pays 1, and ends the task with a chance of a quarter."""
    lengths = rng().geometric(0.25, 400)
    episodes = Episodes.of(
        {"": np.zeros((lengths.sum(), 2))},
        rng().integers(2, size=lengths.sum()),
        lengths,
        rewards=np.ones(lengths.sum()),
        terminated=np.ones(400, bool),
        final_observations={"": np.zeros((400, 2))},
    )
    model = Model(Coding(new_policy()), 2, rng())
    model.fit(Transitions.of(episodes, model.coding), 300, rng())
    return model, episodes


def errors_of_a_critic(roulette, value, caution):
    pieces = practice(*roulette, 2000, caution=caution).play(judged(new_policy(), value), 50, rng())
    return pieces, td_errors(pieces, np.full(pieces.steps, value), np.full(2000, value), 0.99)


@pytest.mark.parametrize("value", [4.0, -4.0])
def test_paying_luck_back_removes_noise_and_keeps_returns_however_wrong_the_critic(roulette, value):
    pieces, errors = errors_of_a_critic(roulette, value, caution=0)
    assert pieces.terminated.all() and errors.std() < 0.1  # The plain rewards would give 1.7.
    assert pieces.returns.mean() == pytest.approx(roulette[1].returns.mean(), abs=0.6)


def test_caution_overrates_the_chance_of_a_bad_ending_and_of_no_other(roulette):
    """The critic's value is what an ending loses."""
    for value, chance in [(100.0, 1 - 0.75**5), (1.0, 0.25), (-100.0, 0.25)]:
        expected = 1 + (1 - chance) * 0.99 * value - value
        assert errors_of_a_critic(roulette, value, caution=1)[1].mean() == pytest.approx(expected, rel=0.1)


def test_an_imagined_episode_goes_on_from_piece_to_piece_until_it_ends(model):
    pieces = practice(model, walks(), 400, caution=0)
    first, second = (pieces.play(always(1), 4, rng(seed)) for seed in (0, 1))
    goes_on = (second.observations[""][second.starts] == first.final_observations[""]).all(axis=1)
    assert (goes_on == ~first.terminated).all() and 0 < goes_on.sum() < 400


def test_rewards_for_progress_are_shaped_away_and_change_no_comparison():
    """The reward is the fall in distance from the origin, over random steps in a plane."""
    coding, paths = Coding(new_policy()), rng().normal(0, 0.1, (40, 21, 2)).cumsum(axis=1)
    episodes = Episodes.of(
        {"": paths[:, :-1].reshape(-1, 2)},
        rng().integers(2, size=800),
        [20] * 40,
        rewards=-np.diff(np.linalg.norm(paths, axis=2)).ravel(),
        final_observations={"": paths[:, -1]},
    )
    model = Model(coding, 2, rng())
    model.fit(Transitions.of(episodes, coding), 200, rng())
    near, far = model.potentials(np.array([[0.1, 0], [0, -0.6]]))
    assert near - far == pytest.approx(0.5, abs=0.05)
    pieces = practice(model, episodes, 40, caution=0)
    starts = pieces.play(judged(new_policy()), 5, rng()).final_observations[""]
    shaped = pieces.play(judged(new_policy()), 5, rng(1))
    plain = foresee(model, new_policy(), starts, 5, True, rng(1))
    assert shaped.rewards.std() < 0.3 * plain.rewards.std() and (shaped.lengths == 5).all()
    gains = (shaped.rewards - plain.rewards).reshape(-1, 5) @ 0.99 ** np.arange(5)
    ends = model.potentials(starts) - 0.99**5 * model.potentials(plain.final_observations[""])
    np.testing.assert_allclose(gains, ends, atol=0.01)


def test_divergence_by_hand():
    observations = {"": np.zeros((3, 2))}
    discrete, continuous = new_policy(), new_policy(action=spaces.Box(-1, 1, (1,)))
    continuous.log_std[:] = np.log(0.5)
    for policy, shift, expected in [(discrete, np.log(3), np.log(4 / 3) / 2), (continuous, 0.3, 0.18)]:
        tether = Tether(policy, 1.0, rng())
        policy.network.layers[-1][1][0] += shift
        assert tether.divergence(policy, observations) == pytest.approx(expected, rel=1e-4)


@given(st.floats(1e-3, 1), st.integers(0, 99), st.booleans())
def test_the_bound_holds_however_far_policy_and_normaliser_have_moved(bound, seed, continuous):
    policy, observations = (
        new_policy(action=PLANE if continuous else None),
        {"": rng(seed).normal(size=(50, 2))},
    )
    tether = Tether(policy, bound, rng())
    policy.features.observe({"": 2 * observations[""] + 1})
    policy.network.parameters += rng(seed).normal(size=policy.network.layout.size).astype(np.float32)
    assert tether.enforce(policy, observations) == tether.divergence(policy, observations) <= bound


@given(st.integers(0, 99))
def test_a_blend_runs_from_one_policy_to_the_other_whatever_their_normalisers(seed):
    one, other, observations = new_policy(), new_policy(), {"": rng(seed).normal(size=(50, 2))}
    other.features.observe({"": 2 * observations[""] + 1})
    other.network.parameters += rng(seed).normal(size=other.network.layout.size).astype(np.float32)
    for share, like in [(0, one), (1, other)]:
        assert Tether(like, 1, rng()).divergence(blend(one, other, share), observations) < 1e-5
    assert Tether(other, 1, rng()).divergence(one, observations) > 1e-3


@pytest.mark.parametrize(
    ("lengths", "terminated", "gamma"),
    [([50, 20], [False, True], 0.98), ([50, 20], [True, False], 0.999), ([3, 3], [True, False], 0.9)],
)
def test_the_default_discount_follows_the_time_limit_that_real_episodes_show(lengths, terminated, gamma):
    rows = np.arange(2.0 * sum(lengths)).reshape(-1, 2)
    episodes = Episodes.of(
        {"": rows},
        np.zeros(len(rows), int),
        lengths,
        terminated=np.array(terminated),
        final_observations={"": -rows[:2]},
    )
    limit = Transitions.of(episodes, Coding(new_policy())).time_limit
    assert GuideSettings().resolved(1000, 0, skilled=True).discount(limit) == pytest.approx(gamma)
    assert GuideSettings(gamma=0.9999).resolved(1000, 0, skilled=True).discount(limit) == 0.9999


def referee_after(*rounds):
    """Each policy is named by its round."""
    referee = Referee(None, None, [])
    return referee, [referee.judge(index, returns) for index, returns in enumerate(rounds)]


def test_a_clearly_worse_policy_is_dropped_and_the_next_step_is_shorter():
    referee, verdicts = referee_after([10, 12, 11], [20, 22, 21], [14, 16, 15])
    assert verdicts == ["proven", "proven", "rejected"]
    assert (referee.choice, referee.latest, referee.leash) == (1, 1, 0.5)


def test_one_mishap_is_learnt_from_but_not_handed_over():
    referee, verdicts = referee_after([10, 12, 11], [-50])
    assert (verdicts[-1], referee.latest, referee.choice) == ("open", 1, 0)


def test_a_policy_that_is_vouched_for_replaces_one_that_had_easy_starts():
    for vouched, choice in [(False, 1), (True, 2)]:
        referee, _ = referee_after([-1000], [-1, -10])
        referee.judge(2, [-130, -120, -240], vouched)
        assert referee.choice == choice


def test_noise_is_no_reason_to_fall_back_and_an_untried_policy_is_never_chosen():
    assert referee_after([0, 20, 10], [-1, 19, 9], [])[0].choice == 1


@given(st.lists(RETURNS, min_size=1, max_size=8), st.sampled_from([0.125, 64]))
def test_the_scale_of_rewards_changes_no_verdict(rounds, scale):
    scaled = [[scale * each for each in returns] for returns in rounds]
    assert referee_after(*rounds)[1] == referee_after(*scaled)[1]


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=12))
def test_with_exact_returns_the_choice_is_never_worse_than_the_start(scores):
    referee, _ = referee_after(*([float(score)] * 3 for score in scores))
    assert scores[referee.choice] >= scores[0]
