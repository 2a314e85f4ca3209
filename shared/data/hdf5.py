"""Opening HDF5 files that may be hostile: no links to other files, and no absurd shapes or nesting."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from outlearn.envs.spaces import MAX_ELEMENTS, MAX_NESTING
from outlearn.errors import OutlearnError

MAX_ROWS = 200_000_000
MAX_EXPANSION = 2000  # Of declared to stored bytes. Gzip cannot exceed about 1,030.
_SMALL_BYTES = 2**26
_MAX_CHUNK_BYTES = 2**30  # Reading one row unpacks its whole chunk.
_BUILT_IN_FILTERS = {1, 2, 3, 4, 5, 6, h5py.h5z.FILTER_LZF}  # Any other makes HDF5 load a plug-in.


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open for reading. Reach its contents through `datasets` or `children` only."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        if isinstance(error, OSError) and error.filename:
            raise
        raise OutlearnError(f"the HDF5 file is cut short or damaged ({error}); copy it again") from error


def children(group: h5py.Group) -> dict[str, h5py.Group | h5py.Dataset]:
    """What a group holds, refusing anything that would read from another file or exhaust memory."""
    found = {}
    for name in group:
        where = f"{group.name.rstrip('/')}/{name}"
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            raise OutlearnError(f"{where} is a link, and links are not followed; store the data in the file")
        child = group[name]
        if isinstance(child, h5py.Dataset):
            _check_dataset(child, where)
        if isinstance(child, h5py.Dataset | h5py.Group):
            found[name] = child
    return found


def datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    """Every dataset under a group, by its path from there."""
    return next(datasets_of_each([group]))


def datasets_of_each(groups: Iterable[h5py.Group]) -> Iterator[dict[str, h5py.Dataset]]:
    """`datasets` of one group at a time. Together, too, they must not declare more than the file holds."""
    declared = 0
    for group in groups:
        found = _datasets_under(group)
        declared += sum((dataset.size or 0) * dataset.dtype.itemsize for dataset in found.values())
        _check_expansion(f"its arrays declare {declared:,} bytes", declared, group.file.id.get_filesize())
        yield found


def _datasets_under(group: h5py.Group) -> dict[str, h5py.Dataset]:
    found: dict[str, h5py.Dataset] = {}
    seen = {group.id}

    def visit(parent: h5py.Group, prefix: str) -> None:
        if prefix.count("/") > MAX_NESTING + 3:
            raise OutlearnError(f"{prefix} is nested deeper than the limit of {MAX_NESTING} levels")
        for name, child in children(parent).items():
            if isinstance(child, h5py.Dataset):
                found[prefix + name] = child
            elif child.id in seen:
                raise OutlearnError(f"the group {prefix}{name} appears twice; store each group once")
            else:
                seen.add(child.id)
                visit(child, f"{prefix}{name}/")

    visit(group, "")
    return found


def check_declared_size(where: str, shape: tuple[int, ...], itemsize: int, stored_bytes: int) -> None:
    """Refuse an array that declares more than any real recording holds, or than its file could."""
    if shape and (shape[0] > MAX_ROWS or math.prod(shape[1:]) > MAX_ELEMENTS):
        raise OutlearnError(
            f"{where} declares the shape {shape}, over the limit of {MAX_ROWS:,} rows "
            f"of {MAX_ELEMENTS:,} elements"
        )
    _check_expansion(f"{where} declares the shape {shape}", math.prod(shape) * itemsize, stored_bytes)


def _check_expansion(claim: str, declared_bytes: int, stored_bytes: int) -> None:
    if declared_bytes > max(_SMALL_BYTES, MAX_EXPANSION * stored_bytes):
        raise OutlearnError(
            f"{claim} but {stored_bytes:,} bytes are stored, "
            f"over the limit of {MAX_EXPANSION:,}-fold compression; the data was never written"
        )


def _check_dataset(dataset: h5py.Dataset, where: str) -> None:
    layout = dataset.id.get_create_plist()
    if layout.get_external_count() or layout.get_layout() == h5py.h5d.VIRTUAL:
        raise OutlearnError(
            f"{where} keeps its data in another file, which is not read; store it in this one"
        )
    if any(layout.get_filter(index)[0] not in _BUILT_IN_FILTERS for index in range(layout.get_nfilters())):
        raise OutlearnError(f"{where} needs a compression plug-in, and none is loaded; save it with gzip")
    stored = dataset.id.get_storage_size()
    check_declared_size(where, dataset.shape or (), dataset.dtype.itemsize, stored)
    if dataset.chunks and math.prod(dataset.chunks) * dataset.dtype.itemsize > _MAX_CHUNK_BYTES:
        raise OutlearnError(f"{where} has chunks over the limit of {_MAX_CHUNK_BYTES:,} bytes; use smaller")
