"""Which key gives which action."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from outlearn.envs.actions import illegal_rows, make_legal
from outlearn.envs.spaces import Leaf, describe, shape_of
from outlearn.errors import UsageError
from outlearn.settings import setting

NO_KEY = "none"


@dataclass(frozen=True)
class KeyboardFlags:
    keys: tuple[str, ...] = setting(
        (),
        "For keyboard: a key's action, such as left=0 or up=1,0; `none` is no key. Repeats. "
        "Default: built in for the classic-control and Box2D tasks.",
        flag="--key",
        metavar="KEY=ACTION",
    )
    speed: float | None = setting(
        None, "Speed in a window, as a share of real time; at 0 each step waits for a key.", high=100
    )


@dataclass(frozen=True)
class Keymap:
    space: Leaf
    actions: Mapping[str, np.ndarray]  # By key, perhaps with NO_KEY.
    meanings: Mapping[str, str]
    speed: float = 1.0

    @property
    def keys(self) -> list[str]:
        return [key for key in self.actions if key != NO_KEY]

    @property
    def legend(self) -> list[tuple[str, str]]:
        legend = [("no key" if key == NO_KEY else key, meaning) for key, meaning in self.meanings.items()]
        return legend + ([("no key", "repeat the last")] if self._repeats else [])

    @property
    def rest(self) -> np.ndarray:
        """The action with no key down: as given, or else the legal one nearest to 0."""
        return self.actions.get(NO_KEY, make_legal(self.space, np.zeros(shape_of(self.space))))

    @property
    def _repeats(self) -> bool:
        return isinstance(self.space, Discrete) and NO_KEY not in self.actions

    def action(self, keys: Sequence[str], previous: np.ndarray) -> np.ndarray:
        """Among single choices the last key wins. In a vector, each key adds its change from rest."""
        chosen = [self.actions[key] for key in keys if key in self.actions]
        if isinstance(self.space, Discrete):
            return chosen[-1] if chosen else previous if self._repeats else self.rest
        rest = self.rest.astype(np.float64)
        return make_legal(self.space, rest + sum(action - rest for action in chosen))


def keymap_for(env_id: str, space: Leaf, given: Sequence[str]) -> Keymap:
    """The keys of --key or, with none, those built in."""
    if given:
        parsed = dict(_parse(text, space) for text in given)
        meanings = {key: ", ".join(f"{x:g}" for x in action.ravel()) for key, action in parsed.items()}
        return Keymap(space, parsed, meanings)
    built_in = tomllib.loads(resources.files("outlearn.actors").joinpath("keys.toml").read_text())
    entries = built_in.get(re.sub(r"-v\d+$", "", env_id), [{}])
    for entry in built_in.get(entries[0].get("like"), entries):
        keys = entry.get("keys", {})
        actions = {
            key: action for key, (value, _) in keys.items() if (action := _legal(value, space)) is not None
        }
        if keys and len(actions) == len(keys):
            return Keymap(
                space, actions, {key: meaning for key, (_, meaning) in keys.items()}, entry["speed"]
            )
    raise UsageError(
        f"{env_id} has no built-in keys; give each key one of its actions, {describe(space, bounds=True)}, "
        "with --key KEY=ACTION"
    )


def _parse(text: str, space: Leaf) -> tuple[str, np.ndarray]:
    key, _, numbers = text.rpartition("=")
    try:
        action = _legal([float(number) for number in numbers.strip("[] ").split(",")], space)
    except ValueError:
        action = None
    if not key or action is None:
        raise UsageError(f"--key {text}: write KEY=ACTION, with an action in {describe(space, bounds=True)}")
    return key.strip().lower(), action


def _legal(value: Any, space: Leaf) -> np.ndarray | None:
    if np.size(value) != np.prod(shape_of(space)):
        return None
    rows = np.reshape(value, (1, *shape_of(space)))
    return None if illegal_rows(space, rows).any() else np.asarray(make_legal(space, rows)[0])
