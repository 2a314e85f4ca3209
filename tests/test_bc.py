import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import ENVS, EXPERTS, run
from gymnasium import spaces

from outlearn import load_policy
from outlearn.data.episodes import Episodes
from outlearn.envs.spaces import Spaces
from outlearn.files.checkpoint import read_checkpoint
from outlearn.learning.cloning import CloneSettings, Cloning
from outlearn.learning.screening import _verdict, screen
from outlearn.policy.policy import Policy

SIDES = ["--env", f"{ENVS}:Sides"]


def demonstrate(observations, actions, episodes=20):
    flags = ["--env-arg", f"observations={observations}", "--env-arg", f"actions={actions}"]
    flags += ["--expert", f"{EXPERTS}:sides", "--episodes", episodes, "--workers", 1, "-o", "d.h5"]
    run("collect", *SIDES, *flags, environ={"SIDES": f"{observations},{actions}"})


def fitted(observations, actions, lengths, space, **settings):
    declared = Spaces(spaces.Box(-9, 9, observations.shape[1:]), space)
    episodes = Episodes.of({"": observations}, actions, lengths)
    policy = Policy.new(declared, [""], (64, 64), np.random.default_rng(0))
    settings = CloneSettings(**settings)
    noise = screen(policy, episodes, settings, seed=0, new=True).for_cloning
    list(Cloning(policy, episodes, settings, seed=0, noise=noise).run())
    return lambda states: policy.actor(stochastic=False).act(list(states), []).actions


@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        ("offset", "box"),
        ("matrix", "offset"),
        ("discrete", "multidiscrete"),
        ("multidiscrete", "multibinary"),
        ("multibinary", "unbounded"),
        ("tuple", "discrete"),
        ("grey", "discrete"),
        ("rgba", "box"),
        ("frames", "discrete"),
    ],
)
def test_every_kind_of_space_is_cloned(observations, actions):
    demonstrate(observations, actions)
    images = observations in ("grey", "rgba", "frames")
    run("bc", "d.h5", *(["--updates", 80, "--batch-size", 16] if images else ["--updates", 300]), "-o", "p")
    assert run("eval", "p", *SIDES, "--episodes", 10, "--workers", 1)["return_mean"] > 9


def test_the_checkpoint_alone_plays_the_experts_action_from_raw_observations():
    demonstrate("offset", "box")
    result = run("bc", "d.h5", "-o", "p")
    assert result["held_out_loss"] < 0 and result["cost"]["expert_labels"] == 200
    Path("elsewhere").mkdir()
    policy = load_policy(shutil.move("p", "elsewhere"))
    assert policy(np.array([999.99])) == pytest.approx([70, -2], abs=0.05)
    assert policy(np.array([1000.01])) == pytest.approx([20, -4], abs=0.05)


def test_observe_hides_the_other_keys_from_the_learner():
    demonstrate("dict", "discrete", episodes=3)
    assert run("bc", "d.h5", "--observe", "hint", "--updates", 200, "-o", "p")["held_out_loss"] is None
    assert [load_policy("p")({"hint": np.full(2, side)}) for side in (0, 1)] == [0, 1]
    assert run("eval", "p", "--import", ENVS, "--episodes", 5)["return_mean"] == 10


def test_cartpole_is_solved_from_1000_samples_and_the_seed_decides_the_bytes():
    run("collect", "--env", "CartPole-v1", "--expert", f"{EXPERTS}:cartpole", "--steps", "1k", "-o", "d.h5")
    for seed, name in [(0, "a"), (0, "b/a"), (1, "c")]:
        run("bc", "d.h5", "--seed", seed, "-o", name)
    assert Path("a").read_bytes() == Path("b/a").read_bytes()
    assert not np.array_equal(*(read_checkpoint(Path(name)).policy.network.parameters for name in "ac"))
    assert run("eval", "a", "--episodes", 10)["return_mean"] == 500


@pytest.mark.parametrize("space", [spaces.Discrete(4), spaces.Box(-1, 1, (2,))])
def test_random_episodes_and_slips_are_not_imitated(space):
    rng = np.random.default_rng(0)
    space.seed(0)
    states, fresh = rng.normal(size=(2, 1500, 3))

    def expert(x):
        return np.tanh(x[:, :2]) if space.shape else (x[:, 0] > 0) + 2 * (x[:, 1] > 0)

    actions = expert(states)
    wrong = (np.arange(1500) >= 600) | (rng.random(1500) < 0.2)
    actions[wrong] = [space.sample() for _ in range(wrong.sum())]
    robust, plain = (fitted(states, actions, [100] * 15, space, trust_all=flag) for flag in (False, True))
    errors = [np.abs(policy(fresh) - expert(fresh)).clip(max=1).mean() for policy in (robust, plain)]
    assert errors[0] < 0.1 and errors[0] < 0.7 * errors[1]


def test_behaviour_that_only_one_episode_shows_is_not_taken_for_noise():
    states = np.random.default_rng(0).normal(size=(2000, 3))
    states[:, 2] = np.arange(2000) >= 1900
    actions = np.where(states[:, 2], states[:, 1], states[:, 0]) > 0
    policy = fitted(states, actions.astype(int), [100] * 20, spaces.Discrete(2))
    assert (policy(states[1900:]) == actions[1900:]).mean() > 0.9


def test_labels_that_can_only_be_memorised_are_all_kept():
    states, actions = np.eye(400), np.random.default_rng(0).integers(4, size=400)
    actions[:120] = np.arange(120) % 2  # A little of it looks predictable.
    policy = fitted(states, actions, [40] * 10, spaces.Discrete(4), updates=500)
    assert (policy(states) == actions).all()


def test_random_episodes_are_ignored_when_a_gap_parts_them_from_ones_that_are_hard_to_predict():
    owners = np.repeat(np.arange(6), 200)
    hits = np.arange(1200) % 200 < np.where(owners < 2, 125, 50)  # Among four actions, chance is a quarter.
    decisive = np.where(hits, np.log(4), -30.0)
    assert (_verdict(decisive, decisive, owners, 6) == 1).tolist() == [False] * 2 + [True] * 4
