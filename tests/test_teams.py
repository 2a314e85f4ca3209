import h5py
import pytest
from commands import HERE, refusal, run
from data_calls import bc, read
from trainer_calls import dapg, evaluation, ppo, record

TEAM = HERE / "team_envs.py"
RELAY = ["--env", f"{TEAM}:Relay"]
SPREAD = ["--env", "mpe2.simple_spread_v4:parallel_env"]
PILOT = f"{HERE.parent}/examples/spread_pilot.py:act"


def test_agents_that_leave_at_different_times_are_recorded_billed_and_scored():
    result = record(*RELAY, "--expert", f"{TEAM}:name_the_side", "--episodes", 5, "-o", "d.h5")
    assert (result["episodes"], result["steps"], result["return_mean"]) == (5, 30, 4)
    assert result["cost"] == {"demo_steps": 30, "expert_labels": 60, "env_steps": 0}
    episodes = read("d.h5").episodes
    assert episodes.agents.tolist() == [0, 1, 2] * 5 and episodes.lengths.tolist() == [2, 4, 6] * 5
    assert episodes.joints.tolist() == sorted(list(range(5)) * 3)
    bc("d.h5", "--updates", 200, "-o", "clone")
    assert dapg("d.h5", *RELAY, "--init", "clone", "--steps", 100, "-o", "p")["cost"]["env_steps"] == 100
    scored = evaluation("p", *RELAY)
    assert scored["return_mean"] == 4 and scored["agent_returns"] == {"first": 2, "second": 4, "third": 6}


def test_steps_are_joint_steps_and_a_lone_agents_file_keeps_its_form():
    result = record(*RELAY, "--expert", "random", "--steps", 9, "-o", "team.h5")
    assert result["cost"] == {"demo_steps": 9, "expert_labels": 12 + 8, "env_steps": 0}
    record("--env", "CartPole-v1", "--expert", "random", "--steps", 9, "-o", "lone.h5")
    with h5py.File("team.h5") as team, h5py.File("lone.h5") as lone:
        assert {"agent", "joint_episode"} <= set(team["episodes"]) - set(lone["episodes"])


def test_a_team_learns_from_rewards_alone():
    assert ppo(*RELAY, "--steps", "3k", "-o", "p")["cost"]["env_steps"] == 3000
    assert evaluation("p", *RELAY)["return_mean"] == 4


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["ppo", *RELAY, "--env-arg", "odd_one=True", "--steps", 9], "third"),
        (["ppo", "--env", "mpe2.simple_adversary_v3:parallel_env", "--steps", 9], "adversary_0"),
        (["ppo", "--env", "mpe2.simple_spread_v4:env", "--steps", 9], "parallel"),
        (["expert", *SPREAD], "team"),
    ],
)
def test_what_does_not_apply_is_refused_by_name(command, words):
    assert words in refusal(*command, "-o", "out")


def test_the_pipeline_runs_on_simple_spread():
    result = run("collect", *SPREAD, "--expert", PILOT, "--episodes", 100, "-o", "d.h5")
    assert result["return_mean"] > -9
    cost = dapg("d.h5", *SPREAD, "--steps", 500, "-o", "p")["cost"]
    assert cost == {"demo_steps": 2500, "expert_labels": 7500, "env_steps": 500}
    scored = evaluation("p", *SPREAD, episodes=30)
    assert scored["return_mean"] > evaluation("random", *SPREAD, episodes=30)["return_mean"] + 5
    assert list(scored["agent_returns"]) == ["agent_0", "agent_1", "agent_2"]
