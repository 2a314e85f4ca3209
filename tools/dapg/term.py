"""DAPG's term (Rajeswaran et al. 2018): a decaying weight on the log-likelihood of the demonstrations."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from outlearn.data.episodes import Episodes
from outlearn.learning.labels import Labels, usable_rows
from outlearn.policy.policy import Policy
from outlearn.seeds import generator
from outlearn.settings import setting

_BATCH_SIZE = 64
_BATCHES = 16  # Drawn for each update, and used in turn.
_NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class TermSettings:
    demo_weight: float | None = setting(
        None, "The first weight of the demonstrations' mean log-likelihood. Default: 0.01; 0.1 if continuous."
    )
    demo_half_life: int | None = setting(
        None, "Environment steps in which that weight halves. Default: a tenth of --steps.", low=1
    )
    scale_by_advantage: bool = setting(False, "Multiply it by the largest advantage, as the paper does.")

    def resolved(self, steps: int, *, continuous: bool = False) -> "TermSettings":
        weight = (0.1 if continuous else 0.01) if self.demo_weight is None else self.demo_weight
        return replace(self, demo_weight=weight, demo_half_life=self.demo_half_life or max(1, steps // 10))

    def fading(self, steps: int) -> float:
        return float(0.5 ** (steps / (self.demo_half_life or 1)))


@dataclass(frozen=True)
class DemonstrationTerm:
    """A `learning.ppo.Term`. It draws from its own random stream, so at weight zero it changes nothing."""

    episodes: Episodes
    noise: np.ndarray
    settings: TermSettings
    seed: int

    def weight(self, steps: int, advantages: np.ndarray) -> float:
        scale = max(float(advantages.max()), 0.0) if self.settings.scale_by_advantage else 1.0
        return (self.settings.demo_weight or 0.0) * self.settings.fading(steps) * scale

    def __call__(self, policy: Policy, steps: int, advantages: np.ndarray) -> Callable[[], np.ndarray] | None:
        weight, rows = self.weight(steps, advantages), usable_rows(self.episodes, self.noise)
        if weight < _NEGLIGIBLE or not len(rows):
            return None
        rng = generator(self.seed, "demonstrations", steps)
        labels = Labels.at(rng.choice(rows, _BATCHES * _BATCH_SIZE), policy, self.episodes, self.noise)

        def gradient() -> np.ndarray:
            start = int(rng.integers(_BATCHES)) * _BATCH_SIZE
            labels[start : start + _BATCH_SIZE].backward(policy, weight)
            return policy.network.gradient.copy()

        return gradient
