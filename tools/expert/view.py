"""An environment as Stable-Baselines3 can take it: flat keys, choices counted from 0, actions near ±1."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

from outlearn.actors.sb3_zip import is_picture
from outlearn.envs.actions import centre_and_reach, for_environment, make_legal
from outlearn.envs.spaces import Leaf, Spaces, choices, shape_of, width
from outlearn.errors import OutlearnError, explain

_SMALLEST_IMAGE = 36  # NatureCNN's convolutions leave nothing of a smaller one.
_FAR = 1e30  # Stable-Baselines3 wants finite bounds on actions.


class View(gym.Env[Any, Any]):
    """Every episode starts from `next_seed()`, whatever seed Stable-Baselines3 suggests."""

    def __init__(self, env: gym.Env[Any, Any], spaces: Spaces, next_seed: Callable[[], int]) -> None:
        self._env, self._spaces, self._next_seed = env, spaces, next_seed
        self._leaves = [(name, spaces.paths[name], _first(leaf)) for name, leaf in spaces.leaves.items()]
        self._plain = {name: _plain(leaf) for name, leaf in spaces.leaves.items()}
        self.observation_space = self._plain[""] if "" in self._plain else Dict(dict(self._plain))
        self.action_space = saved = saved_action_space(spaces.action)
        self._units = _first(spaces.action), np.ones((), np.int64)
        if isinstance(saved, Box):
            centre, reach = self._units = centre_and_reach(saved)
            low, high = (((bound - centre) / reach).astype(np.float32) for bound in (saved.low, saved.high))
            self.action_space = Box(low, high)
        self._return = 0.0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        seed, self._return = self._next_seed(), 0.0
        try:
            observation, _ = self._env.reset(seed=seed)
        except Exception as error:
            raise explain(error, f"the environment's reset(seed={seed})") from None
        return self._convert(observation), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        space = self._spaces.action
        actions = (self._units[0] + self._units[1] * action).reshape(1, *shape_of(space))
        [action] = for_environment(
            space, actions if isinstance(space, Discrete) else make_legal(space, actions)
        )
        try:
            observation, reward, terminated, truncated, _ = self._env.step(action)
        except Exception as error:
            raise explain(error, "the environment") from None
        reward = reward.item() if isinstance(reward, np.ndarray) else float(reward)
        self._return += reward
        info = {"return": self._return} if terminated or truncated else {}
        return self._convert(observation), reward, bool(terminated), bool(truncated), info

    def close(self) -> None:
        self._env.close()

    def _convert(self, observation: Any) -> Any:
        values = {}
        for name, path, first in self._leaves:
            value, plain = observation, self._plain[name]
            try:
                for key in path:
                    value = value[key]
                value = np.ravel(value) - first if first.ndim else value
                values[name] = np.array(value, plain.dtype).reshape(shape_of(plain))
            except (LookupError, TypeError, ValueError) as error:
                raise OutlearnError(f"an observation does not match its space: {error!r}") from error
        return values.get("", values)


def saved_action_space(space: Leaf) -> Leaf:
    """The action space in the zip: in the environment's own units, where those are continuous."""
    if isinstance(space, Box):
        low, high = (
            b.astype(np.float64).clip(-_FAR, _FAR).astype(np.float32) for b in (space.low, space.high)
        )
        return Box(np.atleast_1d(low), np.atleast_1d(high))
    return _plain(space)


def is_for_cnn(leaf: Leaf) -> bool:
    return is_picture(leaf) and sorted(shape_of(leaf))[1] >= _SMALLEST_IMAGE


def _plain(leaf: Leaf) -> Leaf:
    """A new space, since the environment's own may be a subclass or hold a used generator."""
    if isinstance(leaf, Box):
        dtype: Any = leaf.dtype if is_for_cnn(leaf) or leaf.dtype == np.float64 else np.float32
        low, high = (np.atleast_1d(bound).astype(dtype) for bound in (leaf.low, leaf.high))
        return Box(low, high, dtype=dtype)
    if isinstance(leaf, MultiBinary):
        return MultiBinary(width(leaf) // 2)
    return Discrete(int(leaf.n)) if isinstance(leaf, Discrete) else MultiDiscrete(choices(leaf)[1])


def _first(leaf: Leaf) -> np.ndarray:
    return np.zeros(()) if isinstance(leaf, Box) else choices(leaf)[0]
