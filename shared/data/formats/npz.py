"""NumPy archives, as imitation, Stable-Baselines and home-made scripts write them."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, BinaryIO, cast

import numpy as np

from outlearn.data.demos import Demos
from outlearn.data.formats.flags import ReadFlags
from outlearn.data.formats.steps import read_arrays, read_each, undeclared
from outlearn.data.formats.table import Table, check_rows, plain
from outlearn.data.hdf5 import check_declared_size
from outlearn.envs.spaces import MAX_NESTING
from outlearn.errors import OutlearnError
from outlearn.files.pickles import load_plain
from outlearn.files.versions import naming

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, SyntaxError, TokenError)
_ELEMENTS_PER_PART = 4096  # What a dictionary entry counts towards the limit on size, even if it is empty.


@dataclass(frozen=True)
class _Member:
    """An array that is unpacked a slice at a time."""

    stream: IO[bytes]
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: slice) -> np.ndarray:
        rows, size = range(len(self))[index], math.prod(self.shape[1:]) * self.dtype.itemsize
        self.stream.seek(self.offset + rows.start * size)
        data = bytearray(self.stream.read(len(rows) * size))
        return np.frombuffer(data, self.dtype).reshape(len(rows), *self.shape[1:])


def read_npz(path: Path, flags: ReadFlags) -> Demos:
    try:
        with zipfile.ZipFile(path) as archive, ExitStack() as streams:
            table: dict[str, Any] = {}
            for entry in archive.infolist():
                if (key := entry.filename.removesuffix(".npy")) != entry.filename:
                    stored = min(entry.compress_size, path.stat().st_size)
                    table |= _arrays(key, streams.enter_context(archive.open(entry)), stored, flags)
            if any(isinstance(array, list) for array in table.values()):
                return undeclared(read_each(_episodes(table), flags), "npz")
            if "ep_rets" in table and table.get("obs", np.empty(0)).shape[:1] == table["ep_rets"].shape:
                flags = replace(flags, episode_axis=flags.episode_axis or "0")  # OpenAI Baselines.
            return undeclared(read_arrays(table, flags), "npz")
    except _DAMAGE as error:
        raise OutlearnError(f"the archive is cut short or damaged ({error}); copy it again") from error


def _arrays(key: str, stream: IO[bytes], stored: int, flags: ReadFlags) -> Table:
    header = np.lib.format
    old = header.read_magic(stream) == (1, 0)
    shape, by_columns, dtype = (header.read_array_header_1_0 if old else header.read_array_header_2_0)(stream)
    check_declared_size(key, shape, dtype.itemsize, stored)
    if dtype.hasobject:
        if plain(key) in ("info", "infos") and key not in repr(flags):
            return {}
        with naming(key):
            return dict(_unpacked(key, load_plain(cast(BinaryIO, stream)), stored))
    if shape and not by_columns:
        return {key: _Member(stream, stream.tell(), shape, dtype)}
    whole = np.frombuffer(bytearray(stream.read(math.prod(shape) * dtype.itemsize)), dtype)
    return {key: whole.reshape(shape, order="F")}


def _unpacked(key: str, value: Any, stored: int) -> Iterator[tuple[str, Any]]:
    """Python objects as arrays. A list of arrays of different lengths stays a list: one for each episode."""
    pending, elements = [(key, value)], 0
    while pending:
        name, value = pending.pop()
        check_declared_size(key, (elements := elements + _ELEMENTS_PER_PART,), 1, stored)
        if name.count("/") > MAX_NESTING:
            raise OutlearnError(f"it is nested deeper than the limit of {MAX_NESTING} levels")
        if isinstance(value, np.ndarray) and value.dtype.hasobject:
            value = value.tolist()
        rows = value if isinstance(value, list | tuple) else ()
        if isinstance(value, dict):
            pending += [(f"{name}/{part}", each) for part, each in reversed(value.items())]
        elif rows and all(isinstance(row, dict) for row in rows):
            shared = [part for part in rows[0] if all(part in row for row in rows)]
            pending += [(f"{name}/{part}", [row[part] for row in rows]) for part in reversed(shared)]
        else:
            shapes = [_shape(row) for row in rows]
            check_declared_size(name, (elements := elements + sum(map(math.prod, shapes)),), 1, stored)
            if all(shapes) and len({shape[:1] for shape in shapes}) > 1:
                yield name, [_numbers(row) for row in rows]
            elif {(), (1,)} == set(shapes):  # A script's own True beside a vector environment's [True].
                yield name, _numbers([np.ravel(row) for row in rows])
            else:
                yield name, _numbers(value)


def _shape(value: Any) -> tuple[int, ...]:
    """Judged by first elements, because a small pickle can repeat one list without end."""
    shape: tuple[int, ...] = ()
    while isinstance(value, list | tuple) and value:
        if len(shape) > MAX_NESTING:
            raise OutlearnError(f"it is nested deeper than the limit of {MAX_NESTING} levels")
        shape, value = (*shape, len(value)), value[0]
    return (*shape, *value.shape) if isinstance(value, np.ndarray) else shape


def _numbers(value: Any) -> np.ndarray:
    """What is not numbers becomes an array of objects, which is refused only if it is used."""
    try:
        return np.array(value.tolist() if isinstance(value, np.ndarray) and value.dtype.hasobject else value)
    except ValueError:
        return np.empty(len(value), object)


def _episodes(table: Table) -> Iterator[tuple[str, Table]]:
    ragged: dict[str, Sequence[np.ndarray]] = {k: v for k, v in table.items() if isinstance(v, list)}
    first, *_ = ragged
    for key, arrays in ragged.items():
        check_rows(key, len(arrays), first, len(ragged[first]))
    within = first.partition("/")[0] + "/"  # A list of episodes, each a dictionary.
    within = within if all(key.startswith(within) for key in ragged) else ""
    for index in range(len(ragged[first])):
        yield f"episode {index}", {key.removeprefix(within): each[index] for key, each in ragged.items()}
