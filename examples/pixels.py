"""Catch, a task seen as pixels, and an expert that reads the true state instead.

outlearn-collect --env examples/pixels.py:Catch --expert examples/pixels.py:expert \\
    --episodes 50 --noise 0.3 -o catch.h5
outlearn-bc catch.h5 --observe pixels -o catch.safetensors
outlearn-eval catch.safetensors --import examples/pixels.py
"""

from typing import Any

import gymnasium as gym
import numpy as np

BALLS = 5  # In an episode. Each one caught earns 1.
FALL_STEPS = 16
SPEED = 0.06  # Of the paddle, in widths of the picture for each step.
REACH = 0.08  # Half the paddle's width.

Observation = dict[str, np.ndarray]


class Catch(gym.Env[Observation, int]):
    """Balls fall one at a time, against a sky of a random shade. Move the paddle left (-1) or right (1)."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, size: int = 48, render_mode: str | None = None) -> None:
        self.size, self.render_mode = size, render_mode
        self.action_space = gym.spaces.Discrete(3, start=-1)
        self.observation_space = gym.spaces.Dict(
            pixels=gym.spaces.Box(0, 255, (size, size, 3), np.uint8),
            state=gym.spaces.Box(0, 1, (2,), np.float32),
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self.sky = self.np_random.integers(0, 80, 3)
        self.paddle, self.ball = self.np_random.uniform(REACH, 1 - REACH, 2)
        self.steps = 0
        return self._observe(), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        self.paddle = min(max(self.paddle + SPEED * action, REACH), 1 - REACH)
        self.steps += 1
        reward = 0.0
        if self.steps % FALL_STEPS == 0:
            reward = float(abs(self.ball - self.paddle) <= REACH)
            self.ball = self.np_random.uniform(REACH, 1 - REACH)
        return self._observe(), reward, self.steps == BALLS * FALL_STEPS, False, {}

    def render(self) -> Any:
        def span(centre: float, reach: float) -> slice:
            return slice(round((centre - reach) * self.size), round((centre + reach) * self.size))

        picture = np.tile(np.tile(self.sky.astype(np.uint8), (self.size, 1)), (self.size, 1, 1))
        height = 0.05 + 0.9 * (self.steps % FALL_STEPS) / FALL_STEPS
        picture[span(height, 0.04), span(self.ball, 0.04)] = 255, 200, 0
        picture[span(0.97, 0.03), span(self.paddle, REACH)] = 120, 220, 255
        return picture

    def _observe(self) -> Observation:
        return {"pixels": self.render(), "state": np.array([self.paddle, self.ball], np.float32)}


def expert(observation: Observation) -> int:
    paddle, ball = observation["state"]
    return 0 if abs(ball - paddle) <= SPEED / 2 else 1 if ball > paddle else -1
