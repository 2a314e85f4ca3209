"""The chance that a step ends the task, and its reward if it does, which is often unlike any other."""

import math
from collections.abc import Callable

import numpy as np

from outlearn.tools.guide.regression import BATCH_SIZE, Regressor, Units, schedule, sigmoid
from outlearn.tools.guide.states import Coding, Transitions

_HIDDEN = (64, 64)
_ENDINGS_IN_BATCH = 16  # Endings are rare, so each batch has this many, and the odds are corrected for that.
_DRAWS = 100_000


class Endings:
    def __init__(self, coding: Coding, rng: np.random.Generator) -> None:
        self.regressor = Regressor(coding.input_size, _HIDDEN, 2, rng)

    def fit(
        self,
        encode: Callable[[Transitions], np.ndarray],
        data: Transitions,
        updates: int,
        rng: np.random.Generator,
    ) -> None:
        """`encode` gives the inputs. It may add noise, since each step is drawn many times."""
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
        inputs, rewards = encode(data), self._units.standard(data.rewards[:, None])[:, 0]
        for batch, rate in schedule(np.arange(many), updates, rng):
            batch = np.append(batch, many + rng.integers(few, size=_ENDINGS_IN_BATCH))
            outputs, backward = self.regressor.forward(inputs[batch])
            ended = data.ended[batch]
            outputs[:, 0] = sigmoid(outputs[:, 0]) - ended
            outputs[:, 1] = (outputs[:, 1] - rewards[batch]) * (ended & data.rewarded[batch])
            backward(outputs / len(batch))
            self.regressor.step(rate)

    def predict(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chances, and the rewards."""
        outputs = self.regressor(inputs)
        return sigmoid(outputs[:, 0] + self._shift), self._units.raw(outputs[:, 1]).clip(*self._range)
