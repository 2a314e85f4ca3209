"""Experts for the environments in toy_envs.py."""

import os

import numpy as np
from toy_envs import ACTIONS, tally


def one(observation):
    tally("COUNT_LABELS")
    return 1


def illegal(observation):
    return 7


def broken(observation):
    return observation["no such key"]


class Alternator:
    """Its answer depends on how often it has been called."""

    def __init__(self):
        self.calls = 0

    def __call__(self, observation):
        tally("COUNT_LABELS")
        self.calls += 1
        return self.calls % 2


def _side_of_picture(image):
    plane = image[0] if image.shape[0] < image.shape[2] else image[..., 0]
    return np.nonzero(plane == 255)[1].mean() > plane.shape[1] / 2


SIDE = {
    "box": lambda o: o.mean() > 0.5,
    "offset": lambda o: o[0] > 1000,
    "matrix": lambda o: o.mean() > 0.5,
    "discrete": lambda o: o >= 5,
    "multidiscrete": lambda o: o[1],
    "multibinary": lambda o: o[0],
    "tuple": lambda o: o[1],
    "dict": lambda o: o["secret"]["side"],
    **dict.fromkeys(["grey", "rgba", "frames"], _side_of_picture),
}


def sides(observation):
    """Plays `Sides` perfectly. The variable SIDES holds its two arguments, such as "box,discrete"."""
    tally("COUNT_LABELS")
    observations, actions = os.environ.get("SIDES", "box,discrete").split(",")
    return ACTIONS[actions][1][int(SIDE[observations](observation))]


def cartpole(observation):
    return int(observation @ [0.1, 0.3, 3.0, 1.0] > 0)
