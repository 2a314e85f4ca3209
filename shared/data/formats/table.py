"""What every adapter makes of a file: named arrays, of which only those in use are read."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from outlearn.data.columns import Column, blocks, gather
from outlearn.errors import OutlearnError

# Each value has `shape` and `dtype`, and gives an array for a slice of rows. "/" in a key means nesting.
Table = Mapping[str, Any]
_LISTED = 24


def contents(table: Table) -> str:
    """The keys and shapes, for messages. A column of text has no shape until it is parsed."""
    listed = [
        key if hasattr(array, "text") else f"{key} {array.shape}"
        for key, array in list(table.items())[:_LISTED]
    ]
    more = f" and {len(table) - _LISTED:,} more" if len(table) > _LISTED else ""
    return "it holds " + (", ".join(listed) or "no arrays") + more


def plain(name: str) -> str:
    """A name in lower case, with words joined by "_", and without a unit such as " (m/s)"."""
    name = re.sub(r"\s+[(\[][^\d()\[\]][^()\[\]]*[)\]]$", "", name.strip())
    name = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", name)
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def natural(name: str) -> list[Any]:
    """A sort key that puts obs_2 before obs_10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d{1,18})", name))]


def read_column(table: Table, keys: Sequence[str]) -> Column:
    """One array as it is, or several side by side as one vector for each row."""
    for key in keys:
        if table[key].dtype.kind not in "biuf" or not table[key].shape or 0 in table[key].shape[1:]:
            raise OutlearnError(
                f"{key} is not an array of numbers with one row for each step; choose another"
            )
    columns = [
        gather(block.astype(block.dtype.newbyteorder("="), copy=False) for block in blocks(table[key]))
        for key in keys
    ]
    if len(columns) == 1:
        return columns[0]
    for key, column in zip(keys, columns, strict=True):
        check_rows(key, len(column), keys[0], len(columns[0]))
        if len(column.shape) > 2:
            raise OutlearnError(
                f"{key} is no vector, so it cannot be joined; give it as --obs-key NAME={key}"
            )
    return np.column_stack([column[:] for column in columns])


def read_values(table: Table, key: str) -> np.ndarray:
    """An array with a single number in each row."""
    values = read_column(table, [key])[:]
    if values.size != len(values):
        raise OutlearnError(
            f"{key} has shape {values.shape}, not one number for each step; for arrays shaped "
            "(episode, step, ...) add --episode-axis 0, and for (step, environment, ...) --episode-axis 1"
        )
    return values.reshape(-1)


def check_rows(key: str, rows: int, other: str, expected: int, other_fix: str = "") -> None:
    if rows != expected:
        raise OutlearnError(
            f"{key} has {rows:,} rows but {other} has {expected:,}, so row {min(rows, expected)} is "
            f"incomplete; give each one row for each step{other_fix}"
        )
