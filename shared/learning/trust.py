"""How far to trust each label.

An episode's labels are modelled as a mixture: the policy's choice, or with probability ε a uniformly random
action. Each episode has its own ε, found by expectation-maximisation as the policy is fitted. A slip of the
hand, or a whole episode of flailing, is then explained as noise and stops pulling on the policy, while clean
data drives ε towards 0 and gives plain maximum likelihood. Rewards are not needed.
"""

import math

import numpy as np

from outlearn.policy.distributions import Categorical, Distribution

_FIRST_GUESS = 0.3
_RANGE = (1e-3, 0.999)
_PRIOR_LABELS = 10  # An episode with fewer labels than this leans on the rate over all episodes.
_MEMORY_LABELS = 200  # An episode's rate follows about this many of its latest sampled labels.
# A continuous label is judged as if the policy had this spread, so that a hard state is not taken for noise.
_TOLERANCE = 0.3


def log_odds_against_chance(
    distribution: Distribution, outputs: np.ndarray, targets: np.ndarray, log_prob: np.ndarray
) -> np.ndarray:
    """The log of how much better the policy explains each label than a uniform draw does."""
    if isinstance(distribution, Categorical):
        return log_prob + np.log(distribution.count).sum()
    log_std = np.full(distribution.free, math.log(_TOLERANCE), np.float32)
    score = distribution.score(outputs, log_std, distribution.unclip(outputs, targets))
    return score.log_prob + distribution.free * math.log(2)


class Trust:
    def __init__(self, labels_per_episode: np.ndarray) -> None:
        self._labels = labels_per_episode
        self.noise = np.full(len(labels_per_episode), _FIRST_GUESS)

    @property
    def overall_noise(self) -> float:
        return float(np.average(self.noise, weights=self._labels))

    def prior_odds(self, episodes: np.ndarray) -> np.ndarray:
        """The odds that a label is noise, before looking at it."""
        labels = self._labels[episodes]
        noise = (labels * self.noise[episodes] + _PRIOR_LABELS * self.overall_noise) / (
            labels + _PRIOR_LABELS
        )
        noise = noise.clip(*_RANGE)
        return (noise / (1 - noise)).astype(np.float32)

    def learn(self, episodes: np.ndarray, log_odds: np.ndarray) -> None:
        """Move the rates of the episodes that these labels were sampled from."""
        seen, position, counts = np.unique(episodes, return_inverse=True, return_counts=True)
        share = np.minimum(1.0, counts / np.minimum(self._labels[seen], _MEMORY_LABELS))
        for _ in range(3):
            doubt = 1 - credence(log_odds, self.prior_odds(seen)[position])
            self.noise[seen] += share * (np.bincount(position, doubt) / counts - self.noise[seen])


def credence(log_odds: np.ndarray, prior_odds: np.ndarray) -> np.ndarray:
    """The probability that each label is the policy's choice and not noise."""
    return 1 / (1 + prior_odds * np.exp(np.minimum(-log_odds, 60, dtype=np.float32)))
