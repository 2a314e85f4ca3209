"""Our own formats: round trips, damage, and the bill."""

import io
import json
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from outlearn import OutlearnError, load_policy
from outlearn.cost import Bill, Cost
from outlearn.data import columns
from outlearn.data.demos import Demos, bill_for_recording
from outlearn.data.episodes import Episodes, concatenate
from outlearn.data.formats.native import write_demos
from outlearn.data.reader import ReadFlags, read_demos
from outlearn.envs.environment import EnvFlags, EnvSpec, choose_spec
from outlearn.envs.spaces import Spaces
from outlearn.files.checkpoint import Checkpoint, policy_arrays, read_checkpoint, write_checkpoint
from outlearn.files.journal import Journal, read_journal
from outlearn.policy.policy import Policy
from outlearn.seeds import Purpose, episode_seed

LEAVES = st.sampled_from([
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[0, 1], [-2, 0]]),
    spaces.MultiBinary(3),
    spaces.MultiBinary((2, 2)),
    spaces.Box(np.float32([0, -np.inf]), np.float32([5, 2])),
    spaces.Box(-1, 1, (), np.float64),
    spaces.Box(-3, 3, (2, 1), np.int32),
])  # fmt: skip
NESTED = st.recursive(
    LEAVES,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from(["b", "a", "arm joints", "é"]), parts, min_size=1).map(spaces.Dict)
    ),
    max_leaves=4,
)
SPACES = st.builds(Spaces, NESTED, LEAVES)
PLAIN = Spaces(spaces.Box(-1, 1, (3,)), spaces.Box(-1, 1, (2,)))


def sampled(declared, lengths):
    declared.observation.seed(0)
    declared.action.seed(0)
    raw = [declared.observation.sample() for _ in range(sum(lengths))]
    actions = np.array([declared.action.sample() for _ in raw])
    rewards, terminated = np.arange(len(raw)) / 7, np.arange(len(lengths)) % 2 == 0
    episodes = Episodes.of(declared.stack(raw), actions, lengths, rewards=rewards, terminated=terminated)
    return raw, Demos(episodes, declared, EnvSpec("A-v0", {"x": 1}, 9), bill_for_recording(episodes), [{}])


def saved(writer, thing, name):
    buffer = io.BytesIO()
    writer(buffer, thing)
    Path(name).write_bytes(buffer.getvalue())
    return Path(name)


def checkpoint_for(declared):
    policy = Policy.new(declared, list(declared.leaves), (5,), np.random.default_rng(0))
    policy.network.parameters *= 30
    policy.features.observe(sampled(declared, [6])[1].episodes.observations)
    return Checkpoint(policy, "bc", None, Bill({"x": Cost(1, 2, 3)}), 4)


def same_columns(a, b):
    a, b = a.to_columns(), b.to_columns()
    return a.keys() == b.keys() and all(np.array_equal(a[key][:], b[key][:]) for key in a)


@given(SPACES)
def test_spaces_survive_strict_json(declared):
    assert Spaces.from_json(json.loads(json.dumps(declared.to_json(), allow_nan=False))) == declared


@given(SPACES, st.lists(st.integers(1, 4), min_size=1, max_size=3))
def test_demonstrations_round_trip(declared, lengths):
    raw, demos = sampled(declared, lengths)
    [back] = read_demos([saved(write_demos, demos, "demos.h5")], ReadFlags()).parts
    assert same_columns(back.episodes, demos.episodes)
    assert (back.spaces, back.env, back.bill) == (demos.spaces, demos.env, demos.bill)
    last = declared.unstack(back.episodes.observations, len(raw) - 1)
    assert np.array_equal(*(spaces.flatten(declared.observation, each) for each in (last, raw[-1])))


@given(SPACES)
def test_a_checkpoint_acts_as_its_policy_did_and_only_legally(declared):
    checkpoint = checkpoint_for(declared)
    loaded = load_policy(saved(write_checkpoint, checkpoint, "policy.safetensors"))
    for observation in sampled(declared, [5])[0]:
        assert np.array_equal(loaded(observation), checkpoint.policy(observation))
        assert declared.action.contains(loaded(observation))


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 7), st.booleans())
def test_a_damaged_checkpoint_is_refused_or_unchanged(where, bit, cut):
    checkpoint = checkpoint_for(PLAIN)
    path = saved(write_checkpoint, checkpoint, "policy.safetensors")
    data = bytearray(path.read_bytes())
    data[int(where * len(data))] ^= 1 << bit
    path.write_bytes(data[: int(where * len(data))] if cut else data)
    try:
        back = read_checkpoint(path)
    except OutlearnError as error:
        assert "policy.safetensors" in str(error)
    else:
        np.testing.assert_equal(policy_arrays(back.policy), policy_arrays(checkpoint.policy))
        assert back.bill == checkpoint.bill


@pytest.mark.parametrize("edit", ["value", "cost", "version"])
def test_an_edited_demonstration_file_is_refused(edit):
    path = saved(write_demos, sampled(PLAIN, [4])[1], "demos.h5")
    with h5py.File(path, "r+") as file:
        if edit == "value":
            file["rewards"][1] += 1
        else:
            old, new = {
                "cost": ('"demo_steps": 4', '"demo_steps": 1'),
                "version": ('"version": 1', '"version": 9'),
            }[edit]
            file.attrs["outlearn"] = file.attrs["outlearn"].replace(old, new)
    with pytest.raises(OutlearnError, match="version 9" if edit == "version" else "checksum"):
        read_demos([path], ReadFlags())


@given(st.floats(0, 1))
def test_a_journal_cut_anywhere_keeps_its_whole_records_and_goes_on(where):
    path = Path("out.partial")
    with Journal(path, {"job": 1}, resume=False) as journal:
        records = [journal.append({"n": n}, {"x": np.arange(n)}) for n in range(4)]
    size = int(where * path.stat().st_size)
    path.write_bytes(path.read_bytes()[:size])
    whole = [record.note for record in records if record.offset + record.size <= size]
    with Journal(path, {"job": 1}, resume=True) as journal:
        journal.append({"n": 9}, {"x": np.arange(9)})
    header, *back = read_journal(path)
    assert [header.note, *(record.note for record in back)] == [{"job": 1}, *whole, {"n": 9}]
    assert all(record.arrays()["x"].tolist() == list(range(record.note["n"])) for record in back)


def test_damage_inside_a_journal_is_an_error_not_a_shorter_journal():
    path = Path("out.partial")
    with Journal(path, {}, resume=False) as journal:
        first, _ = (journal.append({"n": n}, {"x": np.ones(9)}) for n in range(2))
    data = bytearray(path.read_bytes())
    data[first.offset + first.size - 1] ^= 1
    path.write_bytes(data)
    with pytest.raises(OutlearnError, match="damaged"):
        read_journal(path)


def test_large_image_columns_move_to_disk_and_read_back_exactly(monkeypatch):
    monkeypatch.setattr(columns, "_SPILL_BYTES", 10_000)
    monkeypatch.setattr(columns, "BLOCK_BYTES", 5000)
    _, demos = sampled(Spaces(spaces.Box(0, 255, (32, 32, 2), np.uint8), spaces.Discrete(2)), [3, 4, 2])
    joined = concatenate([demos.episodes] * 2)
    assert isinstance(joined.observations[""], columns.DiskColumn)
    [back] = read_demos([saved(write_demos, replace(demos, episodes=joined), "demos.h5")], ReadFlags()).parts
    assert same_columns(back.episodes.select(np.array([3, 4, 5])), demos.episodes)


def test_a_source_is_billed_once():
    demos, run = Bill({"demos": Cost(5, 5, 0)}), Bill({"run": Cost(0, 2, 9)})
    assert (demos | run | demos).total == Cost(5, 7, 9)


@given(st.integers(0, 10**6), st.integers(1, 5000))
def test_seeds_and_purposes_share_no_episodes(seed, gap):
    runs = [(purpose, each) for purpose in Purpose for each in (seed, seed + gap)]
    spans = sorted((episode_seed(*run, 0), episode_seed(*run, 20_000)) for run in runs)
    assert all(0 <= first < 2**31 for first, _ in spans)
    assert all(later[0] > earlier[1] for earlier, later in zip(spans, spans[1:]))  # noqa: B905, RUF007


def test_naming_the_same_environment_keeps_its_settings_and_another_drops_them():
    stored = EnvSpec("A-v0", {"wind": True, "gravity": -9}, 50)
    assert choose_spec(EnvFlags(), stored) == choose_spec(EnvFlags("A-v0"), stored) == stored
    assert choose_spec(EnvFlags(env_args=("wind=false",)), stored).args == {"wind": False, "gravity": -9}
    assert choose_spec(EnvFlags("B-v0"), stored) == EnvSpec("B-v0")
    with pytest.raises(OutlearnError, match="disagree on --env-arg gravity"):
        choose_spec(EnvFlags(), stored, EnvSpec("A-v0", {"gravity": -5}))
