"""Small environments for guide, named on the command line as guide_envs.py:name."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Slide(gym.Env):
    """Push a point along a line to the origin, in 10 steps. Each step costs the distance that is left."""

    observation_space = spaces.Box(-9, 9, (1,), np.float32)

    def __init__(self, continuous=False, terminates=False):
        self.terminates = terminates
        self.action_space = (
            spaces.Box(-1, 1, (1,), np.float32) if continuous else spaces.Discrete(3, start=-1)
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps = self.np_random.choice([-1, 1]) * self.np_random.uniform(0.9, 1.1), 0
        return np.float32([self.position]), {}

    def step(self, action):
        assert self.action_space.contains(action), f"illegal action {action!r}"
        self.position += 0.25 * np.asarray(action).item()
        self.steps += 1
        flags = (self.steps == 10, False) if self.terminates else (False, self.steps == 10)
        return np.float32([self.position]), -abs(self.position), *flags, {}


def dawdler(observation):
    """Stops well short of the origin."""
    return -int(np.sign(observation[0])) if abs(observation[0]) > 0.65 else 0


class Loan(gym.Env):
    """Action 1 pays 1 and runs up a debt of 3, which no observation shows and the last step collects."""

    observation_space = spaces.Box(0, 9, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = self.debt = 0
        return np.float32([0]), {}

    def step(self, action):
        self.steps, self.debt = self.steps + 1, self.debt + 3 * action
        over = self.steps == 6
        return np.float32([self.steps]), float(action - over * self.debt), over, False, {}


def thrifty(observation):
    return 0
