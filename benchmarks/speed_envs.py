"""Dict and image versions of a task, for timing."""

import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TransformObservation


def in_parts() -> gym.Env:
    """CartPole with Dict observations."""
    half = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    space = gym.spaces.Dict(cart=half, pole=half)
    return TransformObservation(gym.make("CartPole-v1"), lambda o: {"cart": o[:2], "pole": o[2:]}, space)


def in_pixels() -> gym.Env:
    """Catch as 48 × 48 images, with actions from 0, which Stable-Baselines3 needs."""
    env = runpy.run_path(str(Path(__file__).parent.parent / "examples/pixels.py"))["Catch"]()
    env = gym.wrappers.TransformAction(env, lambda action: action - 1, gym.spaces.Discrete(3))
    return TransformObservation(env, lambda o: o["pixels"], env.observation_space["pixels"])
