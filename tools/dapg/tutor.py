"""What the demonstrated states turned out to be worth, for the critic.

A clone may never get as far as the reward. A critic that knows where the teacher went then points the way.
"""

import numpy as np

from outlearn.data.episodes import Episodes
from outlearn.learning.advantages import discounted_sums, within_episodes
from outlearn.learning.value_fit import Examples
from outlearn.policy.policy import Policy
from outlearn.seeds import generator
from outlearn.tools.dapg.term import TermSettings

_FEWEST = 32  # Examples. Once their share has faded to less, there are none.


class DemonstratedValues:
    """A `learning.ppo.Tutor`. Its share fades as the term's weight does, and is nothing at weight zero."""

    def __init__(
        self, episodes: Episodes, noise: np.ndarray, settings: TermSettings, share: float, seed: int
    ) -> None:
        self._episodes, self._settings, self._seed = episodes, settings, seed
        self._rows = np.flatnonzero(np.repeat(episodes.has_rewards & (noise < 1), episodes.lengths))
        self._share = share if settings.demo_weight and len(self._rows) else 0.0
        self._sums: dict[float, np.ndarray] = {}  # For the latest γ.

    def __call__(self, policy: Policy, steps: int, gamma: float, own: int) -> Examples | None:
        if (count := round(own * self._share * self._settings.fading(steps))) < _FEWEST:
            return None
        episodes, rows = self._episodes, generator(self._seed, "tutor", steps).choice(self._rows, count)
        if gamma not in self._sums:
            rewards = episodes.rewards.astype(np.float64)
            self._sums = {gamma: discounted_sums(rewards, within_episodes(episodes), gamma)}
        owners, network = episodes.episode_of(rows), policy.network
        ended, places = np.unique(owners, return_inverse=True)
        assert policy.critic is not None
        last = policy.critic.values(network.embed(policy.features.encode(episodes.final_observations, ended)))
        beyond = (last * ~episodes.terminated[ended])[places] * gamma ** (episodes.ends[owners] - rows)
        states = network.embed(policy.features.encode(episodes.observations, rows))
        return Examples(states.vector, self._sums[gamma][rows] + beyond)
