"""Episodes laid end to end in flat columns: the form of demonstrations and of rollouts alike."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from outlearn.data.columns import Column, Gatherer, take

UNKNOWN = -1  # For a seed, an agent or a success that was not recorded.


@dataclass(frozen=True)
class Episodes:
    """N steps in E episodes. In a team, each agent's part of a joint episode is one episode here."""

    # One row for each step.
    observations: Mapping[str, Column]  # By leaf name; the state before the action.
    actions: np.ndarray  # What the environment was given.
    labels: np.ndarray  # What a learner is to aim at: the expert's action, or in PPO the unclipped sample.
    labelled: np.ndarray  # Which rows have a label.
    rewards: np.ndarray
    # One row for each episode.
    lengths: np.ndarray
    terminated: np.ndarray  # The task ended, so nothing follows.
    truncated: np.ndarray  # It was cut short.
    seeds: np.ndarray
    final_observations: Mapping[str, Column]
    has_final: np.ndarray  # False where the source lost the state after the last action.
    has_rewards: np.ndarray  # False where the source had no rewards, and zeros stand in.
    successes: np.ndarray  # 1 or 0, from the last step's `info`.
    agents: np.ndarray  # Index into `Spaces.agents`.
    joints: np.ndarray  # The joint episode: 0, 1, 2, ... in order. Without a team, each episode is its own.
    entries: np.ndarray  # The joint step at which the agent first acted.

    @staticmethod
    def of(observations: Mapping[str, Column], actions: np.ndarray, lengths: Any, **known: Any) -> "Episodes":
        """Fill in every field that is not given, or is None, as unknown."""
        known = {name: value for name, value in known.items() if value is not None}
        lengths = np.asarray(lengths, np.int64)
        steps, count = len(actions), len(lengths)
        terminated = known.get("terminated", np.zeros(count, bool))
        unknown = np.full(count, UNKNOWN, np.int64)
        defaults = {
            "labels": actions,
            "labelled": np.ones(steps, bool),
            "rewards": np.zeros(steps),
            "terminated": terminated,
            "truncated": ~terminated,
            "seeds": unknown,
            "has_final": np.full(count, "final_observations" in known),
            "has_rewards": np.full(count, "rewards" in known),
            "successes": unknown,
            "agents": unknown,
            "joints": np.arange(count),
            "entries": np.zeros(count, np.int64),
        }
        if "final_observations" not in known:
            last = np.cumsum(lengths) - 1
            known["final_observations"] = {name: take(column, last) for name, column in observations.items()}
        return Episodes(observations=observations, actions=actions, lengths=lengths, **{**defaults, **known})

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def ends(self) -> np.ndarray:
        """For each episode, the row after its last."""
        return np.cumsum(self.lengths)

    @property
    def starts(self) -> np.ndarray:
        return self.ends - self.lengths

    @property
    def returns(self) -> np.ndarray:
        return np.add.reduceat(self.rewards.astype(np.float64), self.starts)

    @property
    def joint_lengths(self) -> np.ndarray:
        """Steps of the environment in each joint episode."""
        lengths = np.zeros(self.joints[-1] + 1, np.int64)
        np.maximum.at(lengths, self.joints, self.entries + self.lengths)
        return lengths

    @property
    def joint_returns(self) -> np.ndarray:
        """The mean return per agent in each joint episode."""
        return np.bincount(self.joints, self.returns) / np.bincount(self.joints)

    @property
    def steps(self) -> int:
        return int(self.joint_lengths.sum())

    def episode_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.ends, rows, side="right")

    def locate(self, row: int) -> str:
        """Where a row is, for messages. Both numbers count from 0."""
        return f"episode {self.episode_of(np.array(row))}, row {row}"

    def select(self, chosen: np.ndarray) -> "Episodes":
        """The episodes at the given indices, in that order."""
        lengths = self.lengths[chosen]
        offsets = self.starts[chosen] - (np.cumsum(lengths) - lengths)
        rows = np.repeat(offsets, lengths) + np.arange(lengths.sum())
        columns = self.to_columns().items()
        taken = {key: take(column, rows if _is_per_step(key) else chosen) for key, column in columns}
        renumbered = np.cumsum(np.diff(self.joints[chosen], prepend=self.joints[chosen[:1]]) != 0)
        return replace(Episodes.from_columns(taken), joints=renumbered)

    def to_columns(self) -> dict[str, Column]:
        """Every array under one flat name: the field's, or "field/leaf" for observations."""
        columns: dict[str, Column] = {}
        for name, value in vars(self).items():
            if name in _NESTED:
                columns.update({f"{name}/{leaf}": column for leaf, column in value.items()})
            else:
                columns[name] = value
        return columns

    @staticmethod
    def from_columns(columns: Mapping[str, Column]) -> "Episodes":
        values: dict[str, Any] = {name: {} for name in _NESTED}
        for key, column in columns.items():
            name, _, leaf = key.partition("/")
            if name in _NESTED:
                values[name][leaf] = column
            else:
                values[name] = column if isinstance(column, np.ndarray) else column[:]
        return Episodes(**values)


_NESTED = ("observations", "final_observations")


def _is_per_step(key: str) -> bool:
    return key.partition("/")[0] in ("observations", "actions", "labels", "labelled", "rewards")


def concatenate(parts: Iterable[Episodes]) -> Episodes:
    """Join one or more parts. They are read one at a time, so together they may be larger than memory."""
    gatherers: dict[str, Gatherer] = defaultdict(Gatherer)
    joints = 0
    for part in parts:
        for key, column in {**part.to_columns(), "joints": part.joints + joints}.items():
            gatherers[key].add(column)
        joints += int(part.joints[-1]) + 1
    return Episodes.from_columns({key: gatherer.finish() for key, gatherer in gatherers.items()})
