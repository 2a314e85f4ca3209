"""Arrays with an axis for episodes or environments beside the one for steps."""

from collections.abc import Iterator

import numpy as np

from outlearn.data.columns import blocks, gather
from outlearn.data.formats import marks, names
from outlearn.data.formats.flags import ReadFlags
from outlearn.data.formats.table import Table, read_values
from outlearn.errors import OutlearnError


def unstack(table: Table, flags: ReadFlags) -> Iterator[Table]:
    """A table for each entry along `--episode-axis`, without the rows that pad it to the longest."""
    axis, action_key = int(flags.episode_axis or 0), names.find_actions(table, flags.action_key)[0]
    if len(shape := table[action_key].shape) < 2:
        raise OutlearnError(f"{action_key} has shape {shape}, with no axis for episodes; drop --episode-axis")
    count, longest = shape[axis], shape[1 - axis]
    lengths = _stated_lengths(table, count, longest)
    stacked = {key: each for key, each in table.items() if each.shape[axis : axis + 1] == (count,)}
    for index in range(count):
        part = {
            key: gather(block[:, index].copy() for block in blocks(array))
            if axis
            else array[index : index + 1][0]
            for key, array in stacked.items()
            if len(array.shape) > 1
        }
        padding = _blank_rows(part, flags, action_key) if lengths is None else longest - lengths[index]
        yield {key: rows[: len(rows) - padding] for key, rows in part.items()} if padding else part


def _stated_lengths(table: Table, count: int, longest: int) -> list[int] | None:
    for key in names.called(table, marks.LENGTHS):
        if table[key].shape == (count,):
            lengths = read_values(table, key)
            if not ((lengths >= 1) & (lengths <= longest)).all():
                raise OutlearnError(f"{key} must lie between 1 and {longest:,}, the steps in each episode")
            return [int(length) for length in lengths]
    return None


def _blank_rows(part: Table, flags: ReadFlags, action_key: str) -> int:
    """Rows at the end with only zeros or NaN. A discrete state can be 0, so whole numbers show nothing."""
    steps = len(part[action_key])
    seen = [part[key] for keys in names.find_observations(part, flags.obs_key).values() for key in keys]
    if not (fractions := [rows[-steps:] for rows in seen if rows.dtype.kind == "f"]):
        return 0
    filled = np.zeros(steps, bool)
    for rows in (*fractions, part[action_key][:]):
        filled[: len(rows)] |= np.nan_to_num(rows).reshape(len(rows), -1).any(axis=1)
    return int(np.argmax(filled[::-1]))
