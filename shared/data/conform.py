"""Checking demonstrations against spaces, and giving their columns those spaces' shapes and types."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from gymnasium.spaces import Box, Discrete

from outlearn.data.columns import Column, blocks, gather
from outlearn.data.demos import Demos
from outlearn.data.episodes import Episodes
from outlearn.envs.actions import illegal_rows, make_legal
from outlearn.envs.spaces import Leaf, Spaces, choices, describe, shape_of
from outlearn.errors import OutlearnError


def conform(
    demos: Demos, spaces: Spaces, names: Sequence[str] | None = None, *, clip_actions: bool = False
) -> Demos:
    """The demonstrations in `spaces`, or a refusal that names the first episode and row at fault.

    With `names`, only those leaves of the observations are needed and kept.
    """
    episodes = demos.episodes
    names = list(spaces.leaves if names is None else names)
    if demos.spaces is None and names == [""] and len(episodes.observations) == 1:
        # Some tools, such as robomimic, keep even a plain vector under a key.
        [before], [after] = episodes.observations.values(), episodes.final_observations.values()
        episodes = replace(episodes, observations={"": before}, final_observations={"": after})
    shared = [name for name in names if name in episodes.observations]
    if demos.spaces is not None and (misfit := demos.spaces.misfit(spaces, shared)):
        raise OutlearnError(f"its spaces do not fit: its {misfit}")
    actions = _conform_actions(episodes, episodes.actions, "action", spaces.action, clip_actions)
    labels = actions
    if episodes.labels is not episodes.actions:
        mask = episodes.labelled.reshape(-1, *[1] * (episodes.labels.ndim - 1))
        filled = np.where(mask, episodes.labels, episodes.actions)  # Rows with no label may hold anything.
        labels = _conform_actions(episodes, filled, "label", spaces.action, clip_actions)
    _refuse_first(episodes.rewards, _not_finite, episodes.locate, "the reward is not a finite number")
    conformed = replace(
        episodes,
        observations=_conform_observations(episodes.observations, spaces, names, episodes.locate),
        final_observations=_conform_observations(
            episodes.final_observations, spaces, names, lambda index: f"the end of episode {index}"
        ),
        actions=actions,
        labels=labels,
    )
    return replace(demos, episodes=conformed, spaces=spaces)


def _conform_observations(
    columns: Mapping[str, Column], spaces: Spaces, names: Sequence[str], locate: Callable[[int], str]
) -> dict[str, Column]:
    if missing := [name for name in names if name not in columns]:
        held = ", ".join(f"{name} {column.shape[1:]}".strip() for name, column in columns.items())
        wanted = describe(spaces.observation)
        detail = (
            f" (no key {missing[0]})" if missing[0] else "; list the keys to join, in order, in --obs-key"
        )
        raise OutlearnError(f"its spaces do not fit: its observations are {held}, not {wanted}{detail}")
    return {name: _conform_leaf(name, columns[name], spaces.leaves[name], locate) for name in names}


def _conform_leaf(name: str, column: Column, leaf: Leaf, locate: Callable[[int], str]) -> Column:
    what = f"observation {name}".strip()
    column = _reshape(column, leaf, what)
    _refuse_first(column, _not_finite, locate, f"the {what} is not a finite number")
    if isinstance(leaf, Box):
        return column  # Simulators often stray outside their declared bounds, so those are not enforced.
    problem = f"the {what} is outside {describe(leaf)}"
    _refuse_first(column, lambda block: illegal_rows(leaf, block), locate, problem)
    return gather(block.astype(leaf.dtype, copy=False) for block in blocks(column))


def _conform_actions(episodes: Episodes, column: Column, what: str, space: Leaf, clip: bool) -> np.ndarray:
    values = _reshape(_from_one_hot(column[:], space), space, what)[:]
    _refuse_first(values, _not_finite, episodes.locate, f"the {what} is not a finite number")
    if not (clip and isinstance(space, Box)):
        problem = f"the {what} is outside {describe(space, bounds=True)}"
        if isinstance(space, Box):
            problem += "; if it was recorded before clipping, run `outlearn-data convert --clip-actions`"
        _refuse_first(values, lambda block: illegal_rows(space, block), episodes.locate, problem)
    if not isinstance(space, Box):
        return values.astype(space.dtype, copy=False)
    if values.dtype.kind == "f" and space.dtype.kind == "f":  # Keep every digit, so that episodes replay.
        return np.clip(values, space.low, space.high).astype(values.dtype, copy=False)
    return make_legal(space, values)


def _from_one_hot(values: np.ndarray, space: Leaf) -> np.ndarray:
    """Scripts written for a classifier store each choice as a row with a single 1."""
    wide = isinstance(space, Discrete) and space.n > 1 and values.shape[1:] == (space.n,)
    if not (wide and np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all()):
        return values
    return values.argmax(axis=1) + choices(space)[0]


def _reshape(column: Column, leaf: Leaf, what: str) -> Column:
    """Allow for sides of length 1 and for flattening; any other change of shape could scramble the rows."""
    have, want = column.shape[1:], shape_of(leaf)
    if have == want:
        return column
    squeezed = [side for side in have if side != 1]
    if squeezed not in ([side for side in want if side != 1], [math.prod(want)]):
        raise OutlearnError(f"its spaces do not fit: each {what} has shape {have}, not {describe(leaf)}")
    return gather(block.reshape(len(block), *want) for block in blocks(column))


def _not_finite(block: np.ndarray) -> np.ndarray:
    if block.dtype.kind != "f":
        return np.zeros(len(block), bool)
    return ~np.isfinite(block).all(axis=tuple(range(1, block.ndim)))


def _refuse_first(
    column: Column, faulty: Callable[[np.ndarray], np.ndarray], locate: Callable[[int], str], problem: str
) -> None:
    start = 0
    for block in blocks(column):
        if (bad := np.flatnonzero(faulty(block))).size:
            value = np.array2string(block[bad[0]], threshold=8, precision=4)
            raise OutlearnError(f"{locate(start + int(bad[0]))} holds {value}: {problem}")
        start += len(block)
