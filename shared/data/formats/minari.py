"""Minari datasets: a group for each episode, described by metadata.json or, up to 0.4, by attributes."""

import io
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from outlearn.cli.progress import say
from outlearn.cost import Bill
from outlearn.data.columns import Column, gather
from outlearn.data.demos import Demos, bill_for_recording
from outlearn.data.episodes import UNKNOWN, Episodes
from outlearn.data.formats.flags import ReadFlags
from outlearn.data.formats.other_hdf5 import episode_groups, stored_env
from outlearn.data.formats.steps import join_alike, read_steps
from outlearn.data.formats.table import Table, check_rows, read_column
from outlearn.data.hdf5 import datasets_of_each
from outlearn.envs.environment import EnvSpec
from outlearn.envs.spaces import Spaces, shape_of
from outlearn.errors import OutlearnError, require
from outlearn.files.versions import describing_damage, naming

DATA_FILE, METADATA_FILE = "main_data.hdf5", "metadata.json"
# What Minari has no place for, `outlearn-data export` keeps in the metadata under this key.
OURS = "outlearn"
EXTRA_FIELDS = ("has_final", "has_rewards", "successes", "agents", "joints", "entries")
_HARMLESS_WRAPPERS = ("RecordEpisodeStatistics", "RecordVideo", "HumanRendering", "RenderCollection")


def data_file_in(folder: Path) -> Path:
    for place in (folder / "data", folder):
        if (place / DATA_FILE).is_file():
            return place / DATA_FILE
        if (place / METADATA_FILE).is_file():
            raise OutlearnError(f"it has no {DATA_FILE}; save the Minari dataset with data_format='hdf5'")
    below = min(folder.glob(f"*/data/{DATA_FILE}"), default=None)
    fix = f"name one, such as {below.parent.parent}" if below else "name the files in it"
    raise OutlearnError(f"this is a folder, but not a Minari dataset; {fix}")


def metadata_for(file: h5py.File, path: Path) -> Mapping[str, Any] | None:
    """None unless this is a Minari file whose description is at hand."""
    if "episode_0" not in list(file):
        return None
    with describing_damage("Minari metadata"):
        if "observation_space" in file.attrs or "env_spec" in file.attrs:
            return dict(file.attrs)
        beside = path.with_name(METADATA_FILE)
        metadata = dict(json.loads(beside.read_bytes())) if beside.is_file() else {}
    return metadata if "observation_space" in metadata or "env_spec" in metadata else None


def read_minari(file: h5py.File, metadata: Mapping[str, Any]) -> Demos:
    with describing_damage("Minari dataset"):
        spaces = None
        if "observation_space" in metadata:
            declared = {
                key: _space(json.loads(metadata[f"{key}_space"])) for key in ("observation", "action")
            }
            spaces = Spaces.from_json(declared)
        episodes = join_alike(_episodes(episode_groups(file), spaces))
        bill, ours = bill_for_recording(episodes), metadata.get(OURS)
        if ours and ours["content"] in bill.sources:  # Otherwise it has been changed since it was exported.
            extras: dict[str, Any] = {
                name: _like(getattr(episodes, name), ours[name]) for name in EXTRA_FIELDS
            }
            spaces, env = Spaces.from_json(ours["spaces"]), EnvSpec.from_json(ours["env"])
            origin = [dict(entry) for entry in ours["origin"]]
            return Demos(replace(episodes, **extras), spaces, env, Bill.from_json(ours), origin)
        expected = int(metadata.get("total_episodes", len(episodes)))
        if expected != len(episodes):
            raise OutlearnError(f"it holds {len(episodes)} episodes but declares {expected}; copy it again")
        source = {"format": "Minari", "dataset": str(metadata.get("dataset_id"))}
        return Demos(episodes, spaces, _env(metadata), bill, [source])


def _like(column: np.ndarray, values: Any) -> np.ndarray:
    return np.array(values, column.dtype).reshape(column.shape)


def _env(metadata: Mapping[str, Any]) -> EnvSpec | None:
    """Its id, arguments and time limit. Entry points name code, so they are never looked at."""
    if not (spec := json.loads(metadata.get("env_spec") or "null")):
        return None
    wrappers = [each["name"] for each in spec.get("additional_wrappers") or ()]
    if wrappers := [name for name in wrappers if name not in _HARMLESS_WRAPPERS]:
        say(f"recorded through the wrappers {wrappers!r}, which are not applied; --env file.py:name can")
    return stored_env(spec["id"], spec.get("kwargs"), spec.get("max_episode_steps"))


def _space(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Minari's description of a space as ours, which is checked against the limits before it is built."""
    kind = stored["type"]
    if kind == "Dict":
        parts = {key: part for key, part in stored["subspaces"].items() if part["type"] != "Text"}
        return {"type": kind, "keys": list(parts), "parts": [_space(part) for part in parts.values()]}
    if kind == "Tuple":
        return {"type": kind, "parts": [_space(part) for part in stored["subspaces"]]}
    common = {"type": kind, "dtype": stored.get("dtype", "int64")}
    if kind == "Box":
        return {**common, "shape": stored["shape"], **{key: np.ravel(stored[key]) for key in ("low", "high")}}
    if kind == "MultiBinary":
        return {**common, "shape": np.ravel(stored["n"]).tolist()}
    if kind in ("Discrete", "MultiDiscrete"):
        count = stored["n" if kind == "Discrete" else "nvec"]
        return {
            **common,
            "shape": np.shape(count),
            "n": np.ravel(count),
            "start": np.ravel(stored.get("start", 0)),
        }
    raise OutlearnError(f"{kind} spaces are not supported; record numbers")


def _episodes(groups: Mapping[str, h5py.Group], spaces: Spaces | None) -> Iterator[Episodes]:
    for (name, group), found in zip(groups.items(), datasets_of_each(groups.values()), strict=True):
        table = {key.replace("/_index_", "/"): dataset for key, dataset in found.items()}
        if spaces is not None:
            wanted = {f"observations/{leaf}".rstrip("/"): shape_of(s) for leaf, s in spaces.leaves.items()}
            table = {
                key: _decoded(dataset, wanted[key]) if key in wanted else dataset
                for key, dataset in table.items()
                if key in wanted or not key.startswith("observations/")
            }
        with naming(name):
            episode = read_steps(table, ReadFlags(), one_episode=True)
            yield replace(episode, seeds=np.array([_seed(group.attrs)]), **_optional(table, episode))


def _seed(attributes: Mapping[str, Any]) -> int:
    """Unknown also where `reset` was given options, since the seed alone then gives another start."""
    seed = attributes.get("seed")
    options = [key for key in attributes if key.startswith("options") and "minari_autoseed" not in key]
    return int(seed) if isinstance(seed, np.integer) and 0 <= seed < 2**63 and not options else UNKNOWN


def _optional(table: Table, episode: Episodes) -> dict[str, Any]:
    fields = {}
    for key in ("infos/is_success", "infos/success"):
        if key in table and table[key].shape and table[key].dtype.kind in "biuf":
            fields["successes"] = np.array([int(np.all(table[key][-1]))])
    for name in ("labels", "labelled"):
        if (key := f"{OURS}/{name}") in table:
            fields[name] = read_column(table, [key])[:]
            check_rows(key, len(fields[name]), "actions", len(episode.actions))
    return fields


def _decoded(dataset: h5py.Dataset, shape: tuple[int, ...]) -> h5py.Dataset | Column:
    """Minari stores an image as the bytes of a JPEG file, unless it is told not to."""
    if len(shape) < 2 or dataset.ndim > 2 or not len(dataset):
        return dataset
    images = require("PIL.Image", "minari")

    def frames() -> Iterator[np.ndarray]:
        for row in range(len(dataset)):
            try:
                with images.open(io.BytesIO(dataset[row].tobytes()), formats=["JPEG"]) as image:
                    if (image.height, image.width) != shape[:2]:
                        raise ValueError(f"its size is {image.size}")
                    yield np.asarray(image)[None]
            except (OSError, ValueError, images.DecompressionBombError) as error:
                raise OutlearnError(
                    f"row {row} of {dataset.name} is not a JPEG image of shape {shape}; copy the file again"
                ) from error

    return gather(frames())
