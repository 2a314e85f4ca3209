"""What the parts of the model share: small ReLU networks, their units, and their schedule of training."""

from collections.abc import Iterator

import numpy as np

from outlearn.learning.adam import Adam
from outlearn.policy.features import CLIP, Inputs
from outlearn.policy.moments import Moments
from outlearn.policy.network import Backward, Layout, Network

BATCH_SIZE = 128
_RATE = 4e-3
_WEIGHT_DECAY = 0.02
_SPARSE_DECAY, _LASSO = 0.4, 0.05
_RAMP = 20  # Updates over which the rate rises, so that a new fit does not undo the last.
# Ranks are looked up in cells, and blurred. Both widths are in standard deviations.
_CELL = 0.002
_BLUR = 0.015
_RANK_RANGE = 8.0


class Regressor:
    def __init__(self, inputs: int, hidden: tuple[int, ...], outputs: int, rng: np.random.Generator) -> None:
        self.network = Network.initialised(Layout(inputs, (), hidden, outputs, activation="relu"), rng, 0.01)
        self.optimiser = Adam(self.network, _WEIGHT_DECAY)

    @property
    def state(self) -> dict[str, np.ndarray]:
        return {"parameters": self.network.parameters, **self.optimiser.state}

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self.network.predict(Inputs(inputs))

    def forward(self, inputs: np.ndarray) -> tuple[np.ndarray, Backward]:
        return self.network.forward(Inputs(inputs))

    def step(self, rate: float) -> None:
        self.optimiser.step(rate)


class SparseRegressor(Regressor):
    """A linear map, and a network for the rest, which pays for each input that it reads.

    A few episodes are full of coincidences. A plain network learns those too, such as that a tilted lander
    far from its pad is about to touch the ground, at any height.
    """

    def __init__(self, inputs: int, hidden: tuple[int, ...], outputs: int, rng: np.random.Generator) -> None:
        super().__init__(inputs, hidden, outputs, rng)
        self.optimiser.weight_decay = _SPARSE_DECAY
        self._line = Regressor(inputs, (), outputs, rng)

    @property
    def state(self) -> dict[str, np.ndarray]:
        return super().state | {f"line.{name}": array for name, array in self._line.state.items()}

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return super().__call__(inputs) + self._line(inputs)

    def forward(self, inputs: np.ndarray) -> tuple[np.ndarray, Backward]:
        (rest, rest_backward), (line, line_backward) = super().forward(inputs), self._line.forward(inputs)

        def backward(gradient: np.ndarray) -> None:
            rest_backward(gradient)
            line_backward(gradient)

        return rest + line, backward

    def step(self, rate: float) -> None:
        super().step(rate)
        self._line.step(rate)
        weights, price = self.network.layers[0][0], rate * _LASSO
        weights -= np.minimum(np.maximum(weights, -price), price)


class Units:
    """Standard units for the columns of some rows. A column that never varies is predicted exactly."""

    def __init__(self, rows: np.ndarray) -> None:
        moments = Moments.empty(rows.shape[1])
        moments = moments.including(rows) if len(rows) else moments
        self.mean, self._divisor = moments.mean, moments.spread
        self.spread = np.sqrt(moments.variance) * bool(len(rows))

    def standard(self, rows: np.ndarray) -> np.ndarray:
        return ((rows - self.mean) / self._divisor).astype(np.float32)

    def bounded(self, rows: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(self.standard(rows), -CLIP), CLIP)

    def raw(self, rows: np.ndarray) -> np.ndarray:
        return self.mean + self.spread * rows


class Ranks:
    """A bounded value's rank in its column. This magnifies where values crowd, as they do on a floor."""

    def __init__(self, rows: np.ndarray) -> None:
        cells = round(2 * CLIP / _CELL) + 1
        bell = np.exp(-0.5 * np.linspace(-3, 3, 2 * round(3 * _BLUR / _CELL) + 1) ** 2)
        self._table = np.zeros((rows.shape[1], cells), np.float32)
        for ranks, column in zip(self._table, _cells(rows).T, strict=True):
            below = np.convolve(np.bincount(column, minlength=cells), bell, "same").cumsum()
            ranks[:] = _RANK_RANGE * (below / below[-1] - 0.5)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self._table[np.arange(rows.shape[1]), _cells(rows)]


def _cells(rows: np.ndarray) -> np.ndarray:
    return ((rows + CLIP) / _CELL).astype(np.intp)


def schedule(rows: np.ndarray, updates: int, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, float]]:
    """A batch of `rows` and a learning rate for each update. There are none without rows."""
    for update, batch in enumerate(rng.choice(rows, (updates, BATCH_SIZE)) if len(rows) else ()):
        yield batch, _RATE * min(1, (update + 1) / _RAMP) * (1 - update / updates)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)
