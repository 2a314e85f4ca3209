"""Stable-Baselines3 agents: real ones score as published, and made-up ones act as SB3's `predict` does."""

import base64
import json
import os
import pickle
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import gymnasium as gym
import h5py
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from commands import outside, refusal, run
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from test_pickles import Calls

from outlearn.actors.grammar import PolicyFlags, open_source
from outlearn.actors.sb3_network import ACTIVATIONS
from outlearn.envs.actions import make_legal
from outlearn.envs.environment import Environment, EnvSpec
from outlearn.envs.spaces import Spaces
from outlearn.errors import OutlearnError
from outlearn.rollout.engine import Engine, EngineFlags
from outlearn.rollout.evaluation import evaluate

VECTOR, FORCES = Box(-3, 5, (4,)), Box(np.float32([0, -5]), np.float32([100, -1]))
PICTURE = Box(0, 255, (36, 44, 3), np.uint8)
MIXED = Dict([("z", VECTOR), ("camera", PICTURE), ("gear", Discrete(3))])  # Not in sorted order.
SMALL = {"net_arch": [16, 8]}


class Noise(gym.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space
        observation_space.seed(0)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, False, False, {}


def make_agent(path="agent.zip", algo="PPO", spaces=(VECTOR, FORCES), normalise=None, sde=False, **policy):
    """An agent with random weights, large enough for every part of the network to matter."""
    env = DummyVecEnv([lambda: Noise(*spaces)])
    env = env if normalise is None else VecNormalize(env, **normalise)
    kind = "MultiInput" if isinstance(spaces[0], Dict) else "Cnn" if spaces[0] == PICTURE else "Mlp"
    options = {"n_steps": 8} if algo in ("PPO", "A2C") else {"buffer_size": 20}
    options |= ({"batch_size": 8, "n_epochs": 1} if algo == "PPO" else {}) | (
        {"use_sde": True} if sde else {}
    )
    model = getattr(sb3, algo)(f"{kind}Policy", env, policy_kwargs=SMALL | policy, seed=0, **options)
    model.set_logger(Logger(None, []))
    model.learn(8)
    for name, weights in model.policy.named_parameters():
        if "features_extractor" not in name:
            weights.data.normal_(0, 1.5 / weights.shape[-1] ** 0.5)
    model.save(path)
    return model


def actor_of(path, spaces, **flags):
    return open_source(str(path), PolicyFlags(**flags)).actor(Spaces(*spaces))


def assert_agrees(model, spaces, normalise=lambda observation: observation, **flags):
    actor = pickle.loads(pickle.dumps(actor_of("agent.zip", spaces, **flags)))
    observations = [spaces[0].sample() for _ in range(12)]
    expected = [model.predict(normalise(each), deterministic=True)[0] for each in observations]
    np.testing.assert_allclose(
        make_legal(spaces[1], actor.act(observations, []).actions), expected, atol=2e-3
    )


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def files_of(path, **flags):
    return [file.as_posix() for file in open_source(str(path), PolicyFlags(**flags)).files[1:]]


@pytest.mark.parametrize(
    ("agent", "env", "episodes", "mean", "spread"),
    [
        ("ppo/LunarLander-v2", "LunarLander-v3", 20, 245, 29),
        ("ppo/LunarLanderContinuous-v2", "LunarLanderContinuous-v3", 10, 270, 38),
        ("ppo/CartPole-v1", "CartPole-v1", 4, 500, 0),
        ("dqn/CartPole-v1", "CartPole-v1", 4, 500, 0),
        ("ppo/Pendulum-v1", "Pendulum-v1", 20, -164, 107),
        ("sac/Pendulum-v1", "Pendulum-v1", 20, -143, 81),
        ("ppo/MountainCar-v0", "MountainCar-v0", 20, -110, 19),
        ("ppo/BipedalWalker-v3", "BipedalWalker-v3", 4, 195, 139),
        ("ppo/Hopper-v3", "Hopper-v5", 2, 2438, 4),
    ],
)
def test_real_agents_score_as_published(agent, env, episodes, mean, spread):
    source = open_source(str(outside(f"agents/{agent}_1/{agent.split('/')[1]}.zip")), PolicyFlags())
    with Engine(Environment(EnvSpec(env)), EngineFlags(workers=1), seed=0, default_envs=20) as engine:
        returns = evaluate(engine, source.actor(engine.spaces), episodes, 0).returns
    assert abs(returns.mean() - mean) <= 3 * spread / episodes**0.5
    assert source.cost.env_steps >= 20_000 and source.method == f"sb3-{agent[:3]}"


def test_a_teachers_normaliser_is_never_lost():
    agent = outside("agents/ppo/MountainCar-v0_1/MountainCar-v0.zip")
    flags = ["--env", "MountainCar-v0", "--episodes", 20, "-o", "demos.h5"]
    assert -125 < run("collect", "--expert", agent, *flags)["return_mean"] < -95
    with h5py.File("demos.h5") as file:
        assert np.abs(file["observations"][:, 1]).max() <= 0.07  # Raw velocities.
    copy = Path(shutil.copytree(agent.parent, agent.parent.name, ignore=shutil.ignore_patterns("*.pkl")))
    line = refusal("collect", "--expert", copy / agent.name, *flags)
    assert "MountainCar-v0_1/MountainCar-v0/vecnormalize.pkl" in line and "--vecnormalize" in line
    with pytest.raises(OutlearnError, match=r"alone_vecnormalize\.pkl are missing"):
        files_of(shutil.copy(agent, "alone.zip"))
    assert files_of("alone.zip", vecnormalize=agent.with_suffix("") / "vecnormalize.pkl")


@pytest.mark.parametrize(
    ("algo", "spaces", "options"),
    [
        ("PPO", (VECTOR, Discrete(3)), {"net_arch": {"pi": [8], "vf": [4, 4]}}),
        ("PPO", (Discrete(5), MultiDiscrete([3, 4])), {"net_arch": []}),
        ("A2C", (MultiDiscrete([3, 2]), MultiBinary(4)), {}),
        ("A2C", (MultiBinary(4), Box(-1, 1, (2, 2))), {}),
        ("PPO", (VECTOR, FORCES), {"sde": True, "squash_output": True}),
        ("PPO", (PICTURE, Box(-9, 9, (2,))), {"share_features_extractor": False}),
        ("PPO", (MIXED, Box(-9, 9, (2,))), {}),
        ("DQN", (VECTOR, Discrete(4)), {}),
        ("DQN", (MIXED, Discrete(4)), {"normalize_images": False}),
        ("SAC", (Box(-1, 1, (2, 3)), FORCES), {}),
        ("SAC", (VECTOR, FORCES), {"sde": True, "clip_mean": 0.5}),
        ("SAC", (PICTURE, FORCES), {}),
        ("TD3", (MIXED, FORCES), {}),
        ("DDPG", (VECTOR, FORCES), {}),
        *(("A2C", (VECTOR, Box(-9, 9, (2,))), {"activation_fn": getattr(torch.nn, n)}) for n in ACTIVATIONS),
    ],
)
def test_actions_are_those_of_predict(algo, spaces, options):
    assert_agrees(make_agent(algo=algo, spaces=spaces, **options), spaces)
    assert open_source("agent.zip", PolicyFlags()).method == f"sb3-{algo.lower()}"


@pytest.mark.parametrize(
    ("algo", "observations", "normalise"),
    [
        ("PPO", VECTOR, {"clip_obs": 1.0}),
        ("SAC", VECTOR, {}),
        ("PPO", MIXED, {"norm_obs_keys": ["z"]}),
        ("PPO", VECTOR, {"norm_obs": False}),
    ],
)
def test_statistics_are_applied_as_vecnormalize_does(algo, observations, normalise):
    spaces = observations, Box(-9, 9, (2,))
    model = make_agent(algo=algo, spaces=spaces, normalise=normalise)
    (normaliser := model.get_vec_normalize_env()).save("vec_normalize.pkl")
    assert_agrees(model, spaces, normaliser.normalize_obs)


def test_shared_layers_of_old_agents_come_first():
    spaces = VECTOR, Box(-9, 9, (2,))
    model = make_agent(spaces=spaces)
    old = {key.replace("policy_net.0", "shared_net.0"): v for key, v in model.policy.state_dict().items()}
    torch.save(old, "old.pth", _use_new_zipfile_serialization=False)
    rewrite("agent.zip", lambda members: members.update({"policy.pth": Path("old.pth").read_bytes()}))
    assert_agrees(model, spaces)


@pytest.mark.parametrize(
    ("algo", "actions", "options"),
    [
        ("PPO", Box(-99, 99, (2,)), {}),
        ("PPO", Box(-99, 99, (2,)), {"sde": True, "use_expln": True}),
        ("PPO", MultiBinary(3), {}),
        ("SAC", Box(-1, 1, (2,)), {}),
        ("DQN", Discrete(3), {}),
    ],
)
def test_samples_are_spread_as_those_of_predict(algo, actions, options):
    model, observation = (
        make_agent(algo=algo, spaces=(VECTOR, actions), **options),
        np.float32([1, 0, -1, 0.5]),
    )
    actor = actor_of("agent.zip", (VECTOR, actions), stochastic=True)
    ours = actor.act([observation] * 2000, [np.random.default_rng(seed) for seed in range(2000)]).actions
    if model.use_sde:
        model.policy.reset_noise(2000)
    batches = [observation[None]] * 2000 if algo == "DQN" else [np.tile(observation, (2000, 1))]
    theirs = np.concatenate([model.predict(batch)[0] for batch in batches])
    assert (np.abs(ours.mean(0) - theirs.mean(0)) <= 0.15 * theirs.std(0)).all()
    np.testing.assert_allclose(ours.std(0), theirs.std(0), rtol=0.2)


def test_a_row_does_not_depend_on_the_others():
    make_agent(spaces=(MIXED, FORCES), sde=True, net_arch=[64, 64])
    actor, observations = (
        actor_of("agent.zip", (MIXED, FORCES), stochastic=True),
        [MIXED.sample() for _ in range(9)],
    )

    def act(rows):
        return actor.act([observations[i] for i in rows], [np.random.default_rng(i) for i in rows]).actions

    alone = np.concatenate([act([row]) for row in range(9)])

    @given(st.lists(st.integers(0, 8), min_size=1))
    def holds(rows):
        assert np.array_equal(act(rows), alone[rows])

    holds()


def test_workers_change_nothing_and_torch_is_not_imported():
    make_agent(spaces=(Box(-9, 9, (3,)), Box(-2, 2, (1,))))
    flags = ["agent.zip", "--env", "Pendulum-v1", "--episodes", "3", "--stochastic"]
    script = "import sys; sys.modules['torch'] = None; from outlearn.tools.eval.cli import main; main()"
    one = json.loads(subprocess.check_output([sys.executable, "-c", script, *flags, "--workers", "1"]))
    assert one == run("eval", *flags, "--workers", 2) and one["cost"]["env_steps"] == 8


def test_which_statistics_are_taken():
    normaliser = make_agent("model_8_steps.zip", normalise={}).get_vec_normalize_env()
    make_agent("plain.zip")
    for name in ("model_vecnormalize_8_steps.pkl", "model_8_steps_vec_normalize.pkl", "vecnormalize.pkl"):
        normaliser.save(name)
        assert files_of("model_8_steps.zip") == [name] and files_of("plain.zip") == []
        Path(name).unlink()
    normaliser.save("other_vecnormalize.pkl")
    with pytest.raises(OutlearnError, match="are missing"):
        files_of("model_8_steps.zip")
    assert files_of("model_8_steps.zip", vecnormalize=Path("none")) == []
    normaliser.reset()  # Now nothing shows that the two were saved together.
    normaliser.save("vecnormalize.pkl")
    with pytest.raises(OutlearnError, match="may belong to another agent"):
        files_of("model_8_steps.zip")
    Path("plain.zip").unlink()
    assert files_of("model_8_steps.zip") == ["vecnormalize.pkl"]


@pytest.mark.parametrize(
    "config",
    [
        "!!python/object/apply:collections.OrderedDict\n- - - frame_stack\n    - 4\n  - - policy\n    - X\n",
        "!!python/object/apply:collections.OrderedDict\n- - - policy\n    - X\n  - - frame_stack\n    - 4\n",
        "policy: X\nframe_stack: 4\n",
    ],
)
def test_zoo_wrappers_are_refused_until_vouched_for(config):
    Path("Task-v0_1/Task-v0").mkdir(parents=True)
    Path("Task-v0_1/Task-v0/config.yml").write_text(config)
    make_agent("Task-v0_1/best_model.zip")
    with pytest.raises(OutlearnError, match=r"config\.yml says .* frame_stack: 4, which"):
        files_of("Task-v0_1/best_model.zip")
    assert files_of("Task-v0_1/best_model.zip", wrapped=True) == []


class OwnExtractor(FlattenExtractor):
    pass


def test_what_cannot_be_run_is_refused_by_name():
    make_agent(features_extractor_class=OwnExtractor)
    with pytest.raises(OutlearnError, match="OwnExtractor"):
        files_of("agent.zip")
    make_agent(activation_fn=torch.nn.PReLU)
    with pytest.raises(OutlearnError, match="PReLU"):
        files_of("agent.zip")
    make_agent()
    with pytest.raises(OutlearnError, match=r"agent\.zip: .* are Box\(4,\), not Box\(8,\)"):
        actor_of("agent.zip", (Box(-1, 1, (8,)), FORCES))
    with pytest.raises(OutlearnError, match=r"actions are Box.* not Discrete\(2\)"):
        actor_of("agent.zip", (VECTOR, Discrete(2)))
    modules = b"stable_baselines3.common.policies", b"sb3_contrib.common.recurrent.policies"
    rewrite("agent.zip", lambda members: members.update(data=members["data"].replace(*modules)))
    with pytest.raises(OutlearnError, match=r"sb3-contrib \(sb3_contrib.common.recurrent"):
        files_of("agent.zip")


@pytest.mark.parametrize(
    "where", ["policy.pth", "statistics", "observation_space", "policy_class", "_last_obs"]
)
def test_a_hostile_pickle_does_not_run(where):
    hostile = pickle.dumps(Calls(os.mkdir, ("ran",)))

    def plant(members):
        data = json.loads(members["data"])
        data.get(where, {})[":serialized:"] = base64.b64encode(hostile).decode()
        members.update({"data": json.dumps(data), where: hostile})

    make_agent(normalise={}).get_vec_normalize_env().save("vecnormalize.pkl")
    rewrite("agent.zip", plant)
    if where == "statistics":
        Path("vecnormalize.pkl").write_bytes(hostile)
    try:
        actor_of("agent.zip", (VECTOR, FORCES))
    except OutlearnError as error:
        assert str(error).startswith(("agent.zip: ", "vecnormalize.pkl: "))
    assert not Path("ran").exists()
