"""Demonstrations: episodes, with where they came from and what they cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import Any

from outlearn.cost import Bill, Cost
from outlearn.data.columns import digest
from outlearn.data.episodes import Episodes, concatenate
from outlearn.envs.environment import EnvSpec
from outlearn.envs.spaces import Spaces


@dataclass(frozen=True)
class Demos:
    episodes: Episodes
    spaces: Spaces | None  # None for another tool's file that declares none, until `conform` gives it some.
    env: EnvSpec | None
    bill: Bill
    origin: Sequence[Mapping[str, Any]] = field(default_factory=list)  # One entry for each recording.

    @property
    def by_a_person(self) -> bool:
        return any(entry.get("human") for entry in self.origin)

    def summary(self) -> dict[str, Any]:
        episodes = self.episodes
        rewarded = episodes.has_rewards.all()
        return {
            "episodes": len(episodes.joint_lengths),
            "steps": episodes.steps,
            "return_mean": float(episodes.joint_returns.mean()) if rewarded else None,
            "cost": self.bill.total.to_json(),
        }


def bill_for_recording(episodes: Episodes) -> Bill:
    """The cost of a new recording, named by its content so that a copy or conversion is the same source."""
    name = digest({**episodes.observations, "/actions": episodes.actions})[:16]
    return Bill({name: Cost(demo_steps=episodes.steps, expert_labels=int(episodes.labelled.sum()))})


def join(parts: Sequence[Demos]) -> Demos:
    """Join demonstrations that have been conformed to the same spaces."""
    if len(parts) == 1:
        return parts[0]
    origin: list[Mapping[str, Any]] = []
    for part in parts:
        origin.extend(entry for entry in part.origin if entry not in origin)
    return Demos(
        concatenate(part.episodes for part in parts),
        parts[0].spaces,
        next((part.env for part in parts if part.env), None),
        reduce(or_, (part.bill for part in parts)),
        origin,
    )
