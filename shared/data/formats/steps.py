"""From tables to episodes: the part that every adapter shares."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from outlearn.data.columns import Column, rows_per_block, take
from outlearn.data.demos import Demos, bill_for_recording
from outlearn.data.episodes import Episodes, concatenate
from outlearn.data.formats import marks, names
from outlearn.data.formats.flags import ReadFlags
from outlearn.data.formats.stacked import unstack
from outlearn.data.formats.table import Table, check_rows, read_column, read_values
from outlearn.envs.environment import EnvSpec
from outlearn.errors import OutlearnError
from outlearn.files.versions import naming


def undeclared(episodes: Episodes, format: str, env: EnvSpec | None = None, **details: Any) -> Demos:
    """Another tool's recording, which says nothing of its spaces."""
    origin = {"format": format, "declares_spaces": False, **details}
    return Demos(episodes, None, env, bill_for_recording(episodes), [origin])


def read_arrays(table: Table, flags: ReadFlags) -> Episodes:
    """Arrays that hold all the episodes: end to end, along an axis, or under numbered keys."""
    while len(tops := {key.partition("/")[0] for key in table}) == 1 and all("/" in key for key in table):
        if any(key.strip("/").startswith(f"{min(tops)}/") for key in flags.action_key):
            break
        table = {key.partition("/")[2]: array for key, array in table.items()}
    if flags.episode_axis in ("0", "1"):
        return join_alike(read_steps(part, flags) for part in unstack(table, flags))
    return read_numbered(table, flags) if _is_numbered(table, flags) else read_steps(table, flags)


def read_numbered(table: Table, flags: ReadFlags) -> Episodes:
    parts = names.split_by_episode(table)
    return read_each(((f"episode {index}", part) for index, part in parts.items()), flags)


def read_each(tables: Iterable[tuple[str, Table]], flags: ReadFlags) -> Episodes:
    """One named table for each episode."""

    def episodes() -> Iterator[Episodes]:
        for name, table in tables:
            with naming(name):
                yield read_steps(table, flags, one_episode=True)

    return join_alike(episodes())


def join_alike(parts: Iterable[Episodes]) -> Episodes:
    def checked() -> Iterator[Episodes]:
        first = None
        for index, part in enumerate(parts):
            shapes = {f"observation {leaf}".strip(): c.shape[1:] for leaf, c in part.observations.items()}
            shapes["action"] = part.actions.shape[1:]
            if shapes != (first := first or shapes):
                raise OutlearnError(f"episode {index} holds {shapes}, but episode 0 {first}; make them alike")
            yield part
        if first is None:
            raise OutlearnError("it holds no episodes; record some")

    return concatenate(checked())


def read_steps(table: Table, flags: ReadFlags, *, one_episode: bool = False) -> Episodes:
    pick, action_keys = (
        names.find_observations(table, flags.obs_key),
        names.find_actions(table, flags.action_key),
    )
    actions = read_column(table, action_keys)[:]
    if not (steps := len(actions)):
        raise OutlearnError("it holds no steps; record some")
    rewards = None
    if reward_key := names.find_rewards(table, flags.reward_key):
        rewards = read_values(table, reward_key).astype(np.float64)
        check_rows(reward_key, len(rewards), action_keys[0], steps, ", or leave it out by --reward-key none")
    observations = {leaf: read_column(table, keys) for leaf, keys in pick.items()}
    following = {leaf: read_column(table, keys) for leaf, keys in names.find_next(table, pick).items()}
    ends = np.array([steps]) if one_episode else marks.stated_ends(table, flags, steps)
    if ends is None:
        ends = marks.flagged_ends(table, steps)
        ends = _with_breaks(ends, observations, following, steps)
    # With no marks at all, one observation too many may be the last state, or a lost action anywhere.
    with_finals = ends is not None and all(len(c) == steps + len(ends) for c in observations.values())
    ends = np.array([steps]) if ends is None else ends
    lengths, finals = np.diff(ends, prepend=0), None
    if with_finals:
        episode = np.arange(len(ends))
        finals = {leaf: take(column, ends + episode) for leaf, column in observations.items()}
        rows = np.arange(steps) + np.repeat(episode, lengths)
        observations = {leaf: take(column, rows) for leaf, column in observations.items()}
    for leaf, column in observations.items():
        if len(column) == steps + 1 and len(ends) == 1:
            raise OutlearnError(
                f"{pick[leaf][0]} has {steps + 1:,} rows but {action_keys[0]} has {steps:,}, so row "
                f"{steps} is incomplete; if this is one episode with its final state, add --episode-key none"
            )
        check_rows(pick[leaf][0], len(column), action_keys[0], steps)
    if following and not with_finals and not _after_reset(observations, following, ends):
        finals = {leaf: take(column, ends - 1) for leaf, column in following.items()}
    terminated, truncated = marks.endings(table, ends)
    return Episodes.of(
        observations,
        actions,
        lengths,
        rewards=rewards,
        terminated=terminated,
        truncated=truncated,
        seeds=marks.seeds(table, ends),
        final_observations=finals,
    )


def _with_breaks(
    ends: np.ndarray | None, observations: Mapping[str, Column], following: Mapping[str, Column], steps: int
) -> np.ndarray | None:
    """An episode also ends where a row does not start from the state that the one before led to."""
    if not following or any(len(column) != steps for column in following.values()):
        return ends
    broken = np.zeros(steps - 1, bool)
    for leaf, column in following.items():
        for start in range(0, steps - 1, size := max(1, rows_per_block(column) // 16)):
            stop = min(start + size, steps - 1)
            same = np.isclose(column[start:stop], observations[leaf][start + 1 : stop + 1], 1e-4, 1e-6, True)
            broken[start:stop] |= ~same.reshape(len(same), -1).all(axis=1)
    if broken.sum() > steps / 2:  # Shuffled transitions, which have no episodes to find.
        return ends
    breaks = np.flatnonzero(broken) + 1
    return marks.closed(breaks if ends is None else np.concatenate([ends, breaks]), steps)


def _after_reset(
    observations: Mapping[str, Column], following: Mapping[str, Column], ends: np.ndarray
) -> bool:
    """Vector environments give the next episode's first state in place of the final one."""
    starts = ends[:-1][:16]
    return starts.size > 0 and all(
        np.array_equal(column[starts - 1], observations[leaf][starts]) for leaf, column in following.items()
    )


def _is_numbered(table: Table, flags: ReadFlags) -> bool:
    """Whether numbers in the keys count episodes. They may also count the entries of a vector."""
    first = next(iter(names.split_by_episode(table).values()), {})
    if any(key in table for text in flags.action_key for key in text.split(",")):
        return False
    acts = any(key in first for text in flags.action_key for key in text.split(","))
    acts = acts or bool(names.called(first, names.ACTIONS))
    return acts and any(len(array.shape) > 1 for array in first.values())
