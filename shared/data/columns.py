"""Columns of rows. Large ones with wide rows, which in practice are images, live in a temporary file."""

import hashlib
import json
import math
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

BLOCK_BYTES = 2**23  # Columns are streamed in blocks of this size.
_SPILL_BYTES = 2**25  # A column larger than this moves to disk...
_WIDE_ROW_BYTES = 2**10  # ...unless its rows are so narrow that reading them one by one would be slow.


class DiskColumn:
    """Rows in an unnamed temporary file. It is read, not mapped, so it adds nothing to resident memory."""

    def __init__(self, row_shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape = (0, *row_shape)
        self.dtype = dtype
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def __del__(self) -> None:
        self._file.close()

    def __len__(self) -> int:
        return self.shape[0]

    def append(self, rows: np.ndarray) -> None:
        try:
            self._file.write(np.ascontiguousarray(rows.astype(self.dtype, casting="safe", copy=False)).data)
            self._file.flush()
        except OSError as error:
            error.filename = f"a temporary file in {tempfile.gettempdir()} (TMPDIR moves it)"
            raise
        self.shape = (len(self) + len(rows), *self.shape[1:])

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        rows = range(len(self))[index] if isinstance(index, slice) else index.tolist()
        result = np.empty((len(rows), *self.shape[1:]), self.dtype)
        size = row_bytes(self)
        for target, row in zip(result, rows, strict=True):
            os.preadv(self._file.fileno(), [target.data], row * size)
        return result


Column = np.ndarray | DiskColumn


class Gatherer:
    """Builds a column from blocks of rows."""

    def __init__(self) -> None:
        self._blocks: list[np.ndarray] = []
        self._bytes = 0
        self._disk: DiskColumn | None = None

    def add(self, source: Any) -> None:
        """Append every row of an array, a `DiskColumn` or an HDF5 dataset."""
        for block in blocks(source):
            self._blocks.append(block)
            self._bytes += block.nbytes
            if self._bytes > _SPILL_BYTES and row_bytes(block) >= _WIDE_ROW_BYTES:
                self._spill()

    def finish(self) -> Column:
        if self._disk is not None:
            return self._disk
        return self._blocks[0] if len(self._blocks) == 1 else np.concatenate(self._blocks)

    def _spill(self) -> None:
        dtype = np.result_type(*{block.dtype for block in self._blocks})
        if self._disk is None or not np.can_cast(dtype, self._disk.dtype):
            earlier = self._disk
            dtype = dtype if earlier is None else np.result_type(dtype, earlier.dtype)
            self._disk = DiskColumn(self._blocks[0].shape[1:], dtype)
            for block in () if earlier is None else blocks(earlier):
                self._disk.append(block)
        for block in self._blocks:
            self._disk.append(block)
        self._blocks.clear()


def gather(sources: Iterable[Any]) -> Column:
    """Join one or more arrays, columns or datasets, end to end."""
    gatherer = Gatherer()
    for source in sources:
        gatherer.add(source)
    return gatherer.finish()


def row_bytes(column: Any) -> int:
    return math.prod(column.shape[1:]) * column.dtype.itemsize


def rows_per_block(column: Any) -> int:
    return max(1, BLOCK_BYTES // max(1, row_bytes(column)))


def blocks(column: Any) -> Iterator[np.ndarray]:
    """The column in order, a block at a time. An empty column gives one empty block."""
    step = rows_per_block(column)
    for start in range(0, max(len(column), 1), step):
        yield column[start : start + step]


def take(column: Column, rows: np.ndarray) -> Column:
    """The given rows as a new column, without holding more than a block of a `DiskColumn` in memory."""
    if isinstance(column, np.ndarray):
        return column[rows]
    step = rows_per_block(column)
    return gather(column[rows[start : start + step]] for start in range(0, max(len(rows), 1), step))


def rows_of(columns: Mapping[str, Column], index: slice | np.ndarray) -> dict[str, np.ndarray]:
    return {name: column[index] for name, column in columns.items()}


def digest(columns: Mapping[str, Any], metadata: Any = None) -> str:
    """SHA-256 of some JSON and of each column's name, type, shape and values."""
    state = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name, column in sorted(columns.items()):
        state.update(json.dumps([name, column.dtype.str, list(column.shape)]).encode())
        for block in blocks(column):
            state.update(np.ascontiguousarray(block).reshape(-1).view(np.uint8).data)
    return state.hexdigest()
