"""outlearn-guide as a user runs it."""

import signal
from pathlib import Path

import numpy as np
import pytest
from commands import ENVS, HERE, attempt, refusal, run

from outlearn.files.checkpoint import read_checkpoint

OWN = HERE / "guide_envs.py"
SLIDE, LOAN = (["--env", f"{OWN}:{name}"] for name in ("Slide", "Loan"))
COUNTER = ["--env", f"{ENVS}:Counter"]
TOKEN = ["--imagined", 200, "--model-updates", 10]
BRIEF = ["--imagined", "20k", "--model-updates", 500]


def mean_return(path, *env):
    return run("eval", path, *env, "--episodes", 20, "--workers", 1)["return_mean"]


def weights(path):
    return read_checkpoint(Path(path)).policy.network.parameters


def clone(env, expert):
    run("collect", *env, "--expert", f"{OWN}:{expert}", "--episodes", 10, "--workers", 1, "-o", "d.h5")
    run("bc", "d.h5", *env, "--updates", 150, "-o", "clone")


@pytest.mark.parametrize(("steps", "envs"), [(0, 1), (1, 1), (103, 1), (103, 3)])
def test_every_real_step_is_billed_and_no_imagined_one(steps, envs):
    Path("steps").touch()
    job = [*COUNTER, *TOKEN, "--steps", steps, "--envs", envs, "--workers", 1, "-o", "p"]
    result = run("guide", *job, environ={"COUNT_STEPS": "steps"})
    assert result["cost"] == {"demo_steps": 0, "expert_labels": 0, "env_steps": steps}
    assert Path("steps").stat().st_size == steps


def test_it_learns_continuous_actions_from_scratch_and_its_model_is_right():
    budget = ["--steps", 800, "--rounds", 8, "--imagined", "60k", "--model-updates", 2000]
    result = run("guide", *SLIDE, "--env-arg", "continuous=True", *budget, "-o", "p")
    assert mean_return("p", *SLIDE) > -2.3  # Standing still earns -10, and the best play about -1.5.
    start, first, *rounds = read_checkpoint(Path("p")).curve
    assert (start["env_steps"], "imagined_return" in first, len(rounds)) == (0, False, result["rounds"] - 1)
    assert all({"state_error", "reward_error", "imagined_return", "kl"} <= point.keys() for point in rounds)
    assert rounds[-1]["imagined_return"] == pytest.approx(rounds[-1]["train_return"], abs=0.5)


def test_it_beats_its_teacher_within_the_kl_bound_and_ppo_carries_on():
    clone(SLIDE, "dawdler")
    result = run("guide", "d.h5", *SLIDE, "--init", "clone", *BRIEF, "--kl", 0.5, "--steps", 200, "-o", "p")
    assert result["cost"] == {"demo_steps": 100, "expert_labels": 100, "env_steps": 200}
    assert mean_return("p", *SLIDE) > mean_return("clone", *SLIDE) + 1.5
    assert 0 < max(point.get("kl", 0) for point in read_checkpoint(Path("p")).curve) <= 0.5
    later = run("ppo", *SLIDE, "--init", "p", "--steps", 50, "--workers", 1, "-o", "q")
    assert later["cost"]["env_steps"] == 250


def test_where_the_model_is_wrong_the_policy_is_no_worse():
    """The debt is hidden from the model, so it promises a gain from borrowing, which reality denies."""
    clone(LOAN, "thrifty")
    run("collect", *LOAN, "--expert", "random", "--episodes", 20, "--workers", 1, "-o", "random.h5")
    flags = ["--caution", 0, "--kl", 5, "--rounds", 4, "--steps", 120]
    result = run("guide", "random.h5", *LOAN, "--init", "clone", *BRIEF, *flags, "-o", "p")
    failures = [point for point in read_checkpoint(Path("p")).curve if point.get("fell_back")]
    assert result["fallbacks"] == len(failures) > 0
    assert failures[0]["train_return"] < min(0, failures[0]["imagined_return"])
    assert mean_return("p", *LOAN) == 0


def test_demonstrations_need_no_rewards():
    observations = np.random.default_rng(0).uniform(-1, 1, (40, 1)).astype(np.float32)
    np.savez("d.npz", observations=observations, actions=-np.sign(observations[:, 0]).astype(int))
    result = run("guide", "d.npz", *SLIDE, *BRIEF, "--steps", 160, "-o", "p")
    assert result["cost"] == {"demo_steps": 40, "expert_labels": 40, "env_steps": 160}
    last = read_checkpoint(Path("p")).curve[-1]  # The missing rewards were not taken for zeros.
    assert last["reward_error"] < 0.05 and mean_return("p", *SLIDE) > -3


@pytest.mark.parametrize(("observations", "actions"), [("dict", "multidiscrete"), ("discrete", "box")])
def test_it_learns_in_other_spaces(observations, actions):
    env = ["--env", f"{ENVS}:Sides"]
    arguments = ["--env-arg", f"observations={observations}", "--env-arg", f"actions={actions}"]
    run("guide", *env, *arguments, *BRIEF, "--horizon", 2, "--steps", 600, "-o", "p")
    assert mean_return("p", *env) > 9  # Of 10. A policy that ignores what it sees earns about 5.
    last = read_checkpoint(Path("p")).curve[-1]  # The model's episodes end when the real ones do.
    assert last["imagined_return"] == pytest.approx(last["train_return"], rel=0.3)


def test_a_time_limit_that_is_reported_as_termination_gives_the_same_policy():
    for name, terminates in [("a", True), ("b", False)]:
        arguments = ["--env-arg", f"terminates={terminates}", "--env-arg", "continuous=True"]
        run("guide", *SLIDE, *arguments, *TOKEN, "--steps", 795, "-o", name)
    assert np.array_equal(weights("a"), weights("b"))


def test_the_seed_alone_decides_the_bytes_and_evaluation_influences_nothing():
    job = [*SLIDE, *TOKEN, "--steps", 80]
    for name, flags in {"a": [], "b": [], "c": ["--seed", 1], "d": ["--eval-every", 40]}.items():
        assert run("guide", *job, *flags, "-o", name)["cost"]["env_steps"] == 80
    assert Path("a").read_bytes() == Path("b").read_bytes()
    assert np.array_equal(weights("a"), weights("d")) and not np.array_equal(weights("a"), weights("c"))
    assert [p["position"] for p in read_checkpoint(Path("d")).curve if "eval_return" in p] == [0, 40, 80]


def test_a_robot_is_built_once():
    job = ["--env", f"{ENVS}:OnlyOne", "--envs", 1, *TOKEN, "--eval-every", 20, "--steps", 40, "-o", "p"]
    assert run("guide", *job)["cost"]["env_steps"] == 40


def test_a_killed_run_resumes_to_the_same_bytes_and_repeats_only_what_was_not_saved():
    fault = ["--env-arg", "fault=SIGKILL", "--env-arg", "fault_at=68", "--env-arg", "delay=0.03"]
    job = [*COUNTER, *fault, *TOKEN, "--steps", 80, "--resume"]
    counted = {"COUNT_STEPS": "steps"}
    assert attempt("guide", *job, "-o", "p", environ=counted).returncode == -signal.SIGKILL
    saved = read_checkpoint(Path("p.partial")).bill.total.env_steps
    assert not Path("p").exists() and saved in (20, 40, 60)  # Saves come after rounds, as time allows.
    assert "kl" in refusal("guide", *job, "--kl", 0.01, "-o", "p")
    assert run("guide", *job, "-o", "p", environ=counted)["cost"]["env_steps"] == 80
    assert Path("steps").stat().st_size == 68 + 80 - saved
    run("guide", *job, "-o", "unbroken")
    assert Path("p").read_bytes() == Path("unbroken").read_bytes()


def test_images_are_refused_by_name():
    line = refusal(
        "guide", "--env", f"{ENVS}:Sides", "--env-arg", "observations=grey", "--steps", 9, "-o", "p"
    )
    assert "images of shape (64, 64, 1)" in line and "outlearn-dapg" in line


def test_teams_are_refused_by_name():
    pytest.importorskip("mpe2")
    line = refusal("guide", "--env", "mpe2.simple_spread_v4:parallel_env", "--steps", 9, "-o", "p")
    assert "team" in line and "agent_0" in line
