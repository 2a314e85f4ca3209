"""Finding the noise in demonstrations before learning from them. `trust` has the model of noise."""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from outlearn.data.episodes import Episodes
from outlearn.errors import OutlearnError
from outlearn.learning.cloning import CloneSettings, Cloning, calibrate
from outlearn.learning.labels import in_pieces
from outlearn.learning.trust import log_odds_against_chance, noise_rates
from outlearn.policy.policy import Policy
from outlearn.seeds import generator

_TRIAL_SHARE = 0.3  # Of the updates of the real fit.
_MIN_TRIAL_UPDATES = 50  # A trial that has learnt nothing would find nothing but noise.
_MAX_JUDGED_LABELS = 200_000
_MIN_LABELS_TO_IGNORE = 16  # Unseen ones, in an episode.
_MAX_MISSES = 0.35
_MAX_SLIPS = 0.5


@dataclass(frozen=True)
class Screening:
    noise: np.ndarray  # For each episode, the share of its labels that are random.
    share: float  # The same over all labels.

    @property
    def all_noise(self) -> bool:
        return self.share == 1

    @property
    def for_cloning(self) -> np.ndarray | None:
        """Where noise is all there is to imitate, it is imitated."""
        return None if self.all_noise else self.noise

    @property
    def ignored(self) -> int:
        return 0 if self.all_noise else int((self.noise == 1).sum())


def screen(policy: Policy, episodes: Episodes, settings: CloneSettings, seed: int, *, new: bool) -> Screening:
    """Judge the episodes. A `new` policy is also calibrated, to those that are worth imitating."""
    if not episodes.labelled.any():
        raise OutlearnError("no row of the demonstrations has a label; give some that do")
    if new:
        calibrate(policy, episodes)
    noise = _judge(policy, episodes, settings, seed)
    screening = Screening(
        noise, float(np.repeat(noise, episodes.lengths)[episodes.labelled].mean(dtype=float))
    )
    if new and screening.ignored:
        calibrate(policy, episodes.select(np.flatnonzero(noise < 1)))
    return screening


def _judge(policy: Policy, episodes: Episodes, settings: CloneSettings, seed: int) -> np.ndarray:
    """Fit a copy of the policy briefly to half of the labels, and see how it predicts the other half."""
    rows = np.flatnonzero(episodes.labelled)
    unseen = rows[generator(seed, "screening").random(len(rows)) < min(0.5, _MAX_JUDGED_LABELS / len(rows))]
    settings = settings.resolved(len(rows), bool(policy.features.images))
    updates = math.ceil(_TRIAL_SHARE * (settings.updates or 0))
    if (
        settings.trust_all
        or not settings.lr
        or updates < _MIN_TRIAL_UPDATES
        or not 0 < len(unseen) < len(rows)
    ):
        return np.zeros(len(episodes), np.float32)
    seen = episodes.labelled.copy()
    seen[unseen] = False
    trial = replace(policy, network=policy.network.copy())
    deque(Cloning(trial, replace(episodes, labelled=seen), replace(settings, updates=updates), seed).run(), 0)

    judged = []
    for piece in in_pieces(unseen, trial, episodes):
        likelihood = piece.likelihood(trial)
        judged.append([log_odds_against_chance(likelihood, piece.targets, each) for each in (False, True)])
    (calibrated, decisive), owners = np.concatenate(judged, axis=1), episodes.episode_of(unseen)
    return _verdict(calibrated, decisive, owners, len(episodes))


def _verdict(calibrated: np.ndarray, decisive: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
    misses = noise_rates(decisive, owners, count)
    if misses.min() > _MAX_SLIPS and misses.mean() > 0.9:  # Among many random episodes, one will be lucky.
        return np.ones_like(misses)
    # Where the trial predicts no episode well, as with states that occur only once, a miss proves nothing.
    others = misses[owners][misses[owners] < 1]
    # It works if it predicts the other episodes well, or if a clear gap parts them from the random ones.
    trial_works = len(others) > 0 and (others.mean() <= _MAX_MISSES or others.max() <= _MAX_SLIPS)
    ignored = (misses == 1) & (np.bincount(owners, minlength=count) >= _MIN_LABELS_TO_IGNORE) & trial_works
    # Slips among good labels are judged by the calibrated odds, so that a stochastic expert stays stochastic.
    rest = ~ignored[owners]
    slips = noise_rates(calibrated[rest], owners[rest], count)
    return np.where(ignored, 1, np.minimum(slips, _MAX_SLIPS))
