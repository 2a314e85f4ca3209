"""The learner: every label so far, and the policy that is refitted to them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from outlearn.data.columns import Gatherer, take
from outlearn.data.episodes import Episodes
from outlearn.learning.cloning import Cloning, calibrate
from outlearn.learning.labels import imitation_loss
from outlearn.policy.distributions import Gaussian, distribution_for
from outlearn.policy.features import Features
from outlearn.policy.policy import Policy
from outlearn.seeds import generator
from outlearn.tools.dagger.ledger import Leg
from outlearn.tools.dagger.settings import DaggerSettings

DEMONSTRATED = -1  # The round of labels that were there before the run.


class Learner:
    """`fresh` says that the policy is new, so that its normaliser and units of action follow the data."""

    def __init__(self, policy: Policy, settings: DaggerSettings, seed: int, fresh: bool) -> None:
        self.policy, self._settings, self._seed, self._fresh = policy, settings, seed, fresh
        self._observations: dict[str, Gatherer] = defaultdict(Gatherer)
        self._labels = Gatherer()
        self._legs_read = 0
        self.rounds = np.zeros(0, np.int64)  # In which each label was given.

    def add(self, episodes: Episodes, index: int) -> None:
        """Keep the labelled rows, and of them only what the policy sees."""
        if len(rows := np.flatnonzero(episodes.labelled)):
            for name in self.policy.observed:
                self._observations[name].add(take(episodes.observations[name], rows))
            self._labels.add(episodes.labels[rows])
            self.rounds = np.append(self.rounds, np.full(len(rows), index))

    def catch_up(self, legs: Sequence[Leg]) -> None:
        """Add those of the ledger's legs that are new."""
        for leg in legs[self._legs_read :]:
            self.add(leg.episodes(), leg.round)
        self._legs_read = len(legs)

    def aggregate(self) -> Episodes:
        observations = {name: gatherer.finish() for name, gatherer in self._observations.items()}
        return Episodes.of(observations, self._labels.finish()[:], [len(self.rounds)])

    def judge(self, index: int) -> dict[str, float]:
        """How far the policy is from the labels of a round that it has not been fitted to."""
        if not len(rows := np.flatnonzero(self.rounds == index)):
            return {}
        data = self.aggregate()
        errors = [self._errors(data, piece) for piece in np.array_split(rows, 1 + len(rows) // 256)]
        loss = imitation_loss(self.policy, data, rows)
        return {"imitation_loss": loss, "action_error": float(np.concatenate(errors).mean())}

    def refit(self, index: int, last: bool) -> dict[str, float]:
        """Train on all the labels, going on from the present weights."""
        if not len(self.rounds):
            return {}
        policy, data = self.policy, self.aggregate()
        if self._fresh:
            policy.features = Features(policy.spaces, policy.observed)
            policy.distribution = distribution_for(policy.spaces.action)
            calibrate(policy, data)
        settings = self._settings.fit(len(self.rounds), bool(policy.features.images), last)
        recency = self._settings.recency
        weights = None if recency == 1 else recency ** (self.rounds.max() - self.rounds)
        seed = int(generator(self._seed, "refit", index - DEMONSTRATED).integers(2**32))
        figures = list(Cloning(policy, data, settings, seed, weights=weights).run())
        return {"loss": figures[-1]["loss"]} if figures else {}

    def _errors(self, data: Episodes, rows: np.ndarray) -> np.ndarray:
        """For each row: 1 if a discrete action is wrong, or a continuous one's mean error in half-ranges."""
        distribution = self.policy.distribution
        outputs = self.policy.network.predict(self.policy.features.encode(data.observations, rows))
        if isinstance(distribution, Gaussian):
            executed = outputs.clip(distribution.low, distribution.high)
            return np.abs(executed - distribution.targets(data.labels[rows])).mean(axis=1)
        return (distribution.mode(outputs) != data.labels[rows]).reshape(len(rows), -1).any(axis=1)
