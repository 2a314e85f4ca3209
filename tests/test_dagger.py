"""outlearn-dagger, end to end: budgets, experts, files, kills and learning."""

import signal
from pathlib import Path

import h5py
import numpy as np
import pytest
from commands import ENVS, EXPERTS, HERE, attempt, outside, refusal, run

from outlearn import load_policy
from outlearn.data.reader import ReadFlags, read_demos
from outlearn.files.checkpoint import read_checkpoint

COUNTER = ["--env", f"{ENVS}:Counter"]
ONE = ["--expert", f"{EXPERTS}:one"]
BRIEF = ["--updates", 2, "--rounds", 4, "--workers", 1]
COUNTED = {"COUNT_LABELS": "labels", "COUNT_STEPS": "steps", "COUNT_INSTANCES": "instances"}
CARTPOLE = ["--env", "CartPole-v1", "--expert", f"{EXPERTS}:cartpole"]

FAILING = """
import os, signal
from toy_envs import tally

def act(observation):
    if tally("COUNT_LABELS") == int(os.environ["FAIL_AT"]):
        os.kill(os.getpid(), signal.SIGKILL)
    with open("asked", "a") as file:
        print(observation.tobytes().hex(), file=file)
    return int(observation[2] > 0)
"""


def count(name):
    return Path(name).stat().st_size


def true_cost():
    return {"demo_steps": 0, "expert_labels": count("labels"), "env_steps": count("steps")}


def saved(name="d.h5"):
    [part] = read_demos([Path(name)], ReadFlags()).parts
    return part


def weights(name):
    return read_checkpoint(Path(name)).policy.network.parameters.tolist()


@pytest.mark.parametrize(
    ("flags", "labels", "steps"),
    [
        (["--labels", 1], 1, 1),
        (["--labels", 37, "--workers", 2], 37, 25 * 37),
        (["--labels", 37, "--steps", 90, "--beta-decay", 0.5, "--choose", "random"], 37, 90),
        (["--labels", 100, "--steps", 11], 11, 11),
    ],
)
def test_the_bill_is_the_true_count_and_within_both_budgets(flags, labels, steps):
    result = run("dagger", *COUNTER, *ONE, *BRIEF, *flags, "-o", "p", environ=COUNTED)
    assert result["cost"] == true_cost()
    assert count("labels") == labels and count("steps") <= steps
    assert sorted(path.name for path in Path().iterdir()) == ["instances", "labels", "p", "steps"]


def test_the_papers_form_labels_every_state_and_keeps_the_best_round():
    flags = ["--choose", "all", "--beta-decay", 0.5, "--keep-best", 3, "--max-episode-steps", 60]
    result = run("dagger", *CARTPOLE, *BRIEF, *flags, "--labels", 800, "--save-demos", "d.h5", "-o", "p")
    curve, episodes = read_checkpoint(Path("p")).curve, saved().episodes
    assert [point["beta"] for point in curve] == [1, 0.5, 0.25, 0.125]
    assert episodes.labelled.all() and episodes.steps == 800
    returns = [point["validation_return"] for point in curve]
    assert result["steps"] == 800 + round(3 * sum(returns))  # CartPole's return is its length.
    assert returns[result["kept_round"] - 1] == max(returns)


def test_the_best_round_is_kept_when_later_ones_are_worse():
    Path("fickle.py").write_text(
        "calls = []\ndef act(o):\n    calls.append(o)\n    return int(len(calls) <= 10)"
    )
    flags = ["--labels", 40, "--rounds", 4, "--recency", 0, "--keep-best", 1, "--max-episode-steps", 5]
    assert run("dagger", *COUNTER, "--expert", "fickle.py:act", *flags, "-o", "p")["kept_round"] == 1
    assert [point["validation_return"] for point in read_checkpoint(Path("p")).curve] == [5, 0, 0, 0]
    assert load_policy("p")(np.zeros(1)) == 1


def test_a_robot_is_built_once_and_its_curve_is_not_billed():
    flags = ["--env", f"{ENVS}:OnlyOne", "--envs", 1, "--eval-every", 10, "--eval-episodes", 2]
    result = run("dagger", *flags, *ONE, *BRIEF, "--labels", 20, "-o", "p", environ=COUNTED)
    evaluations = sum("eval_return" in point for point in read_checkpoint(Path("p")).curve)
    assert count("instances") == 1 and evaluations == 3
    assert result["cost"]["env_steps"] == count("steps") - evaluations * 2 * 5


def test_an_expert_with_memory_sees_whole_episodes_in_order():
    flags = ["--expert", f"{EXPERTS}:Alternator", "--envs", 3, "--labels", 47, "--save-demos", "d.h5"]
    assert run("dagger", *COUNTER, *BRIEF, *flags, "-o", "p", environ=COUNTED)["cost"] == true_cost()
    episodes = saved().episodes
    positions = episodes.observations[""][:, 0]
    assert count("labels") == episodes.labelled.sum() == 47
    assert (episodes.labels == (positions + 1) % 2).all()
    assert positions.tolist() == [step for length in episodes.lengths for step in range(length)]


@pytest.mark.parametrize(
    ("observations", "actions", "flags"),
    [
        ("offset", "box", []),
        ("tuple", "offset", []),
        ("dict", "multidiscrete", ["--observe", "hint"]),
        ("grey", "discrete", ["--batch-size", 16, "--updates", 25]),
    ],
)
def test_every_kind_of_space_is_learnt(observations, actions, flags):
    env = ["--env", f"{ENVS}:Sides", "--env-arg", f"observations={observations}"]
    env += ["--env-arg", f"actions={actions}", "--workers", 1]
    job = ["--expert", f"{EXPERTS}:sides", "--labels", 60, "--steps", 150, "--rounds", 3, *flags, "-o", "p"]
    run("dagger", *env, *job, "--eval-every", 60, environ={"SIDES": f"{observations},{actions}"})
    checkpoint = read_checkpoint(Path("p"))
    assert checkpoint.curve[-1]["eval_return"] > 9
    assert observations != "dict" or checkpoint.policy.observed == ["hint"]


def test_only_the_seed_decides_the_result():
    job = [*CARTPOLE, *BRIEF, "--labels", 40]
    run("dagger", *job, "-o", "a")
    run("dagger", *job, "--workers", 2, "--save-demos", "d.h5", "-o", "b/a")
    run("dagger", *job, "--eval-every", 10, "--eval-episodes", 2, "-o", "watched")
    run("dagger", *job, "--seed", 1, "-o", "other")
    assert Path("a").read_bytes() == Path("b/a").read_bytes()
    assert weights("a") == weights("watched") != weights("other")


def test_the_aggregate_is_a_demonstration_file_whose_sources_count_once():
    run("collect", *CARTPOLE, "--steps", 30, "--workers", 1, "-o", "first.h5")
    result = run(
        "dagger", "first.h5", *CARTPOLE[2:], *BRIEF, "--labels", 20, "--save-demos", "d.h5", "-o", "p"
    )
    cost = {"demo_steps": 30, "expert_labels": 50, "env_steps": 500}
    assert result["cost"] == cost
    curve = read_checkpoint(Path("p")).curve
    assert [(point["expert_labels"], point["beta"]) for point in curve] == [
        (35, 0),
        (40, 0),
        (45, 0),
        (50, 0),
    ]
    assert all(point["imitation_loss"] > 0 for point in curve)
    with h5py.File("d.h5") as file:
        labelled = file["labelled"][:]
        assert len(labelled) == 530 and labelled.sum() == 50
        right = file["observations"][:] @ [0.1, 0.3, 3.0, 1.0] > 0
        assert (file["labels"][:] == right)[labelled].all()
    run("data", "check", "d.h5")  # It replays each episode from its seed.
    again = run("bc", "d.h5", "--init", "p", "--updates", 1, "-o", "q")
    assert (again["cost"], again["labels"]) == (cost, 50)

    # A checkpoint as the expert passes on none of its cost, and at rate 0 --init stays as it is.
    more = run("dagger", "--init", "q", "--expert", "p", *BRIEF, "--labels", 4, "--lr", 0, "-o", "r")
    assert more["cost"] == {"demo_steps": 30, "expert_labels": 54, "env_steps": 600}
    states = np.random.default_rng(0).normal(size=(50, 4))
    assert weights("r") == weights("q")
    assert list(map(load_policy("r"), states)) == list(map(load_policy("q"), states))


@pytest.mark.parametrize("fail_at", [6, 27], ids=["while the expert drives", "while it labels"])
def test_after_a_kill_no_answer_is_lost_or_asked_for_again(fail_at):
    Path("failing.py").write_text(FAILING)
    environ = {**COUNTED, "FAIL_AT": str(fail_at), "PYTHONPATH": str(HERE)}
    job = ["--env", "CartPole-v1", "--expert", "failing.py:act", *BRIEF, "--labels", 40, "-o", "p"]
    job += ["--save-demos", "d.h5"]
    assert attempt("dagger", *job, environ=environ).returncode == -signal.SIGKILL
    assert not Path("p").exists() and not Path("d.h5").exists()
    assert "--resume" in refusal("dagger", *job, environ=environ)
    assert "seed" in refusal("dagger", *job, "--resume", "--seed", 1, environ=environ)

    result = run("dagger", *job, "--resume", environ=environ)
    assert result["cost"]["expert_labels"] == count("labels") == 40 and result["rounds"] == 4
    answered, episodes = Path("asked").read_text().split(), saved().episodes
    assert len(answered) == len(set(answered)) == 39  # The call that was killed is billed, too.
    assert sorted(answered) == sorted(
        row.tobytes().hex() for row in episodes.observations[""][episodes.labelled]
    )


@pytest.mark.parametrize("fault", ["SIGKILL", "SIGINT", "raise"])
def test_an_interrupted_rollout_is_billed_exactly_and_the_schedule_goes_on(fault):
    job = [*COUNTER, "--env-arg", f"fault={fault}", "--env-arg", "fault_at=33", *ONE, *BRIEF, "--labels", 40]
    job += ["--beta-decay", 0.5, "--resume", "-o", "p"]
    assert attempt("dagger", *job, environ=COUNTED).returncode != 0
    assert run("dagger", *job, environ=COUNTED)["cost"] == true_cost() and count("labels") == 40
    assert [point["beta"] for point in read_checkpoint(Path("p")).curve] == [1, 0.5, 0.25, 0.125]


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--save-demos", "p"], 2, "choose another name"),
        (["--keep-best", 5, "--steps", 100], 2, "raise --steps"),
        (["--expert", f"{EXPERTS}:illegal"], 1, "returned 7"),
    ],
)
def test_refusals_leave_nothing_behind(flags, status, words):
    assert words in refusal("dagger", *COUNTER, *ONE, "--labels", 9, *flags, "-o", "p", status=status)
    assert not list(Path().iterdir())


def test_a_team_is_billed_in_joint_steps_and_each_agents_labels():
    pytest.importorskip("mpe2")
    team = ["--env", "mpe2.simple_spread_v4:parallel_env", "--workers", 1]
    job = ["--expert", f"{HERE.parent}/examples/spread_pilot.py:act", "--labels", 1501, "--steps", 2000]
    result = run("dagger", *team, *job, "--rounds", 5, "--save-demos", "d.h5", "-o", "p")
    episodes = saved().episodes
    assert result["cost"] == {"demo_steps": 0, "expert_labels": 1501, "env_steps": episodes.steps}
    assert episodes.labelled.sum() == 1501 and len(episodes.actions) == 3 * episodes.steps <= 6000
    assert episodes.agents.tolist() == [0, 1, 2] * (len(episodes) // 3) and episodes.lengths.max() == 25
    assert run("eval", "p", *team, "--episodes", 20)["return_mean"] > -19  # Random play scores -27.


def test_200_labels_learn_to_land_from_the_zoo_teacher():
    teacher = outside("agents/ppo/LunarLander-v2_1/LunarLander-v2.zip")
    run("dagger", "--env", "LunarLander-v3", "--expert", teacher, "--labels", 200, "--workers", 1, "-o", "p")
    assert run("eval", "p", "--episodes", 20, "--workers", 1)["return_mean"] > 200


def test_it_learns_the_recovery_that_the_expert_never_shows():
    ridge = HERE.parent / "benchmarks/dagger_envs.py"
    job = [
        "--env",
        f"{ridge}:Ridge",
        "--expert",
        f"{ridge}:walker",
        "--max-episode-steps",
        50,
        "--labels",
        60,
    ]
    for rounds in (1, 3):  # A single round is plain cloning.
        run("dagger", *job, "--rounds", rounds, "--workers", 1, "-o", rounds)
    slipped = np.float32([0.2, -0.5, 0.1, 1])
    assert load_policy("3")(slipped) == 2 != load_policy("1")(slipped)
