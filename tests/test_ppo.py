from pathlib import Path

import numpy as np
import pytest
from commands import ENVS, attempt, refusal, run
from trainer_calls import checkpoint, evaluation, ppo, weights

from outlearn import load_policy

COUNTER = ["--env", f"{ENVS}:Counter"]


def sides(observations, actions):
    kinds = ["--env-arg", f"observations={observations}", "--env-arg", f"actions={actions}"]
    return ["--env", f"{ENVS}:Sides", *kinds]


def test_cartpole_is_solved_and_the_curve_says_how():
    result = ppo("--env", "CartPole-v1", "--steps", "30k", "-o", "p")
    assert result["cost"] == {"demo_steps": 0, "expert_labels": 0, "env_steps": 30_000}
    assert evaluation("p")["return_mean"] > 450
    curve = checkpoint("p").curve
    assert curve[-1]["env_steps"] == 30_000 and curve[5]["kl"] > 0
    assert max(point["explained_variance"] for point in curve[1:]) > 0.5


def test_a_goal_that_random_play_never_reaches_is_found():
    ppo("--env", "MountainCar-v0", "--steps", "40k", "-o", "p")
    assert evaluation("p")["return_mean"] > -180


@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        ("offset", "offset"),
        ("discrete", "multidiscrete"),
        ("tuple", "multibinary"),
        ("dict", "box"),
        ("multibinary", "unbounded"),
        ("grey", "discrete"),
    ],
)
def test_every_kind_of_space_is_learnt(observations, actions):
    flags = ["--steps", 768, "--reuse", 1, "--epochs", 4] if observations == "grey" else ["--steps", "8k"]
    ppo(*sides(observations, actions), *flags, "--rollout-steps", 16, "--gamma", 0, "-o", "p")
    assert evaluation("p", "--import", ENVS)["return_mean"] > 8.5


@pytest.mark.parametrize("recipe", ["fast", "careful"])
@pytest.mark.parametrize(("ends", "value"), [(0.0, 10.0), (0.5, 1 / (1 - 0.9 * 0.5))])
def test_a_time_limit_is_not_the_end(recipe, ends, value):
    flags = ["--env", f"{ENVS}:Constant", "--env-arg", f"ends={ends}", "--max-episode-steps", 5]
    ppo(*flags, "--gamma", 0.9, "--recipe", recipe, "--steps", "3k", "--rollout-steps", 32, "-o", "p")
    policy = checkpoint("p").policy
    assert policy.critic.values(policy.features.encode_raw([[1.0]])) == pytest.approx([value], rel=0.08)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize("recipe", ["fast", "careful"])
def test_going_on_at_rate_zero_changes_no_action(env, recipe):
    ppo("--env", env, "--steps", "1k", "-o", "first")
    result = ppo(
        "--init", "first", "--steps", "5600", "--lr", 0, "--recipe", recipe, "--epochs", 1, "-o", "p"
    )
    assert result["cost"]["env_steps"] == 6600
    before, after = load_policy("first"), load_policy("p")
    for observation in np.random.default_rng(0).normal(size=(50, *before.spaces.observation.shape)):
        assert np.array_equal(before(observation), after(observation))


def test_the_first_ratio_is_one_although_samples_are_clipped():
    ppo("--env", "Pendulum-v1", "--steps", 512, "--lr", 0, "-o", "p")
    last = checkpoint("p").curve[-1]
    assert last["kl"] == pytest.approx(0, abs=1e-7) and last["clip_fraction"] == 0


@pytest.mark.parametrize("steps", [1, 7, 1025])
def test_the_budget_is_spent_exactly(steps, monkeypatch):
    monkeypatch.setenv("COUNT_STEPS", "steps")
    assert ppo(*COUNTER, "--steps", steps, "-o", "p")["cost"]["env_steps"] == steps
    assert Path("steps").stat().st_size == steps


def test_only_the_seed_decides_the_bytes():
    flags = ["--env", "CartPole-v1", "--steps", "2k"]
    ppo(*flags, "-o", "one")
    run("ppo", *flags, "--workers", 2, "-o", "two")
    ppo(*flags, "--seed", 1, "-o", "other")
    assert Path("one").read_bytes() == Path("two").read_bytes()
    assert weights("one") != weights("other")


@pytest.mark.parametrize("envs", [1, 8])
def test_evaluations_for_the_curve_influence_nothing_and_are_not_billed(envs):
    flags = ["--env", "CartPole-v1", "--steps", "2k", "--envs", envs]
    assert ppo(*flags, "-o", "plain") == ppo(
        *flags, "--eval-every", "1k", "--eval-episodes", 2, "-o", "drawn"
    )
    assert weights("plain") == weights("drawn")
    assert sum("eval_return" in point for point in checkpoint("drawn").curve) == 3


def test_a_robot_is_built_once():
    run("ppo", "--env", f"{ENVS}:OnlyOne", "--envs", 1, "--steps", "2k", "--eval-every", "1k", "-o", "p")
    assert run("eval", "p", "--import", ENVS, "--envs", 1, "--episodes", 2)["return_mean"] == 5


def test_a_resumed_run_keeps_its_schedule_and_counts(monkeypatch):
    monkeypatch.setenv("COUNT_STEPS", "steps")
    # The delay makes sure of a second save, a second after the first.
    faults = ["--env-arg", "fault=SIGKILL", "--env-arg", "fault_at=1400", "--env-arg", "delay=0.001"]
    flags = [*COUNTER, *faults, "--steps", 1536, "--rollout-steps", 16, "--workers", 1, "-o", "p"]
    assert attempt("ppo", *flags).returncode == -9 and not Path("p").exists()
    saved = checkpoint("p.partial")
    done = saved.bill.total.env_steps
    assert 128 < done < 1400 and saved.learner["actor.steps"][0] > 0
    assert "lr" in refusal("ppo", *flags, "--resume", "--lr", 0.1, status=1)
    assert run("ppo", *flags, "--resume")["cost"]["env_steps"] == 1536
    assert Path("steps").stat().st_size == 1400 + 1536 - done
    rates = [point["lr"] for point in checkpoint("p").curve[1:]]
    assert rates == pytest.approx(rates[0] * (1 - np.arange(12) / 12))
