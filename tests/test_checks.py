"""The billed episodes that decide which continuous policy is saved."""

from pathlib import Path

import pytest
from commands import ENVS, attempt, run
from hypothesis import given
from hypothesis import strategies as st
from trainer_calls import checkpoint, ppo

from outlearn.envs.environment import EnvFlags, open_environment
from outlearn.learning.ppo import PPO
from outlearn.learning.recipes import PPOSettings
from outlearn.policy.policy import Policy
from outlearn.rollout.engine import Engine, EngineFlags
from outlearn.seeds import generator
from outlearn.training.checks import Checks

DIAL = ["--env", f"{ENVS}:Dial", "--max-episode-steps", 5, "--recipe", "careful", "--epochs", 2]


def checked_run(steps, settings):
    """Candidates turn the dial to each setting in turn. Gives the last one adopted, and the steps taken."""
    environment = open_environment(EnvFlags(env=f"{ENVS}:Dial", max_episode_steps=5))
    with Engine(environment, EngineFlags(workers=1), seed=0, default_envs=2) as engine:
        policy = Policy.new(engine.spaces, [""], (), generator(0, "policy"))
        recipe = PPOSettings(rollout_steps=1).resolved(steps, 2, policy, skilled=True)
        learner = PPO(policy, recipe, steps, 0)
        checks, taken = Checks(engine, learner, steps, 0), []
        for index, setting in enumerate(settings):
            learner.candidate.network.layers[-1][1][:] = setting
            taken.append(checks.judge(steps * index // len(settings)))
        return float(policy.network.layers[-1][1][0]), taken


@given(
    st.lists(st.sampled_from([-0.5, -0.25, 0, 0.25, 0.5]), min_size=2, max_size=20), st.integers(500, 9000)
)
def test_a_clearly_worse_candidate_is_not_saved_and_checks_keep_within_their_share(settings, steps):
    saved, taken = checked_run(steps, settings)
    assert saved == max(setting for setting, cost in zip(settings, taken, strict=True) if cost)
    assert taken[0] and sum(taken) <= 0.12 * steps


def test_of_two_candidates_that_score_alike_the_later_is_saved():
    assert checked_run(9000, [0.5, 0.46875])[0] == 0.46875
    assert checked_run(9000, [0.5, 0.5, 0.46875, 0.40625])[0] == 0.46875  # Small losses do not add up.


def test_a_run_too_short_to_compare_two_candidates_saves_the_last():
    assert checked_run(200, [0.5, -0.25]) == (-0.25, [0, 0])


@pytest.mark.parametrize("envs", [1, 8])
def test_checks_are_billed_within_the_budget(envs, monkeypatch):
    monkeypatch.setenv("COUNT_STEPS", "steps")
    assert ppo(*DIAL, "--envs", envs, "--steps", 3001, "-o", "p")["cost"]["env_steps"] == 3001
    assert Path("steps").stat().st_size == 3001
    assert checkpoint("p").curve[1]["env_steps"] > 512  # A rollout, and the check of the start.


def test_workers_change_no_verdict():
    ppo(*DIAL, "--steps", "8k", "-o", "one")
    run("ppo", *DIAL, "--steps", "8k", "--workers", 2, "-o", "two")
    assert Path("one").read_bytes() == Path("two").read_bytes()


def test_an_unfinished_run_holds_its_best_score_and_resumes_within_the_budget(monkeypatch):
    monkeypatch.setenv("COUNT_STEPS", "steps")
    faults = ["--env-arg", "fault=SIGKILL", "--env-arg", "fault_at=900"]
    flags = [*DIAL, *faults, "--steps", "3k", "--workers", 1, "-o", "p"]
    assert attempt("ppo", *flags).returncode == -9
    saved = checkpoint("p.partial")
    assert saved.learner["checks.passed"][0] == 1 and saved.learner["checks.best"][0] > 0
    assert run("ppo", *flags, "--resume")["cost"]["env_steps"] == 3000
    assert Path("steps").stat().st_size == 900 + 3000 - saved.bill.total.env_steps
