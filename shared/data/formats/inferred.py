"""Spaces for data that declares none and comes with no environment: the widest that its arrays allow."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Space

from outlearn.data.columns import Column
from outlearn.data.episodes import Episodes
from outlearn.envs.spaces import MAX_ELEMENTS, Leaf, Spaces
from outlearn.errors import OutlearnError, UsageError


def infer_spaces(parts: Sequence[Episodes], action_kind: str | None) -> Spaces:
    """Only fractions show what kind the actions are: whole numbers may be choices or amounts."""
    values = np.concatenate([part.actions.ravel() for part in parts]).astype(np.float64)
    values = values[np.isfinite(values)]
    shape = parts[0].actions.shape[1:]
    if action_kind is None and not (values % 1).any():
        raise UsageError(
            "it declares no spaces, and its actions are whole numbers; name the environment with --env, "
            "or give --action-kind discrete, discrete:N or continuous"
        )
    return Spaces(_nested(parts[0].observations), _action(action_kind or "continuous", shape, values))


def doubt_about_rows(episodes: Episodes) -> str | None:
    """Why each row may be a whole episode: observations and actions share a second axis."""
    shape = episodes.actions.shape[1:]
    for column in episodes.observations.values():
        stacked = len(column.shape) > 2 and (len(shape) > 1 or column.dtype != np.uint8)  # Not just frames.
        if stacked and shape and shape[0] > 1 and column.shape[1] - shape[0] in (0, 1):
            return (
                f"observations are shaped {column.shape} and actions {episodes.actions.shape}; add "
                "--episode-axis 0 for (episode, step, ...), 1 for (step, environment, ...), or none"
            )
    return None


def parse_kind(text: str) -> tuple[str, int | None]:
    if not (match := re.fullmatch(r"continuous|discrete(?::([1-9]\d{0,6}))?", text.strip().lower())):
        raise UsageError(f"--action-kind {text}: write discrete, discrete:N or continuous")
    return match[0].partition(":")[0], int(match[1]) if match[1] else None


def _action(text: str, shape: tuple[int, ...], values: np.ndarray) -> Leaf:
    kind, count = parse_kind(text)
    if kind == "continuous":
        return Box(-np.inf, np.inf, shape or (1,), np.float32)
    start = 0 if count else int(values.min(initial=0))
    count = count or int(values.max(initial=0)) - start + 1
    if count > MAX_ELEMENTS:
        raise OutlearnError(
            f"its actions span over the limit of {MAX_ELEMENTS:,} choices; are they continuous?"
        )
    if all(side == 1 for side in shape):
        return Discrete(count, start=start)
    return MultiDiscrete(np.full(shape, count), start=np.full(shape, start))


def _nested(columns: Mapping[str, Column]) -> Space[Any]:
    if "" in columns:
        shape, dtype = columns[""].shape[1:], columns[""].dtype
        if dtype == np.uint8:
            return Box(0, 255, shape, np.uint8)
        return Box(-np.inf, np.inf, shape, np.float64 if dtype == np.float64 else np.float32)
    groups: dict[str, dict[str, Column]] = {}
    for name, column in columns.items():
        key, _, rest = name.partition("/")
        groups.setdefault(key, {})[rest] = column
    return Dict({key: _nested(group) for key, group in groups.items()})
