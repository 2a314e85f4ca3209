from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from commands import ENVS, EXPERTS, outside, run
from data_calls import bc
from gymnasium.spaces import Discrete
from hypothesis import given
from hypothesis import strategies as st
from trainer_calls import checkpoint, dapg, evaluation, ppo, record, weights

from outlearn.data.episodes import Episodes
from outlearn.envs.spaces import Spaces
from outlearn.policy.policy import Policy
from outlearn.tools.dapg.term import DemonstrationTerm, TermSettings
from outlearn.tools.dapg.tutor import DemonstratedValues

BRIEFLY = ["--updates", 300]


def cartpole_demos(*flags):
    record("--env", "CartPole-v1", "--expert", f"{EXPERTS}:cartpole", "--episodes", 2, *flags, "-o", "d.h5")


@pytest.mark.parametrize("flags", [["--steps", "6k", "--epochs", 12], ["--steps", "2k", "--recipe", "fast"]])
def test_at_weight_zero_it_is_ppo(flags):
    cartpole_demos()
    bc("d.h5", *BRIEFLY, "-o", "clone")
    ppo("--init", "clone", *flags, "-o", "ppo")
    dapg("d.h5", "--init", "clone", *flags, "--demo-weight", 0, "-o", "zero")
    dapg("d.h5", "--init", "clone", *flags, "-o", "default")
    assert weights("zero") == weights("ppo") != weights("default")


def test_only_rewarded_demonstrations_teach_the_critic_and_none_at_weight_zero():
    dial = ["--env", f"{ENVS}:Dial"]
    Path("high.py").write_text("def act(observation): return [0.8]")
    record(*dial, "--expert", "high.py:act", "--episodes", 20, "-o", "d.h5")
    with h5py.File("d.h5") as ours, h5py.File("bare.h5", "w") as bare:
        bare.update({name: ours[name][:] for name in ("observations", "actions", "terminals")})
    bc("d.h5", *BRIEFLY, "-o", "clone")
    flags = [*dial, "--init", "clone", "--steps", "2k", "--demo-half-life", "1M"]  # Only the critic learns.
    ppo(*flags[:-2], "-o", "ppo")
    dapg("d.h5", *flags, "--demo-weight", 0, "-o", "zero")
    dapg("bare.h5", *flags, "-o", "bare")
    dapg("d.h5", *flags, "-o", "default")
    assert weights("zero") == weights("bare") == weights("ppo") != weights("default")


@given(st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1, max_size=5), st.floats(0, 1))
def test_a_demonstrated_state_is_worth_its_rewards_and_what_the_critic_expects_after_a_cut(endings, gamma):
    lengths, terminated = map(np.array, zip(*endings, strict=True))
    rewards = np.random.default_rng(0).normal(size=lengths.sum())
    rows = np.arange(len(rewards))[:, None]
    episodes = Episodes.of({"": rows}, 0 * rewards, lengths, rewards=rewards, terminated=terminated)
    policy = Policy.new(Spaces(Discrete(30), Discrete(2)), [""], (), np.random.default_rng(0))
    policy.critic = SimpleNamespace(values=lambda inputs: np.full(len(inputs), 7.0))
    expected = []
    for start, end, ended in zip(episodes.starts, episodes.ends, terminated, strict=True):
        future = np.append(rewards[start:end], 0 if ended else 7)
        expected += [future[t:] @ gamma ** np.arange(len(future) - t) for t in range(end - start)]
    tutor = DemonstratedValues(episodes, np.zeros(len(lengths)), TermSettings(1.0, 10), 0.5, 0)
    states, returns = tutor(policy, 10, gamma, 400)
    assert len(returns) == 100 and tutor(policy, 50, gamma, 400) is None
    np.testing.assert_allclose(returns, np.take(expected, states.argmax(axis=1)), atol=1e-6)


def test_the_term_pulls_towards_the_demonstrations_even_against_the_reward():
    Path("lazy.py").write_text("def act(observation): return 0")
    counter = ["--env", f"{ENVS}:Counter"]
    record(*counter, "--expert", "lazy.py:act", "--episodes", 9, "-o", "d.h5")
    ppo(*counter, "--steps", 0, "-o", "blank")
    flags = [
        "d.h5",
        *counter,
        "--init",
        "blank",
        "--recipe",
        "fast",
        "--steps",
        "2k",
        "--demo-half-life",
        "1M",
    ]
    dapg(*flags, "--demo-weight", 10, "-o", "heavy")
    dapg(*flags, "-o", "light")
    assert [evaluation(name, *counter)["return_mean"] for name in ("heavy", "light")] == [0, 5]


def test_the_weight_halves_and_may_follow_the_largest_advantage():
    def weight(steps, **settings):
        term = DemonstrationTerm(None, None, TermSettings(0.1, **settings).resolved(50_000), 0)
        return term.weight(steps, np.array([-4.0, 3.0]))

    assert [weight(0), weight(5000), weight(5000, demo_half_life=2500)] == [0.1, 0.05, 0.025]
    assert weight(0, scale_by_advantage=True) == pytest.approx(0.3)


def test_demonstrations_are_billed_once_and_their_environment_is_inherited():
    cartpole_demos("--max-episode-steps", 30, "--env-arg", "sutton_barto_reward=False")
    bc("d.h5", "-o", "clone")
    cost = dapg("d.h5", "--init", "clone", "--steps", 1024, "-o", "p")["cost"]
    assert cost == {"demo_steps": 60, "expert_labels": 60, "env_steps": 1024}
    assert dapg("d.h5", "--steps", 1024, "-o", "alone")["cost"] == cost
    assert weights("alone") == weights("p")
    result = evaluation("p")
    assert result["env"]["args"] == {"sutton_barto_reward": False} and result["lengths"] == [30] * 10


def test_demonstrations_without_rewards_or_episodes_serve():
    cartpole_demos()
    with h5py.File("d.h5") as ours, h5py.File("bare.h5", "w") as bare:
        bare.update({name: ours[name][:] for name in ("observations", "actions")})
    dapg("bare.h5", "--env", "CartPole-v1", "--steps", 512, "-o", "p")
    assert evaluation("p")["return_mean"] > 400


def test_from_random_demonstrations_it_is_ppo_from_scratch():
    record("--env", "LunarLander-v3", "--expert", "random", "--episodes", 20, "-o", "d.h5")
    assert dapg("d.h5", "--steps", "1k", "-o", "dapg")["cost"]["demo_steps"] > 0
    ppo("--env", "LunarLander-v3", "--steps", "1k", "-o", "ppo")
    assert weights("dapg") == weights("ppo")


def test_a_robot_is_built_once():
    robot = ["--env", f"{ENVS}:OnlyOne", "--envs", 1]
    run("collect", *robot, "--expert", f"{EXPERTS}:one", "--episodes", 2, "-o", "d.h5")
    assert run("dapg", "d.h5", *robot, "--steps", 100, "-o", "p")["cost"]["env_steps"] == 100


def test_it_outlearns_a_real_teacher_without_a_collapse():
    teacher = outside("agents/ppo/MountainCar-v0_1/MountainCar-v0.zip")
    record("--env", "MountainCar-v0", "--expert", teacher, "--episodes", 5, "-o", "d.h5")
    bc("d.h5", "-o", "clone")
    dapg("d.h5", "--init", "clone", "--steps", "50k", "--eval-every", "10k", "-o", "p")
    curve = [point["eval_return"] for point in checkpoint("p").curve if "eval_return" in point]
    assert curve[0] == evaluation("clone", episodes=20)["return_mean"]
    assert min(curve) > 1.1 * curve[0]
    scores = [evaluation(each, "--env", "MountainCar-v0", episodes=50) for each in ("p", teacher)]
    assert scores[0]["return_mean"] > scores[1]["return_mean"]
