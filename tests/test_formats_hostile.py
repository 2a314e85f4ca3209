"""Malformed, damaged and hostile files: refused quickly, and never read as something else."""

import io
import json
import zipfile
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pytest
from data_calls import collect, content, data, read, refused, steps, write_hdf5
from hypothesis import given
from hypothesis import strategies as st

from outlearn.errors import OutlearnError

TWO_EPISODES = {"terminals": np.arange(10) == 4, "rewards": np.ones(10)}


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("observations", np.nan, "not a finite number"),
        ("rewards", np.inf, "not a finite number"),
        ("actions", 2, "outside Discrete(2)"),
        ("actions", 0.5, "outside Discrete(2)"),
    ],
)
def test_a_bad_value_is_refused_with_its_episode_and_row(name, value, words):
    arrays = {key: array.astype(float) for key, array in (steps() | TWO_EPISODES).items()}
    arrays[name][7] = value
    message = refused("check", write_hdf5("a.h5", arrays), "--env", "CartPole-v1")
    assert message.startswith("a.h5: episode 1, row 7") and words in message


@pytest.mark.parametrize("name", ["observations", "actions", "rewards", "terminals"])
def test_columns_of_unequal_length_are_refused(name):
    arrays = steps() | TWO_EPISODES
    assert "row 9 is incomplete" in refused("info", write_hdf5("a.h5", arrays | {name: arrays[name][:9]}))


def test_unclipped_actions_are_refused_until_they_are_clipped():
    write_hdf5("a.h5", {"obs": np.zeros((3, 3)), "actions": [0.5, 2.5, -3.0]})
    convert = ("convert", "a.h5", "--env", "Pendulum-v1", "-o", "b.h5")
    assert "row 1" in refused(*convert) and "--clip-actions" in refused(*convert)
    data(*convert, "--clip-actions")
    assert read("b.h5").episodes.actions.ravel().tolist() == [0.5, 2, -2]
    assert read("b.h5").bill == read("a.h5").bill


def _virtual(file):
    layout = h5py.VirtualLayout((10, 4), np.float32)
    layout[:] = h5py.VirtualSource("secret.h5", "observations", (10, 4))
    file.create_virtual_dataset("obs", layout)


def _many(file):
    for index in range(40):
        file.create_dataset(f"obs/{index}", (10, 2**20), np.uint8, chunks=(1, 1024))


HOSTILE = {
    "link": (lambda file: file.update(obs=h5py.ExternalLink("secret.h5", "observations")), "is a link"),
    "linked episode": (lambda file: file.update(episode_0=h5py.ExternalLink("secret.h5", "/")), "is a link"),
    "storage": (
        lambda file: file.create_dataset("obs", (10, 4), "u1", external=[("secret.h5", 0, 40)]),
        "another file",
    ),
    "virtual": (_virtual, "another file"),
    "rows": (lambda file: file.create_dataset("obs", (10**13, 4), "f4", chunks=(1, 4)), "over the limit"),
    "width": (
        lambda file: file.create_dataset("obs", (10, 10**6, 10**6), "u1", chunks=(1, 9, 9)),
        "over the limit",
    ),
    "unwritten": (lambda file: file.create_dataset("obs", (10**8, 8), "f4", chunks=(9, 8)), "never written"),
    "many": (_many, "never written"),
    "nesting": (lambda file: file.create_group("obs" + "/a" * 500), "nested deeper"),
    "loop": (lambda file: file.create_group("obs").update(again=file["obs"]), "appears twice"),
    "text": (lambda file: file.update(obs=["a"] * 10), "not an array of numbers"),
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_hostile_hdf5_is_refused(kind):
    write_hdf5("secret.h5", steps())
    build, words = HOSTILE[kind]
    with h5py.File(write_hdf5("a.h5", {"actions": np.zeros(10)}), "a") as file:
        build(file)
    assert words in refused("info", "a.h5")


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_an_archive_cannot_run_code():
    objects = np.array([Payload()] * 10)
    np.savez("unused.npz", **steps(), infos=objects, notes=objects)
    np.savez("used.npz", obs=objects, actions=np.zeros(10))
    assert data("info", "unused.npz")["steps"] == 10
    assert "not an array of numbers" in refused("info", "used.npz")
    assert not Path("ran").exists()


def test_an_archive_cannot_declare_more_than_it_holds():
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"shape": (10**8, 99), "fortran_order": False, "descr": "<f8"}
    )
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.writestr("obs.npy", header.getvalue())
    assert "over the limit" in refused("info", "a.npz")
    repeated, loop, holder = [0.0] * 99, {}, np.empty(1, object)
    for _ in range(6):
        repeated = [repeated] * 99
    loop |= dict.fromkeys(range(99), loop)
    for holder[0] in (repeated, loop):
        np.savez("a.npz", obs=holder, acts=[0])
        assert "the limit" in refused("info", "a.npz")


def _edit_metadata(**changes):
    collect("a.h5")
    data("export", "a.h5", "-o", "set-v0")
    path = Path("set-v0/data/metadata.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"outlearn": None} | changes))


@pytest.mark.parametrize("id", ["CartPole-v1", "planted:CartPole-v1", "planted.py:make"])
def test_minari_metadata_cannot_run_code(id, monkeypatch):
    Path("planted.py").write_text("open('ran', 'w').close()")
    monkeypatch.syspath_prepend(Path.cwd())
    wrapper = {"name": "Planted", "entry_point": "planted:Wrapper", "kwargs": {}}
    _edit_metadata(
        env_spec=json.dumps({"id": id, "entry_point": "planted:make", "additional_wrappers": [wrapper]})
    )
    assert data("check", "set-v0")["replayed"] == (3 if id == "CartPole-v1" else 0)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "space",
    [
        json.dumps({"type": "Box", "dtype": "uint8", "shape": [10**6, 10**6], "low": 0, "high": 1}),
        json.dumps({"type": "Discrete", "n": 10**12}),
        '{"type": "Tuple", "subspaces": [' * 50 + "]}" * 50,
    ],
    ids=["shape", "choices", "nesting"],
)
def test_absurd_minari_spaces_are_refused(space):
    _edit_metadata(observation_space=space)
    assert "the limit" in refused("info", "set-v0")


@pytest.mark.parametrize("name", ["a.h5", "a.npz"])
def test_a_damaged_file_is_refused_or_reads_the_same(name):
    collect("a.h5")
    np.savez_compressed("a.npz", **steps())
    original, whole = read(name), Path(name).read_bytes()

    @given(st.integers(0, len(whole) - 1), st.integers(0, 7), st.booleans())
    def damage(where, bit, cut):
        flipped = whole[:where] + bytes([whole[where] ^ 1 << bit]) + whole[where + 1 :]
        Path("damaged").write_bytes(whole[:where] if cut else flipped)
        with suppress(OutlearnError):
            demos = read("damaged")
            assert (content(demos), demos.env, demos.bill) == (content(original), original.env, original.bill)

    damage()


def test_damage_to_the_name_of_the_seal_does_not_unseal_the_file():
    collect("a.h5")
    Path("a.h5").write_bytes(Path("a.h5").read_bytes().replace(b"outlearn\0", b"outlearm\0"))
    assert "damaged" in refused("info", "a.h5")
