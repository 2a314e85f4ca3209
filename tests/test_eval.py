import json
from pathlib import Path

import gymnasium as gym
import pytest
from commands import ENVS, EXPERTS, refusal, run
from scipy import stats

from outlearn import load_policy


def test_short_episodes_are_not_favoured_and_workers_change_nothing():
    flags = ["random", "--env", f"{ENVS}:Counter", "--env-arg", "length=by_seed", "--episodes", 10]
    one, many = (run("eval", *flags, "--workers", n, "--envs", n) for n in (1, 16))
    assert one == many
    assert sorted(one["lengths"]) == [5] * 5 + [500] * 5
    interval = stats.t.interval(0.95, 9, one["return_mean"], stats.sem(one["returns"]))
    assert one["return_ci95"] == pytest.approx(interval, abs=0.1)
    assert 0 < one["success_rate"] < 1


def test_a_loaded_policy_earns_exactly_the_reported_returns():
    run("ppo", "--env", "Pendulum-v1", "--max-episode-steps", 50, "--steps", 1000, "--seed", 3, "-o", "p")
    result = run("eval", "p", "--episodes", 5, "-o", "result.json")
    assert json.loads(Path("result.json").read_text()) == result
    assert (result["method"], result["training_seed"], result["cost"]["env_steps"]) == ("ppo", 3, 1000)
    policy, env = load_policy("p"), gym.make("Pendulum-v1")
    for seed, expected in zip(result["seeds"], result["returns"], strict=True):
        observation, total = env.reset(seed=seed)[0], 0.0
        for _ in range(50):
            observation, reward, *_ = env.step(policy(observation))
            total += reward
        assert total == pytest.approx(expected, rel=1e-12)
    sampled = run("eval", "p", "--episodes", 5, "--stochastic")
    assert sampled["seeds"] == result["seeds"] and sampled["returns"] != result["returns"]


def test_an_episode_that_never_ends_is_reported():
    line = refusal("eval", f"{EXPERTS}:one", "--env", f"{ENVS}:Constant", "--episodes", 1)
    assert "--max-episode-steps" in line
