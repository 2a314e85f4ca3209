"""The formulas, on literal arrays and against torch."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from outlearn.data.episodes import Episodes, concatenate
from outlearn.envs.spaces import Spaces
from outlearn.learning.adam import BETAS, EPSILON, Adam
from outlearn.learning.advantages import NONE, discounted_sums, successors, td_errors
from outlearn.policy import autograd
from outlearn.policy.features import Inputs
from outlearn.policy.moments import Moments
from outlearn.policy.network import Layout, Network
from outlearn.policy.policy import Policy
from outlearn.tools.eval.scores import t_quantile


def episodes_of(rewards, lengths, **known):
    return Episodes.of({}, np.zeros(len(rewards)), lengths, rewards=np.array(rewards, float), **known)


def test_only_termination_drops_the_next_value():
    episodes = episodes_of([1, 2, 3, 4], [2, 2], terminated=np.array([True, False]))
    errors = td_errors(episodes, np.array([10.0, 20, 30, 40]), np.array([99.0, 50]), gamma=0.5)
    assert errors.tolist() == [1, -18, -7, -11]


def test_advantages_stop_at_the_end_of_an_episode():
    following = successors(episodes_of([0] * 5, [3, 2], seeds=np.array([7, 8])))
    assert discounted_sums(np.array([4.0, 8, 16, 1, 2]), following, 0.5).tolist() == [12, 16, 16, 2, 2]


def test_an_episode_cut_by_a_rollout_goes_on_in_the_next():
    first = episodes_of([0] * 4, [2, 2], seeds=np.array([7, 8]))
    second = episodes_of([0] * 3, [1, 2], seeds=np.array([9, 8]), entries=np.array([0, 2]))
    assert successors(concatenate([first, second])).tolist() == [1, NONE, 3, 5, NONE, 6, NONE]


@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.floats(0, 1), st.integers(0, 99))
def test_at_lambda_one_the_advantage_is_the_return_less_the_value(lengths, gamma, seed):
    rewards, values = np.random.default_rng(seed).normal(size=(2, sum(lengths)))
    episodes = episodes_of(rewards, lengths, terminated=np.ones(len(lengths), bool))
    errors = td_errors(episodes, values, np.zeros(len(lengths)), gamma)
    advantages = discounted_sums(errors, successors(episodes), gamma)
    ends = np.repeat(episodes.ends, lengths)
    returns = [np.polyval(rewards[row:end][::-1], gamma) for row, end in enumerate(ends)]
    assert advantages + values == pytest.approx(returns, abs=1e-6)


@given(st.lists(st.integers(1, 20), min_size=1, max_size=5), st.floats(-1e4, 1e4))
def test_running_moments_equal_those_of_all_the_data(sizes, offset):
    parts = [offset + np.random.default_rng(size).normal(size=(size, 2)) * 0.01 for size in sizes]
    moments = Moments.empty(2)
    for part in parts:
        moments = moments.including(part)
    assert moments.mean == pytest.approx(np.concatenate(parts).mean(0))
    assert moments.variance == pytest.approx(np.concatenate(parts).var(0), rel=1e-5, abs=1e-12)


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("hidden", [(), (5,), (7, 3, 4)])
def test_the_written_out_backward_pass_equals_autograd(activation, hidden):
    rng = np.random.default_rng(0)
    network = Network.initialised(Layout(6, (), hidden, 2, activation=activation), rng, 1.0)
    inputs, gradient = Inputs(rng.normal(size=(9, 6)).astype("f")), rng.normal(size=(9, 2)).astype("f")
    outputs, backward = network.forward(inputs)
    backward(gradient)
    ours = network.gradient.copy()
    expected, backward = autograd.forward(network, inputs)
    backward(gradient)
    assert outputs == pytest.approx(expected, abs=1e-5)
    assert ours == pytest.approx(network.gradient, abs=1e-4) and np.abs(ours).max() > 0.1


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(4, start=-1),
        spaces.MultiDiscrete([3, 2, 4]),
        spaces.MultiBinary(3),
        spaces.Box(-1, 1, (3,)),
    ],
)
def test_likelihood_entropy_and_their_gradient_equal_torchs(space):
    rng = np.random.default_rng(0)
    space.seed(0)
    distribution = Policy.new(Spaces(spaces.Discrete(2), space), [""], (), rng).distribution
    outputs = torch.tensor(rng.normal(size=(6, distribution.outputs)).astype("f"), requires_grad=True)
    free = torch.tensor(rng.normal(size=distribution.free).astype("f"), requires_grad=True)
    actions, weights = np.array([space.sample() for _ in range(6)]), rng.normal(size=6).astype("f")
    if isinstance(space, spaces.Box):
        normal = torch.distributions.Normal(outputs, free.exp())
        log_prob, entropy = normal.log_prob(torch.tensor(actions)).sum(1), normal.entropy().sum(1)
    else:
        parts = [
            torch.distributions.Categorical(logits=x) for x in outputs.split(list(distribution.count), 1)
        ]
        chosen = torch.tensor(actions.reshape(6, -1) - distribution.start)
        log_prob = sum(part.log_prob(chosen[:, index]) for index, part in enumerate(parts))
        entropy = sum(part.entropy() for part in parts)
    (-(torch.tensor(weights) * log_prob).sum() - 0.3 * entropy.sum() + 0 * free.sum()).backward()
    score = distribution.score(outputs.detach().numpy(), free.detach().numpy(), distribution.targets(actions))
    at_outputs, at_free = score.gradient(weights, 0.3)
    assert score.log_prob == pytest.approx(log_prob.detach().numpy(), rel=1e-4)
    assert score.entropy() == pytest.approx(entropy.detach().numpy(), rel=1e-4)
    assert at_outputs == pytest.approx(outputs.grad.numpy(), rel=1e-3, abs=1e-5)
    assert at_free == pytest.approx(free.grad.numpy(), rel=1e-3, abs=1e-5)


def test_samples_follow_the_probabilities():
    rng = np.random.default_rng(0)
    distribution = Policy.new(
        Spaces(spaces.Discrete(2), spaces.Discrete(3, start=5)), [""], (), rng
    ).distribution
    samples = distribution.sample(np.log([[0.2, 0.7, 0.1]] * 4000), np.zeros(0), [rng] * 4000)
    assert np.bincount(samples - 5) / 4000 == pytest.approx([0.2, 0.7, 0.1], abs=0.02)


def test_adam_equals_torchs():
    rng = np.random.default_rng(0)
    network = Network.initialised(Layout(3, (), (), 2), rng, 1.0)
    theirs = torch.tensor(network.parameters.copy(), requires_grad=True)
    ours, optimiser = Adam(network, 0.1), torch.optim.AdamW([theirs], 0.01, BETAS, EPSILON, 0.1)
    for size in [0.1, 5.0, 0.01, 2.0]:
        network.gradient[:] = size * rng.normal(size=8)
        theirs.grad = torch.tensor(network.gradient.copy())
        torch.nn.utils.clip_grad_norm_([theirs], 1.0)
        optimiser.step()
        ours.step(0.01)
    assert network.parameters == pytest.approx(theirs.detach().numpy(), abs=1e-5)


@given(st.integers(1, 30) | st.integers(1, 10**6))
def test_t_quantile_equals_scipys(freedom):
    assert t_quantile(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), abs=1e-3)
