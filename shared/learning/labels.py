"""An expert's labels as a loss: the weighted log-likelihood that cloning and DAPG both maximise."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from outlearn.data.episodes import Episodes
from outlearn.learning.trust import credence, log_odds_against_chance
from outlearn.policy.features import Inputs
from outlearn.policy.policy import Likelihood, Policy

_PIECE = 256


@dataclass(frozen=True)
class Labels:
    """Some labelled rows, ready for the network."""

    inputs: Inputs
    targets: np.ndarray
    noise: np.ndarray | None = None  # The ε of each row's episode; None trusts every label.

    @staticmethod
    def at(rows: np.ndarray, policy: Policy, episodes: Episodes, noise: np.ndarray | None = None) -> "Labels":
        """`noise` has one rate for each episode."""
        return Labels(
            policy.features.encode(episodes.observations, rows),
            policy.distribution.targets(episodes.labels[rows]),
            None if noise is None or not noise.any() else noise[episodes.episode_of(rows)],
        )

    def __getitem__(self, rows: slice) -> "Labels":
        return Labels(self.inputs[rows], self.targets[rows], None if self.noise is None else self.noise[rows])

    def likelihood(self, policy: Policy) -> Likelihood:
        return policy.likelihood(self.inputs, self.targets, clipped=True)

    def backward(self, policy: Policy, weight: float = 1.0) -> float:
        """Fill in the gradient of `weight` × the mean loss, and give the mean negative log-likelihood."""
        likelihood = self.likelihood(policy)
        weights = np.full(len(self.targets), weight / len(self.targets), np.float32)
        if self.noise is not None:
            weights *= credence(log_odds_against_chance(likelihood, self.targets), self.noise)
        likelihood.backward(weights)
        return -float(likelihood.log_prob.sum()) / len(self.targets)


def usable_rows(episodes: Episodes, noise: np.ndarray | None) -> np.ndarray:
    """The labelled rows, less the episodes that are all noise."""
    usable = (
        episodes.labelled if noise is None else episodes.labelled & np.repeat(noise < 1, episodes.lengths)
    )
    return np.flatnonzero(usable)


def in_pieces(rows: np.ndarray, policy: Policy, episodes: Episodes) -> Iterator[Labels]:
    return (Labels.at(rows[i : i + _PIECE], policy, episodes) for i in range(0, len(rows), _PIECE))


def imitation_loss(policy: Policy, episodes: Episodes, rows: np.ndarray) -> float:
    """The mean negative log-likelihood of the labels in these rows, or in 20,000 spread evenly over them."""
    rows = rows[:: math.ceil(len(rows) / 20_000)]
    pieces = in_pieces(rows, policy, episodes)
    return -sum(float(piece.likelihood(policy).log_prob.sum()) for piece in pieces) / len(rows)
