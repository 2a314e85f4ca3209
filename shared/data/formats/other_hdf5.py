"""HDF5 files of D4RL, d3rlpy and robomimic, and home-made ones: flat columns, or a group for each episode."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import h5py

from outlearn.data.demos import Demos
from outlearn.data.formats.flags import ReadFlags
from outlearn.data.formats.names import EPISODE
from outlearn.data.formats.steps import read_arrays, read_each, read_numbered, undeclared
from outlearn.data.formats.table import Table, natural
from outlearn.data.hdf5 import children, datasets, datasets_of_each
from outlearn.envs.environment import EnvSpec
from outlearn.errors import OutlearnError
from outlearn.files.versions import describing_damage

_ROBOMIMIC_GYM = 2  # Its `env_type` for a Gym environment; robosuite's have no Gymnasium id.


def read_other_hdf5(file: h5py.File, flags: ReadFlags) -> Demos:
    top = children(file)
    for parent in [file, *(child for child in top.values() if isinstance(child, h5py.Group))]:
        if parent.name in ("/", "/data", "/episodes", "/demos", "/trajectories") and (
            groups := episode_groups(parent)
        ):
            return _read_groups(groups, parent, top.get("mask"), flags)
    table = datasets(file)
    if "num_episodes" in table and "columns" in table:
        return undeclared(read_numbered(table, flags), "d3rlpy")
    details: dict[str, Any] = {}
    if "discrete_action" in table and table["discrete_action"].shape == ():
        details["action_kind"] = "discrete" if table["discrete_action"][()] else "continuous"
    return undeclared(read_arrays(table, flags), "d3rlpy" if details else "flat HDF5", **details)


def episode_groups(parent: h5py.Group) -> dict[str, h5py.Group]:
    found = {name: child for name, child in children(parent).items() if isinstance(child, h5py.Group)}
    return {name: found[name] for name in sorted(found, key=natural) if EPISODE.fullmatch(name)}


def stored_env(id: Any, arguments: Mapping[str, Any] | None, limit: Any = None) -> EnvSpec:
    """An environment as another tool describes it. How it was rendered is no part of the task."""
    kept = {key: value for key, value in (arguments or {}).items() if key != "render_mode"}
    return EnvSpec.from_json({"id": id, "args": kept, "max_episode_steps": limit}) or EnvSpec(id)


def _read_groups(groups: dict[str, h5py.Group], parent: h5py.Group, mask: Any, flags: ReadFlags) -> Demos:
    masks = datasets(mask) if isinstance(mask, h5py.Group) else {}
    details: dict[str, Any] = {"masks": list(masks)} if masks else {}
    if flags.mask and masks:
        if flags.mask not in masks:
            raise OutlearnError(f"--mask {flags.mask}: there is no such mask; choose from {', '.join(masks)}")
        with describing_damage("mask"):
            wanted = set(masks[flags.mask].asstr()[:])
        if missing := wanted - set(groups):
            raise OutlearnError(
                f"the mask {flags.mask} lists {min(missing)}, which is missing; mend the mask"
            )
        groups = {name: group for name, group in groups.items() if name in wanted}
        details["mask"] = flags.mask
    env, robomimic = None, parent.name == "/data"
    with describing_damage("env_args attribute"):
        described = json.loads(parent.attrs.get("env_args", "{}"))
        if described.get("type", described.get("env_type")) == _ROBOMIMIC_GYM:
            env = stored_env(described["env_name"], described.get("env_kwargs"))

    def tables() -> Iterator[tuple[str, Table]]:
        for name, table in zip(groups, datasets_of_each(groups.values()), strict=True):
            if robomimic and not flags.obs_key and any(key.partition("/")[0] == "obs" for key in table):
                table.pop("states", None)  # The simulator's, from which `obs` was made.
                if [key for key in table if key.startswith("obs/")] == ["obs/flat"]:  # A Gym task's vector.
                    table = {key.removesuffix("/flat"): array for key, array in table.items()}
            yield name, table

    return undeclared(
        read_each(tables(), flags), "robomimic" if robomimic else "grouped HDF5", env, **details
    )
