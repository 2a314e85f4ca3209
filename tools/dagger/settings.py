"""DAgger's flags, and the schedules that follow from them."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from outlearn.errors import UsageError
from outlearn.learning.cloning import CloneSettings
from outlearn.settings import setting

_LAST_FIT = 3  # The policy that is kept trains this many times as long as those that only gather states.


@dataclass(frozen=True)
class DaggerSettings:
    steps: int | None = setting(
        None,
        "Environment steps, at most. Default: 25 for each label up to 2,000, and 5 for each beyond.",
        low=1,
    )
    rounds: int = setting(20, "Refits; each round spends an equal share of the labels.", low=1)
    choose: Literal["mixed", "random", "all"] = setting(
        "mixed", "Which visited states the expert labels; mixed is half novel and half random."
    )
    beta_decay: float = setting(
        0.0, "p: in round i, the expert drives a share p^(i-1) of the steps, each for a label.", high=1
    )
    recency: float = setting(1.0, "A label's weight is multiplied by this with each later round.", high=1)
    keep_best: int = setting(
        0,
        "Keep the round that does best in this many validation episodes, which count against --steps. "
        "0 keeps the last.",
        metavar="EPISODES",
    )
    epochs: float | None = setting(None, "Passes over the labels in each round. Default: from their number.")
    updates: int | None = setting(None, "Gradient steps in each round, in place of --epochs.")
    batch_size: int | None = setting(None, "Labels in each step. Default: 128, or 64 with images.", low=1)
    lr: float | None = setting(
        None, "Learning rate, falling to 0 in each round. Default: 5e-3, or 1e-3 with images."
    )
    weight_decay: float | None = setting(
        None, "Decoupled weight decay. Default: 0.5 up to 1,000 labels, falling to 0.1 at 25,000."
    )

    def check_for_a_person(self) -> None:
        for name in ("rounds", "choose", "beta_decay", "keep_best"):
            if getattr(self, name) != getattr(DaggerSettings, name):
                raise UsageError(
                    f"--{name.replace('_', '-')} does not apply to keyboard, where each episode is a round "
                    "and you choose what to label; drop it"
                )

    def fit(self, labels: int, images: bool, last: bool) -> CloneSettings:
        """How one round trains on `labels` labels."""
        updates, decay = self.updates, self.weight_decay
        if updates is None and self.epochs is None:
            updates = math.ceil((2 if images else 15) * math.sqrt(max(labels, 100)))
            updates *= _LAST_FIT if last else 1
        if decay is None:  # The fewer the labels, the smoother the policy has to be between them.
            decay = 0.5 * math.sqrt(1000 / min(max(labels, 1000), 25_000))
        return CloneSettings(
            epochs=self.epochs,
            updates=updates,
            batch_size=self.batch_size or (None if images else 128),
            lr=self.lr if self.lr is not None or images else 5e-3,
            weight_decay=decay,
            trust_all=True,  # Corrections are the rare, hard labels, which must not be taken for noise.
        )


@dataclass(frozen=True)
class Plan:
    """The settings, once the environment and the expert are known. Rounds count from 0."""

    settings: DaggerSettings
    labels: int
    steps: int
    agents: int
    horizon: int  # Where a validation episode is cut short.
    head_start: bool  # DEMOS or --init stand in for the round of plain cloning.

    @staticmethod
    def of(
        settings: DaggerSettings, labels: int, agents: int, time_limit: int | None, head_start: bool
    ) -> "Plan":
        agents, horizon, rounds = max(agents, 1), time_limit or 1000, min(settings.rounds, labels)
        reserve = rounds * settings.keep_best * horizon
        states = 5 * labels + 20 * min(labels, 2000)  # The fewer the labels, the more each must cover.
        steps = settings.steps or math.ceil(states / agents) + reserve
        if steps <= reserve:
            raise UsageError(
                f"--keep-best {settings.keep_best} may take {reserve:,} steps over {rounds} rounds; "
                "raise --steps above that"
            )
        labels = min(labels, (steps - reserve) * agents)  # Only a state that is visited can be labelled.
        settings = replace(settings, rounds=min(rounds, labels))
        return Plan(settings, labels, steps, agents, horizon, head_start)

    def beta(self, index: int) -> float:
        return float(self.settings.beta_decay ** (index + self.head_start))

    def labels_by(self, index: int) -> int:
        """Labels spent when this round ends."""
        return math.ceil(self.labels * (index + 1) / self.settings.rounds)

    def validation_steps(self, index: int) -> int:
        """The most that validation can take, from this round on."""
        return (self.settings.rounds - index) * self.settings.keep_best * self.horizon
