import os
import shutil
from pathlib import Path

import gymnasium as gym
import h5py
import numpy as np
import pytest
from commands import ENVS, EXPERTS, HERE, attempt, refusal, run
from hypothesis import given
from hypothesis import strategies as st
from toy_envs import Counter, Sides

from outlearn.actors.scripted import RandomActor
from outlearn.envs.environment import Environment, EnvSpec
from outlearn.rollout.engine import Engine, EngineFlags
from outlearn.tools.collect.collect import Plan, record

COUNTER = ["--env", f"{ENVS}:Counter"]
ONE = ["--expert", f"{EXPERTS}:one"]


def read(path):
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
        return {name: file[name][:] for name in names if isinstance(file[name], h5py.Dataset)}


def assert_replays(path, make):
    data, row = read(path), 0
    for seed, length, final in zip(
        *(data[f"episodes/{k}"] for k in ("seed", "length", "final_observation")), strict=True
    ):
        env = make()
        observation, _ = env.reset(seed=int(seed))
        for _ in range(length):
            assert np.array_equal(observation, data["observations"][row])
            observation, reward, terminated, _, _ = env.step(data["actions"][row])
            assert (reward, terminated) == (data["rewards"][row], data["terminals"][row])
            row += 1
        assert np.array_equal(observation, final)
    assert row == len(data["actions"])


def test_no_step_spans_a_reset_and_a_reused_buffer_is_copied():
    result = run("collect", *COUNTER, *ONE, "--episodes", 9, "--envs", 4, "-o", "d.h5")
    data = read("d.h5")
    assert data["observations"].ravel().tolist() == [0, 1, 2, 3, 4] * 9
    assert data["episodes/final_observation"].ravel().tolist() == [5] * 9
    assert data["terminals"].tolist() == ([False] * 4 + [True]) * 9 and not data["timeouts"].any()
    cost = {"demo_steps": 45, "expert_labels": 45, "env_steps": 0}
    assert result == {"episodes": 9, "steps": 45, "return_mean": 5.0, "cost": cost}
    assert os.listdir() == ["d.h5"]  # noqa: PTH208


def test_steps_are_exact_and_none_is_taken_in_vain():
    counts = {"COUNT_STEPS": "steps", "COUNT_LABELS": "labels"}
    run("collect", *COUNTER, *ONE, "--steps", 203, "--max-episode-steps", 8, "-o", "d.h5", environ=counts)
    data = read("d.h5")
    assert len(data["actions"]) == Path("steps").stat().st_size == Path("labels").stat().st_size == 203
    assert data["episodes/length"].tolist() == [5] * 40 + [3]
    assert np.flatnonzero(data["timeouts"]).tolist() == [202]


@given(st.integers(1, 1500), st.sampled_from([None, 3, 500]), st.integers(1, 5), st.floats(0, 1))
def test_a_plan_gives_the_same_episodes_wherever_it_is_broken_off(steps, limit, envs, where):
    environment = Environment(EnvSpec("toy", {"length": "by_seed"}, limit), Counter)
    plan = Plan(None, steps, seed=0)
    with Engine(environment, EngineFlags(envs, workers=1), seed=0, default_envs=1) as engine:
        actor = RandomActor(engine.spaces.action)
        whole = [(index, each.actions.tolist()) for index, each in record(engine, actor, plan, {})]
        before = whole[: int(where * len(whole))]
        done = {index: len(actions) for index, actions in before}
        after = [(index, each.actions.tolist()) for index, each in record(engine, actor, plan, done)]
    assert sum(len(actions) for _, actions in whole) == steps
    assert sorted(before + after) == sorted(whole)


@pytest.mark.parametrize("name", ["LunarLander-v3", "BipedalWalker-v3"])
def test_episodes_replay_in_plain_gymnasium(name):
    flags = ["--episodes", 6, "--envs", 2, "--max-episode-steps", 150]
    run("collect", "--env", name, "--expert", "random", *flags, "-o", "d.h5")
    assert_replays("d.h5", lambda: gym.make(name))


@pytest.mark.parametrize("frames", ["grey", "rgba", "frames"])
def test_images_are_stored_exactly(frames):
    flags = ["--env", f"{ENVS}:Sides", "--env-arg", f"observations={frames}", "--episodes", 2]
    run("collect", *flags, "--expert", "random", "-o", "d.h5")
    assert read("d.h5")["observations"].dtype == np.uint8
    assert_replays("d.h5", lambda: Sides(frames))


def test_the_seed_alone_decides_the_bytes():
    shutil.copy(HERE.parent / "examples/lander_pilot.py", "copy.py")
    Path("copy.py").rename("lander_pilot.py")
    flags = ["--env", "LunarLander-v3", "--episodes", 3, "--noise", 0.1]
    run("collect", *flags, "--expert", f"{HERE.parent}/examples/lander_pilot.py:act", "-o", "a/d.h5")
    run("collect", *flags, "--expert", "lander_pilot.py:act", "--workers", 1, "-o", "b/other.h5")
    run("collect", *flags, "--expert", "lander_pilot.py:act", "--seed", 1, "-o", "c.h5")
    assert Path("a/d.h5").read_bytes() == Path("b/other.h5").read_bytes()
    assert not set(read("a/d.h5")["episodes/seed"]) & set(read("c.h5")["episodes/seed"])


def test_noise_disturbs_the_executed_action_and_keeps_the_clean_label():
    flags = ["--env", f"{ENVS}:Sides", "--env-arg", "actions=box", "--episodes", 20, "--noise", 0.8]
    run("collect", *flags, "--expert", f"{EXPERTS}:sides", "-o", "d.h5", environ={"SIDES": "box,box"})
    data = read("d.h5")
    assert set(map(tuple, data["labels"])) == {(70, -2), (20, -4)} and data["labelled"].all()
    assert (data["actions"] != data["labels"]).all() and data["actions"][:, 0].max() == 100
    assert_replays("d.h5", lambda: Sides(actions="box"))


def test_an_expert_with_memory_plays_each_episode_alone():
    run("collect", *COUNTER, "--expert", f"{EXPERTS}:Alternator", "--episodes", 7, "--envs", 4, "-o", "d.h5")
    assert read("d.h5")["actions"].tolist() == [1, 0, 1, 0, 1] * 7


def test_append_adds_new_episodes_and_their_cost():
    run("collect", *COUNTER, "--env-arg", "length=3", *ONE, "--episodes", 2, "-o", "d.h5")
    result = run("collect", *COUNTER, *ONE, "--episodes", 3, "--append", "-o", "d.h5")
    assert len(set(read("d.h5")["episodes/seed"])) == result["episodes"] == 5
    assert result["cost"]["demo_steps"] == 15
    other = ["--env", "CartPole-v1", "--episodes", 1, "--append", "-o", "d.h5"]
    assert "another environment" in refusal("collect", *ONE, *other)


@pytest.mark.parametrize("fault", ["raise", "SIGINT", "SIGKILL"])
def test_finished_episodes_survive_a_fault_and_resume_completes_the_job(fault):
    flags = [*COUNTER, "--env-arg", f"fault={fault}", "--env-arg", "fault_at=18", *ONE, "--envs", 1]
    flags += ["--episodes", 6, "--noise", 0.5]
    assert attempt("collect", *flags, "-o", "d.h5", environ={"COUNT_STEPS": "steps"}).returncode != 0
    assert not Path("d.h5").exists()
    assert "--resume" in refusal("collect", *flags, "-o", "d.h5")
    assert "seed changed" in refusal("collect", *flags, "--seed", 1, "--resume", "-o", "d.h5")
    run("collect", *flags, "--resume", "-o", "d.h5", environ={"COUNT_STEPS": "steps"})
    assert Path("steps").stat().st_size == 18 + 3 * 5
    run("collect", *flags, "-o", "unbroken.h5")
    assert Path("d.h5").read_bytes() == Path("unbroken.h5").read_bytes()
    assert sorted(os.listdir()) == ["d.h5", "steps", "unbroken.h5"]  # noqa: PTH208
