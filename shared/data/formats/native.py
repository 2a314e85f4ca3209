"""Our own demonstration file: flat HDF5 columns that any D4RL reader understands, sealed by a checksum."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np

from outlearn.cost import Bill
from outlearn.data.columns import Column, blocks, digest, gather, row_bytes
from outlearn.data.demos import Demos
from outlearn.data.episodes import UNKNOWN, Episodes
from outlearn.data.hdf5 import datasets, open_hdf5
from outlearn.envs.environment import EnvSpec
from outlearn.envs.spaces import Spaces
from outlearn.errors import OutlearnError
from outlearn.files.versions import check_version, describing_damage

FORMAT = "outlearn.demos"
VERSION = 1
ATTRIBUTE = "outlearn"

_FINAL = "episodes/final_observation"
_COMPRESSED_ROW_BYTES = 1024  # Images shrink many times over; vectors barely do, and read faster raw.
_OPTIONAL = {  # Written only where they differ from what `Episodes.of` assumes.
    "episodes/has_final_observation": "has_final",
    "episodes/has_rewards": "has_rewards",
    "episodes/success": "successes",
    "episodes/agent": "agents",
    "episodes/joint_episode": "joints",
    "episodes/first_step": "entries",
}


def describe_demos(spaces: Spaces, env: EnvSpec | None, origin: Any) -> dict[str, Any]:
    return {"env": env and env.to_json(), "spaces": spaces.to_json(), "origin": list(origin)}


def write_demos(target: BinaryIO, demos: Demos) -> None:
    assert demos.spaces is not None
    columns = _to_datasets(demos.episodes)
    metadata = {
        "format": FORMAT,
        "version": VERSION,
        **describe_demos(demos.spaces, demos.env, demos.origin),
        **demos.bill.to_json(),
    }
    with h5py.File(target, "w") as file:
        for name in sorted(columns):  # The same bytes, in whatever order the source held its keys.
            column = columns[name]
            wide = row_bytes(column) >= _COMPRESSED_ROW_BYTES
            storage = {"chunks": (1, *column.shape[1:]), "compression": 1} if wide else {}
            dataset = file.create_dataset(name, column.shape, column.dtype, track_times=False, **storage)
            start = 0
            for block in blocks(column):
                dataset[start : start + len(block)] = block
                start += len(block)
        file.attrs[ATTRIBUTE] = json.dumps({**metadata, "checksum": digest(columns, metadata)})


def read_native(file: h5py.File, *, reseal: bool = False) -> Demos:
    """Read the file, refusing it if it has changed since it was written, unless it is to be resealed."""
    with describing_damage("demonstration file"):
        metadata = json.loads(file.attrs[ATTRIBUTE])
        check_version(metadata, FORMAT, VERSION)
        spaces = Spaces.from_json(metadata["spaces"])
        columns = {name: gather([dataset]) for name, dataset in datasets(file).items() if dataset.shape}
        if metadata.pop("checksum") != digest(columns, metadata) and not reseal:
            raise OutlearnError(
                "the checksum does not match, so the file is damaged or was edited; "
                "if you edited it on purpose, reseal it with `outlearn-data convert`"
            )
        episodes = _from_datasets(columns, spaces)
        env = EnvSpec.from_json(metadata["env"])
        return Demos(episodes, spaces, env, Bill.from_json(metadata), [dict(e) for e in metadata["origin"]])


def holds_a_persons_recording(path: Path) -> bool:
    if not h5py.is_hdf5(path):
        return False
    try:
        with open_hdf5(path) as file, describing_damage("demonstration file"):
            return any(entry.get("human") for entry in json.loads(file.attrs[ATTRIBUTE])["origin"])
    except OutlearnError:
        return False


def _under(group: str, leaf: str) -> str:
    return f"{group}/{leaf}" if leaf else group


def _to_datasets(episodes: Episodes) -> dict[str, Column]:
    terminals, timeouts = np.zeros((2, len(episodes.actions)), bool)
    terminals[episodes.ends - 1], timeouts[episodes.ends - 1] = episodes.terminated, episodes.truncated
    columns: dict[str, Column] = {
        **{_under("observations", leaf): column for leaf, column in episodes.observations.items()},
        "actions": episodes.actions,
        "rewards": episodes.rewards,
        "terminals": terminals,
        "timeouts": timeouts,
        "episodes/length": episodes.lengths,
        "episodes/seed": episodes.seeds,
        **{_under(_FINAL, leaf): column for leaf, column in episodes.final_observations.items()},
    }
    if not (episodes.labelled.all() and np.array_equal(episodes.labels, episodes.actions)):
        columns |= {"labels": episodes.labels, "labelled": episodes.labelled}
    plain = Episodes.of(
        {}, episodes.actions, episodes.lengths, rewards=episodes.rewards, final_observations={}
    )
    in_a_team = (episodes.agents != UNKNOWN).any()
    for name, field in _OPTIONAL.items():
        column = getattr(episodes, field)
        if not np.array_equal(column, getattr(plain, field)) or (in_a_team and field == "joints"):
            columns[name] = column
    return columns


def _from_datasets(columns: Mapping[str, Column], spaces: Spaces) -> Episodes:
    lengths = columns["episodes/length"][:]
    if not len(lengths) or lengths.min() < 1:
        raise OutlearnError("episodes/length must list one or more episodes of one or more steps")
    for name, column in columns.items():
        expected = len(lengths) if name.startswith("episodes/") else int(lengths.sum())
        if len(column) != expected:
            raise OutlearnError(f"{name} has {len(column):,} rows, but episodes/length implies {expected:,}")
    last = np.cumsum(lengths) - 1
    optional = {"labels": "labels", "labelled": "labelled", **_OPTIONAL}
    return Episodes.of(
        {leaf: columns[_under("observations", leaf)] for leaf in spaces.leaves},
        columns["actions"][:],
        lengths,
        rewards=columns["rewards"],
        terminated=columns["terminals"][last].astype(bool),
        truncated=columns["timeouts"][last].astype(bool),
        seeds=columns["episodes/seed"],
        final_observations={leaf: columns[_under(_FINAL, leaf)] for leaf in spaces.leaves},
        **{field: columns[name][:] for name, field in optional.items() if name in columns},
    )
