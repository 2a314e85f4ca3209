"""Environments for dagger_questions.py."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

LEFT, RIGHT, CLIMB = range(3)


class Ridge(gym.Env[np.ndarray, int]):
    """Lean into each gust, or slip off the ridge. Every step that ends off it costs 1; climbing takes one.

    The observation is the gust, in three dimensions, and whether the walker has slipped.
    """

    observation_space = spaces.Box(-1, 1, (4,), np.float32)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        return self._observe(slipped=False), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        slipped = action != walker(self.state)
        return self._observe(slipped), -float(slipped), False, False, {}

    def _observe(self, slipped: bool) -> np.ndarray:
        self.state = self.np_random.uniform(-1, 1, 4).astype(np.float32)
        self.state[3] = slipped
        return self.state


def walker(observation: np.ndarray) -> int:
    """The expert, who never slips, and so never shows how to climb."""
    x, y, z, slipped = observation.tolist()
    return CLIMB if slipped else RIGHT if x + y + z > 0 else LEFT


def biased_hopper(joint: int, bias: float) -> gym.Env[Any, Any]:
    """A hopper whose one motor always gives `bias` more than it was asked for, within its limits."""
    env, shift = gym.make("Hopper-v5"), bias * np.eye(3, dtype=np.float32)[joint]
    return gym.wrappers.TransformAction(env, lambda action: (action + shift).clip(-1, 1), env.action_space)
