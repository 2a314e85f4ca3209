"""Where episodes end, and how, from whichever marks a table has. Ends are the rows after last steps."""

from collections.abc import Callable, Sequence

import numpy as np

from outlearn.data.formats.flags import ReadFlags
from outlearn.data.formats.names import called, one_named
from outlearn.data.formats.table import Table, check_rows, read_values
from outlearn.errors import OutlearnError

_UNITS = ("episode", "ep", "traj", "trajectory")
_IDS = [unit + end for unit in _UNITS for end in ("", "s", "_id", "id", "_ids", "_idx", "_index", "_num")]
_IDS += ["episode_number", "episode_no"]
_STARTS = ("episode_starts", "episode_start", "is_first", "new_episode")
_ENDS = ("episode_terminals", "episode_ends", "episode_end", "is_last")
LENGTHS = ("lengths", "episodes_length", "ep_lens", *(f"{unit}_lengths" for unit in _UNITS))
_COUNTERS = ("step", "steps", "t", "timestep", "timesteps", "time_step", "frame_index")
_DONES = ("done", "dones", "is_done", "dones_float")
_TERMINALS = ("terminals", "terminal", "terminated", "terminateds", "terminations", "is_terminal")
_TIMEOUTS = ("timeouts", "timeout", "truncated", "truncateds", "truncations")
_SEEDS = ("seed", "seeds", "episode_seed", "episode_seeds", "episodes_seed")


def stated_ends(table: Table, flags: ReadFlags, steps: int) -> np.ndarray | None:
    """The ends by marks that exist only to delimit episodes, which must agree; flags overrule them."""
    if (flags.episode_key or "").lower() == "none":
        return np.array([steps])
    kinds: list[tuple[str | None, str, Sequence[str], Callable[[Table, str, int], np.ndarray]]] = [
        (flags.episode_key, "--episode-key", _IDS, _by_ids),
        (flags.start_key, "--start-key", _STARTS, _by_starts),
        (flags.done_key, "--done-key", _ENDS, _by_ends),
        (None, "", LENGTHS, _by_lengths),
        (None, "", ["indices"] if "acts" in table else [], read_splits),
    ]
    marks = {one_named(table, given, flag): read for given, flag, _, read in kinds if given}
    marks = marks or {
        key: read
        for _, _, names, read in kinds
        for key in called(table, names)
        if hasattr(table[key], "text") or table[key].shape
    }
    readings = {key: closed(read(table, key, steps), steps) for key, read in marks.items()}
    first = next(iter(readings), None)
    for key, ends in readings.items():
        if first and (differing := np.setxor1d(ends, readings[first])).size:
            raise OutlearnError(
                f"{first} and {key} disagree on whether an episode begins at row {differing[0]}; "
                "choose one with --episode-key, --start-key or --done-key"
            )
    return readings[first] if first else None


def flagged_ends(table: Table, steps: int) -> np.ndarray | None:
    """The ends by termination and timeout, or else by a counter of steps that starts again."""
    if keys := called(table, (*_DONES, *_TERMINALS, *_TIMEOUTS)):
        flagged = [np.flatnonzero(_truth(table, key, steps)) + 1 for key in keys]
        return closed(np.concatenate(flagged), steps)
    for key in called(table, _COUNTERS):
        if _is_list(table, key, steps):
            counter = read_values(table, key)
            restarts = np.flatnonzero(counter[1:] < counter[:-1]) + 1
            if restarts.size and (counter[restarts] == counter.min()).all():
                return closed(restarts, steps)
    return None


def endings(table: Table, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each episode, whether it terminated, and whether it was cut short."""

    def at_the_end(names: Sequence[str]) -> np.ndarray:
        marked = np.zeros(len(ends), bool)
        for key in called(table, names):
            if not table[key].shape:
                marked |= bool(table[key][()])
            elif len(table[key]) == len(ends):
                marked |= _truth(table, key, len(ends))
            else:
                marked |= _truth(table, key, int(ends[-1]))[ends - 1]
        return marked

    timeouts = at_the_end(_TIMEOUTS)
    terminated = at_the_end(_TERMINALS) if called(table, _TERMINALS) else at_the_end(_DONES) & ~timeouts
    return terminated, timeouts | ~terminated


def seeds(table: Table, ends: np.ndarray) -> np.ndarray | None:
    """Each episode's seed. One that several episodes share is a run's, and replays nothing."""
    for key in called(table, _SEEDS):
        if _is_list(table, key, len(ends), ends[-1]):
            values = read_values(table, key)
            values = values if len(values) == len(ends) else values[ends - 1]
            if len(np.unique(values)) == len(values) and ((values >= 0) & (values < 2**53)).all():
                return values.astype(np.int64)
    return None


def closed(ends: np.ndarray, steps: int) -> np.ndarray:
    """Rows after the last mark are an episode too."""
    return np.union1d(ends[ends > 0], [steps]).astype(np.int64)


def read_splits(table: Table, key: str, steps: int) -> np.ndarray:
    rows = read_values(table, key)
    if not ((rows >= 0) & (rows <= steps) & (rows % 1 == 0)).all() or (rows[1:] <= rows[:-1]).any():
        raise OutlearnError(f"{key} does not hold rising row numbers up to {steps:,}, the number of actions")
    return rows.astype(np.int64)


def _is_list(table: Table, key: str, *lengths: int) -> bool:
    """Whether a column that is only a hint holds numbers: one called `t` may as well hold dates."""
    try:
        return table[key].dtype.kind in "iuf" and table[key].shape in [(length,) for length in lengths]
    except OutlearnError:
        return False


def _by_ids(table: Table, key: str, steps: int) -> np.ndarray:
    ids = np.array(table[key].text) if hasattr(table[key], "text") else table[key][:].reshape(-1)
    check_rows(key, len(ids), "the actions", steps)
    if hasattr(table[key], "text"):  # A spreadsheet may name the episode in its first row only.
        ids = ids[np.maximum.accumulate(np.where(ids != "", np.arange(steps), 0))]
    ends = np.flatnonzero(ids[1:] != ids[:-1]) + 1
    if len(ends) >= max(len(np.unique(ids)), steps / 2):
        raise OutlearnError(f"the episodes in {key} are interleaved; sort the rows by episode and then step")
    return ends


def _by_starts(table: Table, key: str, steps: int) -> np.ndarray:
    if len(table[key]) < steps and read_values(table, key).max(initial=0) > 1:
        return read_splits(table, key, steps)
    return np.flatnonzero(_truth(table, key, steps))


def _by_ends(table: Table, key: str, steps: int) -> np.ndarray:
    if len(table[key]) < steps and read_values(table, key)[-1:].tolist() == [steps]:
        return read_splits(table, key, steps)
    return np.flatnonzero(_truth(table, key, steps)) + 1


def _by_lengths(table: Table, key: str, steps: int) -> np.ndarray:
    lengths = read_values(table, key)
    if lengths.sum() != steps or lengths.min() < 1 or (lengths % 1).any():
        raise OutlearnError(f"{key} adds up to {lengths.sum():,} steps, but there are {steps:,} actions")
    return np.cumsum(lengths.astype(np.int64))


def _truth(table: Table, key: str, rows: int) -> np.ndarray:
    values = read_values(table, key)
    check_rows(key, len(values), "the actions", rows)
    if (other := np.flatnonzero((values != 0) & (values != 1))).size:
        raise OutlearnError(f"row {other[0]} of {key} holds {values[other[0]]}; make it true or false")
    return values != 0
