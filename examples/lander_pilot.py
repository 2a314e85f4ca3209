"""Gymnasium's hand-written LunarLander pilot as an expert: `--expert examples/lander_pilot.py:act`."""

import gymnasium as gym
import numpy as np
from gymnasium.envs.box2d.lunar_lander import heuristic

_LANDER = gym.make("LunarLander-v3")  # The pilot only asks it whether actions are continuous.


def act(observation: np.ndarray) -> int:
    return int(heuristic(_LANDER, observation))
