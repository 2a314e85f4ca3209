"""Observation and action spaces: which are supported, whether two fit, and their form in files.

Dict and Tuple observations are handled as flat *leaves*, named by their path ("arm/joints", "0").
Any other observation is a single leaf named "".
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple

from outlearn.errors import OutlearnError

MAX_NESTING = 8
MAX_LEAVES = 1024
MAX_ELEMENTS = 2**24  # In one observation or action, counting each choice of a discrete value.

Leaf = Box | Discrete | MultiDiscrete | MultiBinary
KeyPath = tuple[Any, ...]


@dataclass(frozen=True)
class Spaces:
    """What one agent sees and does. `agents` names the members of a team, and is empty otherwise."""

    observation: Space[Any]
    action: Leaf
    agents: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.action, Leaf):
            raise OutlearnError(
                f"{type(self.action).__name__} actions are not supported; "
                "wrap the environment to take Discrete, MultiDiscrete, MultiBinary or Box actions"
            )
        if not 0 < len(self.leaves) <= MAX_LEAVES:
            raise OutlearnError(f"observations must have 1 to {MAX_LEAVES} parts, not {len(self.leaves)}")
        _check_size(sum(width(leaf) for leaf in self.leaves.values()))
        _check_size(width(self.action))

    @cached_property
    def paths(self) -> dict[str, KeyPath]:
        return {_name(path): path for path, _ in _walk(self.observation)}

    @cached_property
    def leaves(self) -> dict[str, Leaf]:
        return dict(sorted((_name(path), leaf) for path, leaf in _walk(self.observation)))

    def stack(self, observations: Sequence[Any]) -> dict[str, np.ndarray]:
        """Raw observations as one column for each leaf, in the leaf's type unless that would lose digits."""
        columns = stack_leaves(observations, self.paths)
        for name, leaf in self.leaves.items():
            column = columns[name]
            check_shape(name, column, shape_of(leaf))
            lossy = column.dtype.kind == "f" and isinstance(leaf, Box)
            columns[name] = column.astype(np.result_type(column, leaf.dtype) if lossy else leaf.dtype)
        return columns

    def unstack(self, columns: Mapping[str, Any], row: int) -> Any:
        """One row of the columns, as the environment would give it."""
        return _rebuild(self.observation, (), columns, row)

    def select(self, keys: Sequence[str]) -> list[str]:
        """The leaves at or under the given keys; all of them if none is given."""
        for key in keys:
            if not any(_is_under(name, key) for name in self.leaves):
                known = ", ".join(self.leaves) or "none, as they are not a Dict"
                raise OutlearnError(f"--observe {key}: no such key in the observations (keys: {known})")
        return [name for name in self.leaves if not keys or any(_is_under(name, key) for key in keys)]

    def misfit(self, other: "Spaces", names: Sequence[str] | None = None) -> str | None:
        """Why what was made for these spaces cannot be used in `other`, judging only the named leaves."""
        for name in self.leaves if names is None else names:
            mine, theirs = self.leaves[name], other.leaves.get(name)
            if theirs is None:
                return f"observations are {describe(self.observation)}, not {describe(other.observation)}"
            if not (mine.shape == theirs.shape if isinstance(mine, Box) else _same_choices(mine, theirs)):
                return f"observations{_at(name)} are {describe(mine)}, not {describe(theirs)}"
        if not _actions_fit(self.action, other.action):
            return f"actions are {describe(self.action, bounds=True)}, not {describe(other.action, True)}"
        return None

    def to_json(self) -> dict[str, Any]:
        team = {"agents": list(self.agents)} if self.agents else {}
        return {"observation": _encode(self.observation), "action": _encode(self.action), **team}

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> "Spaces":
        agents = tuple(str(agent) for agent in stored.get("agents", ()))
        _check_size(_declared_size(stored["observation"]) + _declared_size(stored["action"]))
        return Spaces(_decode(stored["observation"]), _decode(stored["action"]), agents)


def stack_leaves(observations: Sequence[Any], paths: Mapping[str, KeyPath]) -> dict[str, np.ndarray]:
    columns = {}
    for name, path in paths.items():
        values = observations
        try:
            for key in path:
                values = [value[key] for value in values]
            columns[name] = np.array(values)
        except (LookupError, TypeError, ValueError) as error:
            raise OutlearnError(f"an observation{_at(name)} does not match its space: {error!r}") from error
    return columns


def check_shape(name: str, column: np.ndarray, shape: tuple[int, ...]) -> None:
    if column.shape[1:] != shape:
        raise OutlearnError(
            f"an observation{_at(name)} has shape {column.shape[1:]}, but its space declares {shape}"
        )


def shape_of(leaf: Leaf) -> tuple[int, ...]:
    return tuple(int(side) for side in leaf.shape or ())


def choices(leaf: Leaf) -> tuple[np.ndarray, np.ndarray]:
    """For each value of a discrete leaf, flattened: its first choice and its number of choices."""
    if isinstance(leaf, Discrete):
        return np.array([leaf.start], np.int64), np.array([leaf.n], np.int64)
    if isinstance(leaf, MultiDiscrete):
        return leaf.start.astype(np.int64).ravel(), leaf.nvec.astype(np.int64).ravel()
    size = math.prod(shape_of(leaf))
    return np.zeros(size, np.int64), np.full(size, 2, np.int64)


def width(leaf: Leaf) -> int:
    """How many numbers a network needs for this leaf: its size, or its one-hot size."""
    return math.prod(shape_of(leaf)) if isinstance(leaf, Box) else sum(choices(leaf)[1].tolist())


def describe(space: Space[Any], bounds: bool = False) -> str:
    """A short, one-line name for messages."""
    if isinstance(space, Dict):
        return "Dict(" + ", ".join(f"{key}: {describe(part)}" for key, part in space.items()) + ")"
    if isinstance(space, Tuple):
        return "Tuple(" + ", ".join(describe(part) for part in space) + ")"
    if isinstance(space, Box) and not bounds:
        return f"Box{shape_of(space)}"
    return " ".join(repr(space).split())


def _walk(space: Space[Any], path: KeyPath = ()) -> Iterator[tuple[KeyPath, Leaf]]:
    if isinstance(space, Leaf):
        yield path, space
    elif isinstance(space, Dict | Tuple):
        _check_nesting(len(path))
        for key, part in space.items() if isinstance(space, Dict) else enumerate(space):
            yield from _walk(part, (*path, key))
    else:
        raise OutlearnError(
            f"{type(space).__name__} observations{_at(_name(path))} are not supported; wrap the environment "
            "to give Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of those"
        )


def _rebuild(space: Space[Any], path: KeyPath, columns: Mapping[str, Any], row: int) -> Any:
    if isinstance(space, Dict):
        return {key: _rebuild(part, (*path, key), columns, row) for key, part in space.items()}
    if isinstance(space, Tuple):
        return tuple(_rebuild(part, (*path, key), columns, row) for key, part in enumerate(space))
    value = columns[_name(path)][row : row + 1][0]
    return int(value) if isinstance(space, Discrete) else np.array(value)


def _name(path: KeyPath) -> str:
    return "/".join(str(key) for key in path)


def _at(name: str) -> str:
    return f" at key {name}" if name else ""


def _is_under(name: str, key: str) -> bool:
    return name == key or name.startswith(key + "/")


def _same_choices(mine: Leaf, theirs: Leaf) -> bool:
    if isinstance(theirs, Box) or mine.shape != theirs.shape:
        return False
    return all(np.array_equal(a, b) for a, b in zip(choices(mine), choices(theirs), strict=True))


def _actions_fit(mine: Leaf, theirs: Leaf) -> bool:
    if not isinstance(mine, Box):
        return _same_choices(mine, theirs)
    if not isinstance(theirs, Box) or mine.shape != theirs.shape:
        return False
    # Data that came with no environment declares no bounds, and takes on those of the first one it meets.
    unbounded = not (mine.bounded_below.any() or mine.bounded_above.any())
    return unbounded or (np.allclose(mine.low, theirs.low) and np.allclose(mine.high, theirs.high))


def _check_size(elements: int) -> None:
    if elements > MAX_ELEMENTS:
        raise OutlearnError(f"a space of {elements:,} elements is over the limit of {MAX_ELEMENTS:,}")


def _check_nesting(depth: int) -> None:
    if depth >= MAX_NESTING:
        raise OutlearnError(f"observations are nested deeper than the limit of {MAX_NESTING} levels")


def _declared_size(stored: Mapping[str, Any], depth: int = 0) -> int:
    """The elements that a stored space declares, found without allocating them."""
    if "parts" not in stored:
        return math.prod(max(int(side), 1) for side in stored["shape"])
    _check_nesting(depth)
    return sum(_declared_size(part, depth + 1) for part in stored["parts"])


def _encode(space: Space[Any]) -> dict[str, Any]:
    if isinstance(space, Dict):
        return {"type": "Dict", "keys": list(space), "parts": [_encode(part) for part in space.values()]}
    if isinstance(space, Tuple):
        return {"type": "Tuple", "parts": [_encode(part) for part in space]}
    assert isinstance(space, Leaf)
    common = {"shape": shape_of(space), "dtype": str(space.dtype)}
    if isinstance(space, Box):
        return {"type": "Box", **common, "low": _encode_bound(space.low), "high": _encode_bound(space.high)}
    if isinstance(space, MultiBinary):
        return {"type": "MultiBinary", **common}
    start, count = choices(space)
    kind = "Discrete" if isinstance(space, Discrete) else "MultiDiscrete"
    return {"type": kind, **common, "start": start.tolist(), "n": count.tolist()}


def _encode_bound(bound: np.ndarray) -> list[Any]:
    """One value if all are alike. JSON has no infinity, so that is spelt as text, which NumPy reads back."""
    values = bound.ravel()
    values = values[:1] if (values == values[:1]).all() else values
    return [value if math.isfinite(value) else str(value) for value in values.tolist()]


def _decode(stored: Mapping[str, Any]) -> Any:
    kind = stored["type"]
    if kind in ("Dict", "Tuple"):
        parts = [_decode(part) for part in stored["parts"]]
        return Tuple(parts) if kind == "Tuple" else Dict(list(zip(stored["keys"], parts, strict=True)))
    shape, dtype = tuple(stored["shape"]), np.dtype(stored["dtype"]).type

    def array(key: str) -> np.ndarray:
        return np.broadcast_to(np.array(stored[key], dtype), math.prod(shape)).reshape(shape).copy()

    if kind == "Box":
        return Box(array("low"), array("high"), shape, dtype)
    if kind == "Discrete":
        return Discrete(stored["n"][0], start=stored["start"][0], dtype=dtype)
    if kind == "MultiDiscrete":
        return MultiDiscrete(array("n"), dtype, start=array("start"))
    if kind == "MultiBinary":
        return MultiBinary(shape[0] if len(shape) == 1 else shape)
    raise ValueError(f"unknown space {kind}")
