"""Writing a Minari dataset, without loss and without needing the `minari` package."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import gymnasium as gym
import h5py
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple

from outlearn.cli.progress import say
from outlearn.data.columns import rows_per_block
from outlearn.data.demos import Demos, bill_for_recording
from outlearn.data.episodes import UNKNOWN, Episodes
from outlearn.data.formats.minari import DATA_FILE, EXTRA_FIELDS, METADATA_FILE, OURS
from outlearn.data.formats.native import describe_demos
from outlearn.envs.environment import EnvSpec
from outlearn.envs.spaces import Spaces, shape_of
from outlearn.errors import OutlearnError, UsageError
from outlearn.files.output import claim, replacing

MINARI_VERSION = "0.5.3"  # Minari loads only versions that it knows; this layout has not changed since.


@contextmanager
def claim_folder(folder: Path, source: Path) -> Iterator[Path]:
    """A scratch folder that takes the place of `folder`, which may be empty or an earlier export."""
    folder = folder.resolve()
    if source.resolve().is_relative_to(folder):
        raise UsageError(f"{folder}: writing this would destroy the input {source}; choose another output")
    if folder.exists() and not _replaceable(folder):
        raise OutlearnError(f"{folder}: this exists and is no earlier export; choose another output")
    with claim(folder.with_name(f"{folder.name}.minari")):
        scratch = folder.with_name(f".{folder.name}.tmp")
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            (scratch / "data").mkdir(parents=True)
            yield scratch
            shutil.rmtree(folder, ignore_errors=True)
            scratch.replace(folder)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def write_minari(folder: Path, demos: Demos, name: str) -> str:
    """Returns the dataset's id: `name`, in the form that Minari requires."""
    episodes, spaces = demos.episodes, demos.spaces
    assert spaces is not None
    if not episodes.has_final.all():
        say(
            "Minari needs the state after each last action; where that is unknown, the last state is repeated"
        )
    dataset_id = re.sub(r"[^\w/-]", "_", name) + ("" if re.search(r"-v\d+$", name) else "-v0")
    metadata = {
        "dataset_id": dataset_id,
        "minari_version": MINARI_VERSION,
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "total_episodes": len(episodes),
        "total_steps": len(episodes.actions),
        "observation_space": json.dumps(_space(spaces.observation)),
        "action_space": json.dumps(_space(spaces.action)),
        **_env_spec(demos.env),
        OURS: {
            "content": next(iter(bill_for_recording(episodes).sources)),
            **describe_demos(spaces, demos.env, demos.origin),
            **demos.bill.to_json(),
            **{field: getattr(episodes, field).tolist() for field in EXTRA_FIELDS},
        },
    }
    with replacing(folder / "data" / DATA_FILE) as stream:
        _write_episodes(stream, episodes, spaces)
    with replacing(folder / "data" / METADATA_FILE) as stream:
        stream.write(json.dumps(metadata).encode())
    return dataset_id


def _replaceable(folder: Path) -> bool:
    held = {path.relative_to(folder).as_posix() for path in folder.glob("*")}
    held |= {path.name for path in folder.glob("data/*")}
    if held == {"data", DATA_FILE, METADATA_FILE}:
        return f'"{OURS}": {{"content"'.encode() in (folder / "data" / METADATA_FILE).read_bytes()
    return folder.is_dir() and not held


def _write_episodes(stream: BinaryIO, episodes: Episodes, spaces: Spaces) -> None:
    relabelled = not (episodes.labelled.all() and np.array_equal(episodes.labels, episodes.actions))
    with h5py.File(stream, "w") as file:
        for index, (start, end) in enumerate(zip(episodes.starts, episodes.ends, strict=True)):
            group, rows = file.create_group(f"episode_{index}"), slice(start, end)
            group.attrs.update(id=index, total_steps=end - start)
            if episodes.seeds[index] != UNKNOWN:
                group.attrs["seed"] = episodes.seeds[index]
            last = np.arange(start, end) == end - 1
            arrays = {
                "actions": episodes.actions[rows],
                "rewards": episodes.rewards[rows],
                "terminations": last & episodes.terminated[index],
                "truncations": last & episodes.truncated[index],
            }
            if relabelled:
                arrays |= {
                    f"{OURS}/labels": episodes.labels[rows],
                    f"{OURS}/labelled": episodes.labelled[rows],
                }
            for name, array in arrays.items():
                group.create_dataset(name, data=array, track_times=False)
            group.create_group("infos")
            for leaf, column in episodes.observations.items():
                shape = (end - start + 1, *column.shape[1:])
                name = _dataset_name(spaces, leaf)
                dataset = group.create_dataset(name, shape, column.dtype, track_times=False)
                for first in range(start, end, size := rows_per_block(column)):
                    stop = min(first + size, end)
                    dataset[first - start : stop - start] = column[first:stop]
                dataset[-1] = episodes.final_observations[leaf][index : index + 1][0]


def _dataset_name(spaces: Spaces, leaf: str) -> str:
    name, space = "observations", spaces.observation
    for key in spaces.paths[leaf]:
        name += f"/_index_{key}" if isinstance(space, Tuple) else f"/{key}"
        space = space[key]  # type: ignore[index]
    return name


def _space(space: Any) -> dict[str, Any]:
    if isinstance(space, Dict):
        return {"type": "Dict", "subspaces": {key: _space(part) for key, part in space.items()}}
    if isinstance(space, Tuple):
        return {"type": "Tuple", "subspaces": [_space(part) for part in space]}
    common = {"type": type(space).__name__, "dtype": str(space.dtype)}
    if isinstance(space, Box):
        return {**common, "shape": shape_of(space), "low": space.low.tolist(), "high": space.high.tolist()}
    if isinstance(space, Discrete):
        return {**common, "n": int(space.n), "start": int(space.start)}
    if isinstance(space, MultiDiscrete):
        return {**common, "nvec": space.nvec.tolist(), "start": space.start.tolist()}
    return {**common, "n": np.asarray(space.n).tolist()}


def _env_spec(env: EnvSpec | None) -> dict[str, str]:
    """For `recover_environment`. The entry point comes from Gymnasium's registry, never from the input."""
    if env is not None and (registered := gym.registry.get(env.id)):
        limit = env.max_episode_steps or registered.max_episode_steps
        spec = replace(registered, kwargs={**registered.kwargs, **env.args}, max_episode_steps=limit)
        with suppress(ValueError, TypeError):  # It was registered with a class, which has no name in JSON.
            return {"env_spec": spec.to_json()}
    return {}
