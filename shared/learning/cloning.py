"""The one supervised fit: maximise the likelihood of an expert's labels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from gymnasium.spaces import Box

from outlearn.data.columns import BLOCK_BYTES, row_bytes
from outlearn.data.episodes import Episodes
from outlearn.learning.adam import Adam
from outlearn.learning.labels import Labels, imitation_loss, usable_rows
from outlearn.policy.distributions import LOG_STD_RANGE, Gaussian
from outlearn.policy.policy import Policy
from outlearn.seeds import generator
from outlearn.settings import setting

_UPDATES_PER_ROUND = 50
_EPISODES_TO_HOLD_OUT = 10  # One in this many is held out, if there are at least this many.
# Shares of the updates.
_HELD_OUT_SHARE = 0.75  # The rest train on every episode, since each one was paid for.
_TRUSTING_SHARE = 0.1  # A new network explains no label, so at first none can be told from noise.


@dataclass(frozen=True)
class CloneSettings:
    epochs: float | None = setting(None, "Passes over the labels. Default: chosen from their number.")
    updates: int | None = setting(None, "Gradient steps, in place of --epochs.")
    batch_size: int | None = setting(None, "Labels in each step. Default: 256, or 64 with images.", low=1)
    lr: float | None = setting(None, "Learning rate, falling to 0. Default: 3e-3, or 1e-3 with images.")
    weight_decay: float = setting(0.1, "Decoupled weight decay.")
    trust_all: bool = setting(False, "Plain maximum likelihood: take no label for noise.")

    def resolved(self, labels: int, images: bool) -> "CloneSettings":
        batch_size = self.batch_size or (64 if images else 256)
        if self.updates is not None:
            updates = self.updates
        elif self.epochs is not None:
            updates = math.ceil(self.epochs * labels / batch_size)
        elif images:
            updates = int(np.clip(10 * math.sqrt(labels), 300, 10_000))
        else:
            updates = int(np.clip(50 * math.sqrt(labels), 2000, 60_000))
        lr = self.lr if self.lr is not None else 1e-3 if images else 3e-3
        return replace(self, updates=updates, batch_size=batch_size, lr=lr)


def calibrate(policy: Policy, episodes: Episodes) -> None:
    """Set a new policy's normaliser, and its units of action, from the data."""
    policy.features.forget()
    policy.features.observe(episodes.observations)
    if isinstance(policy.distribution, Gaussian) and isinstance(policy.spaces.action, Box):
        labels = episodes.labels[episodes.labelled]
        policy.distribution = Gaussian(policy.spaces.action).fit_units(policy.spaces.action, labels)
        policy.log_std[:] = -1.0


class Cloning:
    """Fits `policy` in place.

    `weights`, one for each row, makes some labels count more. `noise`, one for each episode, is the share of
    its labels that are random; without it, all are trusted.
    """

    def __init__(
        self,
        policy: Policy,
        episodes: Episodes,
        settings: CloneSettings,
        seed: int,
        *,
        hold_out: bool = False,
        weights: np.ndarray | None = None,
        noise: np.ndarray | None = None,
    ) -> None:
        self.policy, self._episodes, self._seed, self._weights = policy, episodes, seed, weights
        self.settings = settings.resolved(int(episodes.labelled.sum()), bool(policy.features.images))
        self._noise, self._rows = noise, usable_rows(episodes, noise)
        self._training, self._held_out = self._split() if hold_out else (self._rows, self._rows[:0])
        self._optimiser = Adam(policy.network, settings.weight_decay)

    @property
    def state(self) -> dict[str, np.ndarray]:
        return self._optimiser.state

    @property
    def updates(self) -> int:
        return int(self._optimiser.steps[0])

    def run(self) -> Iterator[dict[str, float]]:
        """Go on from the optimiser's count to the last update, and yield the figures of each round."""
        policy, episodes = self.policy, self._episodes
        total, size, rate = self.settings.updates or 0, self.settings.batch_size or 1, self.settings.lr or 0
        row_size = sum(row_bytes(episodes.observations[name]) for name in policy.observed)
        per_round = int(np.clip(BLOCK_BYTES // (row_size * size), 1, _UPDATES_PER_ROUND))
        while self.updates < total:
            holding_out, trusting = (
                self.updates < share * total for share in (_HELD_OUT_SHARE, _TRUSTING_SHARE)
            )
            rows = self._sample(
                self._training if holding_out else self._rows, min(per_round, total - self.updates) * size
            )
            labels, losses = Labels.at(rows, policy, episodes, None if trusting else self._noise), []
            for start in range(0, len(rows), size):
                losses.append(labels[start : start + size].backward(policy))
                self._optimiser.step(rate * (1 - self.updates / total))
                if policy.log_std.size:
                    policy.log_std.clip(*LOG_STD_RANGE, out=policy.log_std)
            figures = {"loss": sum(losses) / len(losses), "updates": self.updates}
            if holding_out and len(self._held_out) and self.updates >= _HELD_OUT_SHARE * total:
                figures["held_out_loss"] = imitation_loss(policy, episodes, self._held_out)
            yield figures

    def _sample(self, rows: np.ndarray, count: int) -> np.ndarray:
        chances = None if self._weights is None else self._weights[rows] / self._weights[rows].sum()
        return generator(self._seed, "cloning", self.updates).choice(rows, count, p=chances)

    def _split(self) -> tuple[np.ndarray, np.ndarray]:
        """Hold out whole joint episodes, since neighbouring steps are near copies of each other."""
        joint_of_row = np.repeat(self._episodes.joints, self._episodes.lengths)[self._rows]
        joints = generator(self._seed, "holding out").permutation(np.unique(joint_of_row))
        held = np.isin(joint_of_row, joints[: len(joints) // _EPISODES_TO_HOLD_OUT])
        return self._rows[~held], self._rows[held]
