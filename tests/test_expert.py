"""outlearn-expert: a teacher learns, is an ordinary SB3 agent, and keeps to its budget."""

import shutil
import zipfile
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import toy_envs
from commands import ENVS, refusal, run
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from outlearn.actors.grammar import PolicyFlags, open_source
from outlearn.envs.actions import make_legal
from outlearn.envs.environment import Environment, EnvSpec
from outlearn.errors import OutlearnError
from outlearn.rollout.engine import Engine, EngineFlags
from outlearn.rollout.evaluation import evaluate
from outlearn.seeds import Purpose, episode_seed
from outlearn.tools.expert import saves
from outlearn.tools.expert.archive import pack
from outlearn.tools.expert.settings import TeacherSettings
from outlearn.tools.expert.teacher import Teacher


def toy(factory, **arguments):
    return Environment(EnvSpec("toy", arguments), factory)


def train(environment, seed=0, **settings):
    with closing(Teacher(environment, TeacherSettings(**settings), seed)) as teacher:
        teacher.train(lambda: None)
        agent, statistics = pack(teacher, environment.spec)
    Path("agent.zip").write_bytes(agent)
    Path("agent_vecnormalize.pkl").write_bytes(statistics or b"")
    return teacher


def score(environment):
    with Engine(environment, EngineFlags(workers=1), seed=0, default_envs=8) as engine:
        actor = open_source("agent.zip", PolicyFlags()).actor(engine.spaces)
        return evaluate(engine, actor, 8, 0).returns.mean()


def test_a_teacher_is_an_ordinary_agent_that_knows_its_environment():
    flags = ["--env", "CartPole-v1", "--max-episode-steps", 150, "--steps", 10_001]
    assert 9_900 < run("expert", *flags, "-o", "a/teacher.zip")["cost"]["env_steps"] <= 10_001
    assert sorted(path.name for path in Path("a").iterdir()) == ["teacher.zip", "teacher_vecnormalize.pkl"]
    result = run("eval", "a/teacher.zip", "--episodes", 5)
    assert result["return_mean"] > 100 and result["env"]["max_episode_steps"] == 150

    env, model = gym.make("CartPole-v1", max_episode_steps=150), PPO.load("a/teacher.zip")
    normaliser = VecNormalize.load("a/teacher_vecnormalize.pkl", DummyVecEnv([lambda: env]))
    (observation, _), total, over = env.reset(seed=result["seeds"][0]), 0, False
    while not over:
        action, _ = model.predict(normaliser.normalize_obs(observation), deterministic=True)
        observation, reward, *ends, _ = env.step(action)
        total, over = total + reward, any(ends)
    assert total == result["returns"][0]

    with pytest.raises(OutlearnError, match=r"moved_vecnormalize\.pkl are missing"):
        open_source(shutil.copy("a/teacher.zip", "moved.zip"), PolicyFlags())
    Path("moved_vecnormalize.pkl").write_bytes(b"another agent's")
    with pytest.raises(OutlearnError, match="not the statistics"):
        open_source("moved.zip", PolicyFlags())


def test_the_same_seed_gives_the_same_bytes_with_one_instance():
    flags = ["--env", f"{ENVS}:OnlyOne", "--envs", 1, "--steps", 101, "-o", "other/name.zip"]
    result = run("expert", *flags, environ={"COUNT_STEPS": "steps"})
    assert result["cost"]["env_steps"] == Path("steps").stat().st_size == 101
    environment = Environment(EnvSpec("toy_envs.py:OnlyOne"), toy_envs.Counter)
    train(environment, envs=1, steps=101)
    assert Path("agent.zip").read_bytes() == Path("other/name.zip").read_bytes()
    assert Path("agent_vecnormalize.pkl").read_bytes() == Path("other/name_vecnormalize.pkl").read_bytes()
    train(environment, seed=1, envs=1, steps=101)
    weights = [zipfile.ZipFile(name).read("policy.pth") for name in ("agent.zip", "other/name.zip")]
    assert weights[0] != weights[1]


@pytest.mark.parametrize(
    ("observations", "actions"),
    [("dict", "offset"), ("tuple", "multidiscrete"), ("discrete", "multibinary"), ("box", "discrete"),
     ("offset", "box"), ("multidiscrete", "unbounded")],
)  # fmt: skip
def test_odd_spaces_are_learnt(observations, actions):
    environment = toy(toy_envs.Sides, observations=observations, actions=actions)
    train(environment, steps=6200, gamma=0.0, lr=5e-3)
    assert score(environment) > 8


def test_actions_in_the_zip_are_in_the_environments_units():
    environment = toy(toy_envs.Sides, observations="multibinary", actions="box")
    for algo, kind in (("ppo", PPO), ("sac", SAC)):
        spaces, observation = train(environment, algo=algo, steps=20, hidden=(8,)).spaces, np.int8([1, 0])
        ours = open_source("agent.zip", PolicyFlags()).actor(spaces).act([observation], []).actions
        theirs, _ = kind.load("agent.zip").predict(observation, deterministic=True)
        np.testing.assert_allclose(make_legal(spaces.action, ours)[0], theirs, rtol=1e-5)
        assert 10 < theirs[0] < 90


def test_images_get_a_cnn_and_the_same_bytes():
    environment = toy(toy_envs.Sides, observations="grey")
    assert "Cnn" in type(train(environment, steps=8).model.policy).__name__
    first = Path("agent.zip").read_bytes()
    train(environment, steps=8)
    assert Path("agent.zip").read_bytes() == first and 0 <= score(environment) <= 10


@pytest.mark.parametrize(("steps", "envs"), [(2, None), (33, None), (2100, 7)])
def test_budget_and_seeds(steps, envs):
    seeds, actions = [], []

    class Watched(toy_envs.Counter):
        def reset(self, *, seed=None, options=None):
            seeds.append(seed)
            return super().reset(seed=seed)

        def step(self, action):
            actions.append(action)
            return super().step(action)

    teacher = train(toy(Watched), seed=3, steps=steps, envs=envs, hidden=())
    assert 0.95 * steps <= teacher.model.num_timesteps == len(actions) <= steps
    assert seeds == [episode_seed(Purpose.TRAINING, 3, index) for index in range(len(seeds))]


@pytest.mark.parametrize(("algo", "steps", "stop"), [("ppo", 2100, 1000), ("sac", 30, 20)])
def test_resuming_goes_on_from_the_last_save(algo, steps, stop, monkeypatch):
    monkeypatch.setattr(saves, "SECONDS_BETWEEN_SAVES", 0.0)
    environment = toy(toy_envs.Sides, observations="dict", actions="box")
    settings = TeacherSettings(algo=algo, steps=steps, hidden=(8,))
    first, second = Teacher(environment, settings, 0), Teacher(environment, settings, 0)

    def save_and_stop():
        if first.model.num_timesteps >= stop:
            saves.Saves(Path("partial"), first, {"seed": 0}).save_if_due()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        first.train(save_and_stop)
    with pytest.raises(OutlearnError, match="seed changed"):
        saves.Saves(Path("partial"), second, {"seed": 1}).restore()
    saves.Saves(Path("partial"), second, {"seed": 0}).restore()
    for teacher in (first, second):
        normaliser, model = teacher.normaliser, teacher.model
        teacher.state = [model.num_timesteps, teacher.episodes_begun, model.policy.parameters_to_vector()]
        teacher.state += [vars(normaliser.ret_rms), vars(normaliser.obs_rms["hint"])]
        teacher.state += (
            [model.replay_buffer.observations, model.log_ent_coef.item()] if algo == "sac" else []
        )
    np.testing.assert_equal(second.state, first.state)
    second.train(lambda: None)
    assert second.model.num_timesteps == second.steps and second.model._current_progress_remaining == 0


def test_refusals(monkeypatch):
    with pytest.raises(OutlearnError, match="SAC needs continuous actions"):
        train(toy(toy_envs.Counter), algo="sac")
    monkeypatch.setenv("COUNT_STEPS", "steps")
    with pytest.raises(OutlearnError, match="NaN"):
        train(toy(toy_envs.Counter, fault="nan", fault_at=5), steps=64)
    assert "--env" in refusal("expert", "-o", "agent.zip", status=2)
    spread = pytest.importorskip("mpe2.simple_spread_v4")
    with pytest.raises(OutlearnError, match="a team of 3 agents"):
        train(toy(spread.parallel_env))
