"""Small environments whose right answers are known. Each is named on the command line as toy_envs.py:name."""

import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def tally(name):
    """Count an event, across processes, in the file that an environment variable names. Gives the count."""
    if path := os.environ.get(name):
        with Path(path).open("ab") as file:
            file.write(b".")
            file.flush()
            return file.tell()
    return 0


class Counter(gym.Env):
    """Shows its step count, always in the same buffer. Action 1 earns 1."""

    observation_space = spaces.Box(0, 1000, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, length=5, delay=0.0, fault=None, fault_at=0):
        self.length, self.delay, self.fault, self.fault_at = length, delay, fault, fault_at
        self.buffer = np.zeros(1, np.float32)
        tally("COUNT_INSTANCES")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.buffer[0] = 0
        self.this_length = (5, 500)[seed % 2] if self.length == "by_seed" else self.length
        return self.buffer, {}

    def step(self, action):
        assert self.action_space.contains(action) and self.buffer[0] < self.this_length
        time.sleep(self.delay) if self.delay else None
        reward = float(np.sum(action))
        if tally("COUNT_STEPS") == self.fault_at and self.fault:
            if self.fault == "raise":
                raise RuntimeError("the motor overheated")
            if self.fault == "nan":
                reward = float("nan")
            else:
                os.kill(os.getpid(), getattr(signal, self.fault))
        self.buffer += 1
        over = bool(self.buffer[0] == self.this_length)
        return self.buffer, reward, over, False, {"success": action == 1} if over else {}


class Dial(Counter):
    """The action is a number from 0 to 1, and earns that much."""

    action_space = spaces.Box(0, 1, (1,), np.float32)


class OnlyOne(Counter):
    """A robot: a second instance, or one in another process, is an error."""

    importer, built = os.getpid(), False

    def __init__(self):
        if OnlyOne.built or os.getpid() != OnlyOne.importer:
            raise RuntimeError("the robot is in use")
        OnlyOne.built = True
        super().__init__()


class Constant(gym.Env):
    """Reward 1 for ever, unless it `ends` at each step with that probability."""

    observation_space = spaces.Box(-1, 1, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, ends=0.0):
        self.ends = ends

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), 1.0, bool(self.np_random.random() < self.ends), False, {}


def _picture(shape, dtype=np.uint8):
    def draw(side, rng):
        image = rng.integers(0, 40, shape).astype(dtype)
        plane = image[0] if len(shape) == 3 and shape[0] < shape[2] else image
        top, left = rng.integers(plane.shape[0] - 8), rng.integers(8) + side * (plane.shape[1] - 16)
        plane[top : top + 8, left : left + 8] = 255
        return image

    return spaces.Box(0, 255, shape, dtype), draw


def _noise(rng, size=2):
    return rng.normal(size=size).astype(np.float32)


_FREE = spaces.Box(-np.inf, np.inf, (2,), np.float32)
OBSERVATIONS = {
    "box": (_FREE, lambda side, rng: _noise(rng) * 0.1 + side),
    "offset": (spaces.Box(0, 2000, (1,), np.float64), lambda side, rng: np.array([999.99 + 0.02 * side])),
    "matrix": (spaces.Box(-9, 9, (2, 3)), lambda side, rng: _noise(rng, (2, 3)) * 0.1 + side),
    "discrete": (spaces.Discrete(4, start=3), lambda side, rng: 3 + 2 * side + int(rng.integers(2))),
    "multidiscrete": (spaces.MultiDiscrete([3, 2]), lambda side, rng: np.array([rng.integers(3), side])),
    "multibinary": (spaces.MultiBinary(2), lambda side, rng: np.array([side, rng.integers(2)], np.int8)),
    "tuple": (spaces.Tuple((_FREE, spaces.Discrete(2))), lambda side, rng: (_noise(rng), side)),
    "dict": (
        spaces.Dict(hint=_FREE, secret=spaces.Dict(side=spaces.Discrete(2)), static=_FREE),
        lambda side, rng: {"hint": _noise(rng) * 0.1 + side, "secret": {"side": side}, "static": _noise(rng)},
    ),
    "grey": _picture((64, 64, 1)),
    "rgba": _picture((64, 64, 4)),
    "frames": _picture((4, 84, 84)),
    "text": (spaces.Text(5), None),
}
ACTIONS = {  # A space, and the right action for each side.
    "discrete": (spaces.Discrete(2), [0, 1]),
    "offset": (spaces.Discrete(3, start=-1), [-1, 1]),
    "multidiscrete": (spaces.MultiDiscrete([3, 2], start=[1, 0]), [[1, 1], [3, 0]]),
    "multibinary": (spaces.MultiBinary(3), [[1, 0, 0], [0, 1, 0]]),
    "box": (spaces.Box(np.float32([0, -5]), np.float32([100, -1])), [[70, -2], [20, -4]]),
    "unbounded": (spaces.Box(-np.inf, np.inf, (1,), np.float32), [[0.5], [-0.5]]),
    "dict": (spaces.Dict(arm=spaces.Discrete(2)), None),
}


class Sides(gym.Env):
    """Each observation shows a side, left or right, and the action for that side earns 1. Ten steps."""

    def __init__(self, observations="box", actions="discrete"):
        self.observation_space, self.draw = OBSERVATIONS[observations]
        self.action_space, self.answers = ACTIONS[actions]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.show(), {}

    def show(self):
        self.side = int(self.np_random.integers(2))
        return self.draw(self.side, self.np_random)

    def step(self, action):
        assert self.action_space.contains(action), f"illegal action {action!r}"
        print("chatter from the environment") if self.steps == 0 else None
        space, reach = self.action_space, 1.0
        if isinstance(space, spaces.Box) and space.is_bounded():
            reach = (space.high - space.low) / 2
        error = np.abs((np.asarray(action) - self.answers[self.side]) / reach).mean()
        reward = 1.0 - error if isinstance(space, spaces.Box) else float(error == 0)
        self.steps += 1
        return self.show(), reward, self.steps == 10, False, {}


gym.register("Counter-v0", Counter)
