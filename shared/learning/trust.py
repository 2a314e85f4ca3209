"""How far to trust each label.

An episode's labels are modelled as a mixture: the expert's choice, or with probability ε a uniformly random
action. Each episode has its own ε, judged from labels that a trial fit has not seen: a network can memorise
flailing, but it cannot predict it. Clean data gives ε = 0, and so plain maximum likelihood.
"""

import math

import numpy as np

from outlearn.policy.distributions import Categorical
from outlearn.policy.policy import Likelihood

_RATES = np.array([0.0, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0])
_PRIOR = np.array([2.0, *[0.1] * 7])  # In episodes. Without evidence, data is clean.
# A continuous label is judged as if the policy had this spread, so that a hard state is not taken for noise.
_TOLERANCE = 0.3


def log_odds_against_chance(
    likelihood: Likelihood, targets: np.ndarray, decisive: bool = False
) -> np.ndarray:
    """The log of how much better the policy explains each label than a uniform draw does.

    A policy that has learnt to be undecided explains noise as well as chance does; `decisive` forbids that.
    """
    distribution, outputs = likelihood.policy.distribution, likelihood.outputs
    if isinstance(distribution, Categorical):
        score = distribution.score(100 * outputs, np.zeros(0), targets) if decisive else likelihood.score
        return score.log_prob + float(np.log(distribution.count).sum())
    log_std = np.full(distribution.free, math.log(_TOLERANCE), np.float32)
    score = distribution.score(outputs, log_std, distribution.unclip(outputs, targets))
    return score.log_prob + distribution.free * math.log(2)


def noise_rates(log_odds: np.ndarray, episodes: np.ndarray, count: int) -> np.ndarray:
    """ε for each of `count` episodes, from the log odds of some unseen labels and the episode of each.

    How common each rate is gets learnt from all the episodes together (by expectation-maximisation), so
    that a short episode is judged like its fellows. The answer is the posterior median.
    """
    odds = np.exp(log_odds.astype(np.float64).clip(-30, 30))
    evidence = np.stack(
        [np.bincount(episodes, np.log((1 - rate) * odds + rate), count) for rate in _RATES], 1
    )
    likelihood = np.exp(evidence - evidence.max(axis=1, keepdims=True))
    shares = _PRIOR
    for _ in range(20):
        posterior = likelihood * shares
        posterior /= posterior.sum(axis=1, keepdims=True)
        shares = _PRIOR + posterior.sum(axis=0)
    return _RATES[(posterior.cumsum(axis=1) < 0.5).sum(axis=1)].astype(np.float32)


def credence(log_odds: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The probability that each label is the expert's choice and not noise."""
    meant = (1 - noise) * np.exp(log_odds.clip(-60, 60))
    return meant / (meant + noise)
