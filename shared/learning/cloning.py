"""The one supervised fit: maximise the likelihood of an expert's labels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from gymnasium.spaces import Box

from outlearn.data.columns import BLOCK_BYTES, row_bytes
from outlearn.data.episodes import Episodes
from outlearn.errors import OutlearnError
from outlearn.learning.adam import Adam
from outlearn.learning.trust import Trust, credence, log_odds_against_chance
from outlearn.policy.distributions import LOG_STD_RANGE, Gaussian
from outlearn.policy.policy import Policy
from outlearn.seeds import generator
from outlearn.settings import setting

_UPDATES_PER_ROUND = 50
# Every label is trusted for this share of the updates. Otherwise rare behaviour, which takes longer to learn
# than the common rule, would be written off as noise before it had been learnt.
_TRUSTING_SHARE = 0.3
_EPISODES_TO_HOLD_OUT = 10  # One in this many is held out, if there are at least this many.
_HELD_OUT_SHARE = 0.75  # Of the updates. The rest train on every episode, since each one was paid for.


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
    policy.features.observe(episodes.observations)
    if isinstance(policy.distribution, Gaussian) and isinstance(policy.spaces.action, Box):
        labels = episodes.labels[episodes.labelled]
        policy.distribution = policy.distribution.fit_units(policy.spaces.action, labels)
        policy.log_std[:] = -1.0


class Cloning:
    """Fits `policy` in place. `weights`, one for each row of the episodes, makes some labels count more."""

    def __init__(
        self,
        policy: Policy,
        episodes: Episodes,
        settings: CloneSettings,
        seed: int,
        *,
        hold_out: bool = False,
        weights: np.ndarray | None = None,
    ) -> None:
        self.policy, self._episodes, self._seed, self._weights = policy, episodes, seed, weights
        self._rows = np.flatnonzero(episodes.labelled)
        if not len(self._rows):
            raise OutlearnError("no row of the demonstrations has a label; give some that do")
        self.settings = settings.resolved(len(self._rows), bool(policy.features.images))
        self._ends = episodes.ends
        self.trust = Trust(np.add.reduceat(episodes.labelled, episodes.starts, dtype=np.int64))
        self._optimiser = Adam(policy.network, settings.weight_decay)
        self._training, self._held_out = self._split() if hold_out else (self._rows, self._rows[:0])

    @property
    def state(self) -> dict[str, np.ndarray]:
        return {**self._optimiser.state, "noise": self.trust.noise}

    def run(self) -> Iterator[dict[str, float]]:
        """Go on from the optimiser's count to the last update, and yield the figures of each round."""
        total, batch = self.settings.updates or 0, self.settings.batch_size or 1
        row_size = sum(row_bytes(self._episodes.observations[name]) for name in self.policy.observed)
        per_round = int(np.clip(BLOCK_BYTES // (row_size * batch), 1, _UPDATES_PER_ROUND))
        while (done := int(self._optimiser.steps[0])) < total:
            holding_out = done < _HELD_OUT_SHARE * total
            rows = self._sample(
                self._training if holding_out else self._rows, done, min(per_round, total - done)
            )
            loss = self._train_on(rows, trusting=self.settings.trust_all or done < _TRUSTING_SHARE * total)
            figures = {"loss": loss, "updates": int(self._optimiser.steps[0])}
            if holding_out and len(self._held_out) and figures["updates"] >= _HELD_OUT_SHARE * total:
                figures["held_out_loss"] = imitation_loss(self.policy, self._episodes, self._held_out)
            yield figures

    def _sample(self, rows: np.ndarray, done: int, updates: int) -> np.ndarray:
        chances = None if self._weights is None else self._weights[rows] / self._weights[rows].sum()
        return generator(self._seed, "cloning", done).choice(
            rows, (updates, self.settings.batch_size or 1), p=chances
        )

    def _train_on(self, batches: np.ndarray, trusting: bool) -> float:
        policy, settings, rows, size = self.policy, self.settings, batches.ravel(), batches.shape[1]
        inputs = policy.features.encode(self._episodes.observations, rows)
        targets = policy.distribution.targets(self._episodes.labels[rows])
        episodes = np.searchsorted(self._ends, rows, side="right")
        prior_odds = self.trust.prior_odds(episodes)
        log_prob, log_odds = np.zeros((2, len(rows)), np.float32)
        weights = np.full(size, 1 / size, np.float32)
        for start in range(0, len(rows), size):
            batch = slice(start, start + size)
            likelihood = policy.likelihood(inputs[batch], targets[batch], clipped=True)
            log_prob[batch] = likelihood.log_prob
            if not trusting:
                log_odds[batch] = log_odds_against_chance(
                    policy.distribution, likelihood.outputs, targets[batch], likelihood.log_prob
                )
                weights = credence(log_odds[batch], prior_odds[batch]) / size
            likelihood.backward(weights, 0.0)
            self._optimiser.step(
                (settings.lr or 0.0) * (1 - int(self._optimiser.steps[0]) / (settings.updates or 1))
            )
            if policy.log_std.size:
                policy.log_std.clip(*LOG_STD_RANGE, out=policy.log_std)
        if not trusting:
            self.trust.learn(episodes, log_odds)
        return -float(log_prob.mean())

    def _split(self) -> tuple[np.ndarray, np.ndarray]:
        """Hold out whole joint episodes, since neighbouring steps are near copies of each other."""
        joint_of_row = np.repeat(self._episodes.joints, self._episodes.lengths)[self._rows]
        joints = np.unique(joint_of_row)
        chosen = generator(self._seed, "holding out").permutation(joints)[
            : len(joints) // _EPISODES_TO_HOLD_OUT
        ]
        held = np.isin(joint_of_row, chosen)
        return self._rows[~held], self._rows[held]


def imitation_loss(policy: Policy, episodes: Episodes, rows: np.ndarray) -> float:
    """The mean negative log-likelihood of the labels in these rows, or in 20,000 spread evenly over them."""
    rows, total = rows[:: math.ceil(len(rows) / 20_000)], 0.0
    for piece in np.array_split(rows, math.ceil(len(rows) / 256)):
        inputs = policy.features.encode(episodes.observations, piece)
        targets = policy.distribution.targets(episodes.labels[piece])
        total -= float(policy.likelihood(inputs, targets, clipped=True).log_prob.sum())
    return total / len(rows)
