"""The one reader of demonstrations: any format, recognised by its content, checked against spaces."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import gymnasium as gym
import h5py

from outlearn.data.conform import conform
from outlearn.data.demos import Demos, join
from outlearn.data.formats import minari, native
from outlearn.data.formats.csv_table import read_csv
from outlearn.data.formats.flags import ReadFlags
from outlearn.data.formats.inferred import doubt_about_rows, infer_spaces, parse_kind
from outlearn.data.formats.npz import read_npz
from outlearn.data.formats.other_hdf5 import read_other_hdf5
from outlearn.data.formats.recording import read_recording
from outlearn.data.hdf5 import open_hdf5
from outlearn.envs.environment import EnvFlags, EnvSpec, choose_spec, open_environment
from outlearn.envs.spaces import Spaces, shape_of
from outlearn.errors import OutlearnError, UsageError
from outlearn.files.kinds import Kind, kind_of
from outlearn.files.versions import naming

__all__ = ["DemoFiles", "ReadFlags", "read_demos"]


@dataclass(frozen=True)
class DemoFiles:
    """Files that have been read, but not yet checked against the spaces that they will be used in."""

    paths: Sequence[Path]
    parts: Sequence[Demos]
    flags: ReadFlags

    @property
    def envs(self) -> list[EnvSpec | None]:
        return [part.env for part in self.parts]

    def find_spaces(self, env: EnvFlags, *others: EnvSpec | None) -> tuple[Spaces, EnvSpec | None]:
        """For tools that take no steps: the environment is built only if the files cannot tell its spaces."""
        spec = choose_spec(env, *self.envs, *others)
        declared = next(filter(None, map(_declared, self.parts)), None)
        # Another tool's file may name a simulator that is not installed, and its data still clones.
        needed = declared is None and spec is not None and (env.all_imports or spec.id in gym.registry)
        if needed or env.env or env.env_args:
            return open_environment(env, *self.envs, *others).spaces(), spec
        return declared or self._inferred(), spec

    def conformed(
        self, spaces: Spaces, names: Sequence[str] | None = None, clip_actions: bool = False
    ) -> Demos:
        """All the files as one, in `spaces`."""
        parts = []
        for path, part in zip(self.paths, self.parts, strict=True):
            with naming(path):
                part = replace(part, spaces=_declared(part))
                if part.episodes.actions[0].size != math.prod(shape_of(spaces.action)):
                    self.refuse_stacked(part)
                parts.append(conform(part, spaces, names, clip_actions=clip_actions))
        return join(parts)

    def _inferred(self) -> Spaces:
        earlier = [part.spaces for part in self.parts if part.spaces]
        if earlier and not self.flags.action_kind:
            return max(earlier, key=lambda spaces: getattr(spaces.action, "n", 0))
        stated = (entry.get("action_kind") for part in self.parts for entry in part.origin)
        kind = self.flags.action_kind or next(filter(None, stated), None)
        with naming(self.paths[0]):
            self.refuse_stacked(self.parts[0])
            return infer_spaces([part.episodes for part in self.parts], kind)

    def doubt_about(self, part: Demos) -> str | None:
        """Why a file's rows may not be steps, if neither it nor a flag says that they are."""
        return None if part.spaces or self.flags.episode_axis else doubt_about_rows(part.episodes)

    def refuse_stacked(self, part: Demos) -> None:
        if doubt := self.doubt_about(part):
            raise OutlearnError(doubt)


def read_demos(paths: Sequence[Path], flags: ReadFlags, *, reseal: bool = False) -> DemoFiles:
    if flags.action_kind:
        parse_kind(flags.action_kind)
    parts = [_read(path, flags, reseal) for path in paths]
    if paths and flags.mask and not any(e.get("mask") == flags.mask for part in parts for e in part.origin):
        raise UsageError(f"{paths[0]}: it has no masks; leave out --mask")
    return DemoFiles(paths, parts, flags)


def _declared(demos: Demos) -> Spaces | None:
    """Spaces that `convert` had to infer from the data give way to any that are declared."""
    inferred = (
        demos.origin and not demos.env and not any(e.get("declares_spaces", True) for e in demos.origin)
    )
    return None if inferred else demos.spaces


def _is_ours(file: h5py.File) -> bool:
    """Also if only the attribute's name is damaged: the file must not then pass as D4RL data, unchecked."""
    attributes = file.attrs.values() if "episodes" in list(file) else ()
    return native.ATTRIBUTE in file.attrs or any(native.FORMAT in str(value) for value in attributes)


def _read(path: Path, flags: ReadFlags, reseal: bool) -> Demos:
    with naming(path):
        if path.is_dir():
            path = minari.data_file_in(path)
        kind = kind_of(path)
        if kind == Kind.JOURNAL:
            return read_recording(path)
        if kind == Kind.NPZ:
            return read_npz(path, flags)
        if kind == Kind.OTHER:
            return read_csv(path, flags)
        if kind != Kind.HDF5:
            raise OutlearnError(f"this is {kind.value}; give demonstrations here")
        with open_hdf5(path) as file:
            if _is_ours(file):
                return native.read_native(file, reseal=reseal)
            if metadata := minari.metadata_for(file, path):
                return minari.read_minari(file, metadata)
            return read_other_hdf5(file, flags)
