"""The chance that a step ends the task, and its reward if it does, which is often unlike any other."""

import math
from collections.abc import Callable

import numpy as np

from outlearn.tools.guide.regression import BATCH_SIZE, Regressor, Units, schedule, sigmoid
from outlearn.tools.guide.states import Coding, Transitions

Encoder = Callable[[Transitions, np.random.Generator], np.ndarray]

_HIDDEN = (64, 64)
_ENDINGS_IN_BATCH = 16  # Endings are rare, so each batch has this many, and the odds are corrected for that.
_DRAWS = 100_000
_FEWEST_TESTED = 8  # With fewer endings, even foreseeable ones could fail the test.
_TEST_UPDATES = 150
_TESTED_ROWS = 4096
_CLEAR = 2.0  # Standard errors.


class Endings:
    def __init__(self, coding: Coding, rng: np.random.Generator) -> None:
        self._coding, self.regressor = coding, Regressor(coding.input_size, _HIDDEN, 2, rng)

    def fit(self, encode: Encoder, data: Transitions, updates: int, rng: np.random.Generator) -> None:
        """`encode` gives the inputs. It may add noise, since each step is drawn many times."""
        self._train(encode, data, updates, rng)
        # A network learns random endings by heart, and PPO would then dodge them in place of doing the task.
        self._fixed_chance = None if self._foreseeable(encode, data, *rng.spawn(1)) else data.ended.mean()

    def predict(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chances, and the rewards."""
        outputs = self.regressor(inputs)
        chances = sigmoid(outputs[:, 0] + self._shift)
        if self._fixed_chance is not None:
            chances[:] = self._fixed_chance
        return chances, self._units.raw(outputs[:, 1]).clip(*self._range)

    def _foreseeable(self, encode: Encoder, data: Transitions, rng: np.random.Generator) -> bool:
        """Whether a network fitted to every other ending ranks the rest above ordinary steps."""
        if min(data.ended.sum(), (~data.ended).sum()) < _FEWEST_TESTED:
            return True
        odd, ranks = (np.cumsum(data.ended) - data.ended) % 2 == 1, []
        for held_out in (odd, ~odd):
            others = rng.permutation(np.flatnonzero(held_out & ~data.ended))[:_TESTED_ROWS]
            if not len(others):
                return True
            trial = Endings(self._coding, rng)
            trial._train(encode, data[~held_out], _TEST_UPDATES, rng)
            ends, usual = (
                trial.regressor(encode(data[rows], rng))[:, 0] for rows in (held_out & data.ended, others)
            )
            usual.sort()
            below = np.searchsorted(usual, ends, "left") + np.searchsorted(usual, ends, "right")
            ranks += list(below / (2 * len(usual)))
        error = 1 / math.sqrt(12 * len(ranks))  # Ranks that come by chance are uniform.
        return bool(np.mean(ranks) - 0.5 > _CLEAR * error)

    def _train(self, encode: Encoder, data: Transitions, updates: int, rng: np.random.Generator) -> None:
        seen = data.rewards[data.rewarded & data.ended]
        self._units, self._range = Units(seen[:, None]), (seen.min(), seen.max()) if len(seen) else (0, 0)
        ends, others = np.flatnonzero(data.ended), np.flatnonzero(~data.ended)
        if not len(ends):
            self._shift = -math.inf
            return
        odds = len(ends) / len(others) if len(others) else math.inf
        self._shift = math.log(odds * BATCH_SIZE / _ENDINGS_IN_BATCH)
        many = min(_DRAWS, BATCH_SIZE * (updates + 1))
        few = many * _ENDINGS_IN_BATCH // BATCH_SIZE
        data = data[np.append(rng.choice(others if len(others) else ends, many), rng.choice(ends, few))]
        inputs, rewards = encode(data, rng), self._units.standard(data.rewards[:, None])[:, 0]
        for batch, rate in schedule(np.arange(many), updates, rng):
            batch = np.append(batch, many + rng.integers(few, size=_ENDINGS_IN_BATCH))
            outputs, backward = self.regressor.forward(inputs[batch])
            ended = data.ended[batch]
            outputs[:, 0] = sigmoid(outputs[:, 0]) - ended
            outputs[:, 1] = (outputs[:, 1] - rewards[batch]) * (ended & data.rewarded[batch])
            backward(outputs / len(batch))
            self.regressor.step(rate)
