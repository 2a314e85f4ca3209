"""Experience as the model sees it: each observation is one flat vector, in the environment's own units."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import MultiDiscrete

from outlearn.data.columns import Column
from outlearn.data.episodes import Episodes
from outlearn.envs.actions import bounds, make_legal
from outlearn.policy.distributions import Categorical, Gaussian
from outlearn.policy.features import one_hot
from outlearn.policy.policy import Policy


class Coding:
    """A state is the numbers that the policy observes, and then its discrete choices, one-hot."""

    def __init__(self, policy: Policy) -> None:
        self._shapes, self._distribution = policy.features.shapes, policy.distribution
        self._action_space, self._choices = policy.spaces.action, policy.features.one_hot
        self._numeric = [name for name in self._shapes if name not in self._choices]
        self.numbers = sum(math.prod(self._shapes[name]) for name in self._numeric)
        declared = [np.reshape(bounds(policy.spaces.leaves[name]), (2, -1)) for name in self._numeric]
        self.low, self.high = np.hstack([np.zeros((2, 0)), *declared])  # Of each number.
        self.choices: Categorical | None = None
        if self._choices:
            start, count = map(np.concatenate, zip(*self._choices.values(), strict=True))
            self.choices = Categorical(MultiDiscrete(count, start=start))
        self.state_size = self.numbers + (self.choices.outputs if self.choices else 0)
        self.action_size = policy.distribution.outputs
        self.input_size = self.state_size + self.numbers + self.action_size  # Numbers come with ranks.

    def states(self, columns: Mapping[str, Column]) -> np.ndarray:
        flat = {name: columns[name][:].reshape(len(columns[name]), -1) for name in self._shapes}
        choices = [one_hot(flat[name], *each) for name, each in self._choices.items()]
        return np.concatenate([*(flat[name] for name in self._numeric), *choices], axis=1, dtype=np.float64)

    def observations(self, states: np.ndarray) -> dict[str, np.ndarray]:
        if self.choices:
            states = np.hstack([states[:, : self.numbers], self.choices.mode(states[:, self.numbers :])])
        columns, start = {}, 0
        for name in [*self._numeric, *self._choices]:
            shape = self._shapes[name]
            columns[name] = states[:, start : (start := start + math.prod(shape))].reshape(-1, *shape)
        return columns

    def actions(self, actions: np.ndarray) -> np.ndarray:
        """What the environment would be given, one-hot or in the policy's units."""
        if isinstance(self._distribution, Gaussian):
            actions = make_legal(self._action_space, actions)
        return self._distribution.targets(actions)


@dataclass(frozen=True)
class Transitions:
    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    successors: np.ndarray
    followed: np.ndarray  # False where the successor was not recorded. Such a step ended the task.
    ages: np.ndarray  # Earlier steps of the same episode.
    ended: np.ndarray  # By termination. A time limit is no part of the model.
    rewarded: np.ndarray  # False where the demonstrations had no rewards.

    @staticmethod
    def of(episodes: Episodes, coding: Coding) -> "Transitions":
        """Every step whose outcome is known."""
        states, last = coding.states(episodes.observations), episodes.ends - 1
        successors = np.roll(states, -1, axis=0)
        successors[last] = coding.states(episodes.final_observations)
        ended, followed = np.zeros(len(states), bool), np.ones(len(states), bool)
        ended[last], followed[last] = episodes.terminated, episodes.has_final
        ages = np.arange(len(states)) - np.repeat(episodes.starts, episodes.lengths)
        rewarded = np.repeat(episodes.has_rewards, episodes.lengths)
        actions = coding.actions(episodes.actions)
        steps = Transitions(states, actions, episodes.rewards, successors, followed, ages, ended, rewarded)
        return steps[followed | ended]

    @staticmethod
    def none(coding: Coding) -> "Transitions":
        states, marks = np.zeros((0, coding.state_size)), np.zeros(0, bool)
        actions = np.zeros((0, coding.action_size), np.float32)
        return Transitions(states, actions, np.zeros(0), states, marks, np.zeros(0, int), marks, marks)

    @property
    def goes_on(self) -> np.ndarray:
        """Which rows the next row follows from."""
        return np.append(np.diff(self.ages) == 1, False)

    @property
    def beginnings(self) -> np.ndarray:
        return self.ages == 0

    @property
    def episodes(self) -> np.ndarray:
        """For each row, the number of its episode."""
        return np.cumsum(self.beginnings) - 1

    @property
    def time_limit(self) -> float:
        """The length of the longest episode if it was cut off, since not every environment declares one."""
        oldest = self.ages.max()
        return math.inf if self.ended[self.ages == oldest].all() else float(oldest + 1)

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, rows: slice | np.ndarray) -> "Transitions":
        return Transitions(*(column[rows] for column in vars(self).values()))

    def __add__(self, other: "Transitions") -> "Transitions":
        return Transitions(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))
