"""outlearn-data: info, check, convert, merge and filter."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from commands import ENVS, attempt, refusal, run
from data_calls import collect, collect_sides, content, data, read, refused, steps, write_hdf5
from hypothesis import given
from hypothesis import strategies as st

from outlearn.data.episodes import Episodes
from outlearn.data.formats.native import describe_demos, write_demos
from outlearn.data.formats.recording import record_episode
from outlearn.files.journal import Journal
from outlearn.tools.data.selection import Selection, select

TEAM = "mpe2.simple_spread_v4:parallel_env"


def rewrite(path, change):
    demos = read(path)
    with Path(path).open("w+b") as file:
        write_demos(file, replace(demos, episodes=replace(demos.episodes, **change(demos.episodes))))


def test_the_command_prints_one_result_or_one_line_and_needs_no_torch():
    collected = collect("a.h5")
    assert run("data", "check", "a.h5").items() >= {**collected, "ok": True, "replayed": 3}.items()
    imports = attempt("data", "info", "a.h5", environ={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "h5py" in imports and " torch" not in imports
    assert "missing.h5" in refusal("data", "info", "missing.h5")
    assert "--min-return" in refusal("data", "filter", "a.h5", "-o", "b.h5", status=2)


@pytest.mark.parametrize("kinds", [("dict", "box"), ("tuple", "multidiscrete"), ("grey", "offset")])
def test_a_true_recording_replays(kinds):
    collect_sides("a.h5", *kinds, "--noise", 0.3)
    assert data("check", "a.h5", "--import", ENVS)["replayed"] == 2


def test_check_notices_rows_recorded_one_step_late():
    def late(episodes):
        after = np.roll(episodes.observations[""], -1, axis=0)
        after[episodes.ends - 1] = episodes.final_observations[""]
        return {"observations": {"": after}}

    collect("a.h5")
    rewrite("a.h5", late)
    message = refused("check", "a.h5")
    assert "a.h5: episode 0, row 0" in message and "the state after its action" in message


def test_check_notices_late_rewards_and_one_wrong_action():
    collect("a.h5", env="Pendulum-v1", episodes=2)
    Path("b.h5").write_bytes(Path("a.h5").read_bytes())
    rewrite("a.h5", lambda episodes: {"rewards": np.roll(episodes.rewards, 1)})
    assert "that of the step before" in refused("check", "a.h5")
    rewrite(
        "b.h5", lambda episodes: {"actions": np.where(np.arange(400)[:, None] == 350, 0, episodes.actions)}
    )
    assert "episode 1, row 350" in refused("check", "b.h5")


def test_check_notices_wrong_settings():
    collect("a.h5", "--env-arg", "g=9.8", env="Pendulum-v1", episodes=1)
    assert data("check", "a.h5")["replayed"] == 1
    assert "--env-arg" in refused("check", "a.h5", "--env-arg", "g=10")
    assert "after 50 steps, not 200" in refused("check", "a.h5", "--max-episode-steps", 50)


def test_check_says_plainly_when_it_could_not_replay():
    def note(*arguments):
        result = data("check", *arguments)
        assert result["replayed"] == 0 and result["note"].startswith("could not replay")
        return result["note"]

    write_hdf5("bare.h5", steps())
    assert "--env" in note("bare.h5")
    assert "seed" in note("bare.h5", "--env", "CartPole-v1")
    collect_sides("own.h5", "box", "discrete")
    assert "--import" in note("own.h5")
    Path("unseeded_world.py").write_text(
        "import gymnasium as gym, numpy as np\n"
        "def make():\n"
        "    noisy = lambda seen: seen + np.random.default_rng().random()\n"
        "    return gym.wrappers.TransformObservation(gym.make('CartPole-v1'), noisy, None)\n"
    )
    collect("random.h5", env="unseeded_world.py:make")
    assert "differently each time" in note("random.h5", "--import", "unseeded_world.py")


def test_convert_copies_exactly_and_reseals_an_edit():
    collect("a.h5", "--noise", 0.3)
    data("convert", "a.h5", "-o", "b.h5")
    assert Path("a.h5").read_bytes() == Path("b.h5").read_bytes()
    with h5py.File("a.h5", "a") as file:
        file["rewards"][0] = 9
    assert "checksum" in refused("info", "a.h5") and "checksum" in refused("merge", "a.h5", "-o", "c.h5")
    data("convert", "a.h5", "-o", "c.h5")
    assert (read("c.h5").episodes.rewards[0], read("c.h5").bill) == (9, read("b.h5").bill)


def test_convert_salvages_unfinished_work_and_leaves_it_in_place():
    collect("a.h5")
    demos = read("a.h5")
    with Journal(Path("b.h5.partial"), describe_demos(demos.spaces, demos.env, []), resume=False) as journal:
        for index in range(3):
            record_episode(journal, index, demos.episodes.select(np.array([index])))
    data("convert", "b.h5.partial", "-o", "b.h5")
    assert content(read("b.h5")) == content(demos) and Path("b.h5.partial").exists()
    assert "destroy" in refused("convert", "b.h5.partial", "-o", "b.h5")


def test_no_input_is_overwritten():
    collect("a.h5")
    data("export", "a.h5", "-o", "set-v0")
    assert "destroy" in refused("convert", "a.h5", "-o", "a.h5")
    assert "destroy" in refused("convert", "set-v0", "-o", "set-v0/data/main_data.hdf5")
    assert "destroy" in refused("export", "set-v0", "-o", "set-v0")
    Path("mine/data").mkdir(parents=True)
    assert "no earlier export" in refused("export", "a.h5", "-o", "mine")


def test_merge_bills_each_source_once_and_filter_never_lowers_the_bill():
    first, second = collect("a.h5"), collect("b.h5", "--seed", 1)
    np.savez("c.npz", **steps(), rewards=np.zeros(10))
    total = first["steps"] + second["steps"] + 10
    merged = data("merge", "a.h5", "b.h5", "c.npz", "-o", "all.h5")
    assert (merged["episodes"], merged["steps"], merged["cost"]["demo_steps"]) == (7, total, total)
    best = data("filter", "all.h5", "--top", 1, "-o", "best.h5")
    assert (best["return_mean"], best["cost"]) == (data("info", "all.h5")["return_max"], merged["cost"])
    assert data("merge", "best.h5", "a.h5", "c.npz", "-o", "again.h5")["cost"] == merged["cost"]


def test_merge_refuses_other_environments():
    collect("a.h5")
    collect("b.h5", env="Pendulum-v1", episodes=1)
    assert "disagree on --env" in refused("merge", "a.h5", "b.h5", "-o", "c.h5")


def _with_returns(returns):
    count = len(returns)
    return Episodes.of(
        {"": np.zeros((count, 1))}, np.arange(count), [1] * count, rewards=np.array(returns, float)
    )


@pytest.mark.parametrize(
    ("rules", "kept"),
    [
        ({"min_return": 5}, [0, 2, 4]),
        ({"max_return": -1}, [1]),
        ({"best": 0.4}, [0, 2]),
        ({"best": 0.01}, [2]),
        ({"top": 9}, [0, 1, 2, 3, 4]),
        ({"episodes": 2, "min_return": 0}, [0, 2]),
    ],
)
def test_filter_rules(rules, kept):
    assert select(_with_returns([5, -3, 9, 0, 5]), Selection(**rules)).actions.tolist() == kept


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=12), st.integers(1, 12))
def test_the_best_are_kept_in_their_order(returns, count):
    kept = select(_with_returns(returns), Selection(top=count))
    assert sorted(kept.returns) == sorted(returns)[-count:] and (np.diff(kept.actions) > 0).all()


def test_filter_refuses_to_keep_nothing_or_to_rank_without_rewards():
    collect("a.h5")
    assert data("filter", "a.h5", "--min-return", -5, "-o", "b.h5")["episodes"] == 3
    assert "no episode is left" in refused("filter", "a.h5", "--min-return", 999, "-o", "c.h5")
    bare = (write_hdf5("bare.h5", steps()), "--action-kind", "discrete")
    assert "without rewards" in refused("filter", *bare, "--best", 0.5, "-o", "c.h5")
    assert not Path("c.h5").exists()


def test_a_team_is_filtered_replayed_and_exported_in_whole_joint_episodes():
    pytest.importorskip("mpe2")
    collect("a.h5", env=TEAM)
    assert data("filter", "a.h5", "--top", 2, "-o", "b.h5")["episodes"] == 2
    assert read("b.h5").episodes.joints.tolist() == [0, 0, 0, 1, 1, 1]
    assert data("check", "b.h5", "--env", TEAM)["replayed"] == 2
    data("export", "b.h5", "-o", "team-v0")
    data("convert", "team-v0", "-o", "c.h5")
    assert Path("c.h5").read_bytes() == Path("b.h5").read_bytes()
