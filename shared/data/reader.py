"""The one reader of demonstrations: any format, recognised by its content, checked against spaces."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from outlearn.data.conform import conform
from outlearn.data.demos import Demos, join
from outlearn.data.formats import native
from outlearn.data.formats.recording import read_recording
from outlearn.data.hdf5 import open_hdf5
from outlearn.envs.environment import EnvFlags, EnvSpec, choose_spec, open_environment
from outlearn.envs.spaces import Spaces
from outlearn.errors import OutlearnError
from outlearn.files.kinds import Kind, kind_of
from outlearn.files.versions import naming


@dataclass(frozen=True)
class ReadFlags:
    """How to read files whose layout does not say."""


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
        declared = next((part.spaces for part in self.parts if part.spaces), None)
        if spec is not None and (declared is None or env.env or env.env_args):
            return open_environment(env, *self.envs, *others).spaces(), spec
        assert declared is not None
        return declared, spec

    def conformed(
        self, spaces: Spaces, names: Sequence[str] | None = None, clip_actions: bool = False
    ) -> Demos:
        """All the files as one, in `spaces`."""
        parts = []
        for path, part in zip(self.paths, self.parts, strict=True):
            with naming(path):
                parts.append(conform(part, spaces, names, clip_actions=clip_actions))
        return join(parts)


def read_demos(paths: Sequence[Path], flags: ReadFlags, *, reseal: bool = False) -> DemoFiles:
    return DemoFiles(paths, [_read(path, flags, reseal) for path in paths], flags)


def _read(path: Path, flags: ReadFlags, reseal: bool) -> Demos:
    with naming(path):
        kind = kind_of(path)
        if kind == Kind.JOURNAL:
            return read_recording(path)
        if kind == Kind.HDF5:
            with open_hdf5(path) as file:
                return native.read_native(file, reseal=reseal)
        raise OutlearnError(f"this is {kind.value}; give demonstrations here")
