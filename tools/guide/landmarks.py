"""How far a state is from any that really occurred."""

import numpy as np

_COUNT = 2048
_NEIGHBOURS = 100  # Steps before and after a real one, which are no evidence that its state is usual.


class Landmarks:
    """A sample of the real states, which come in standard units and in the order of their episodes."""

    def __init__(self, states: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> None:
        """The sample is drawn from `rows`, in which those that matter more may repeat."""
        self._real, self._rows = states, np.unique(rng.choice(rows, _COUNT))
        self._squares = np.square(states[self._rows]).sum(axis=1)
        self._doubled = np.ascontiguousarray(-2 * states[self._rows].T)

    def distances(self, states: np.ndarray, excluded: np.ndarray | None = None) -> np.ndarray:
        """To the nearest landmark."""
        squares = states @ self._doubled
        squares += self._squares
        if excluded is not None:
            squares[excluded] = np.inf
        return np.sqrt(np.maximum(squares.min(axis=1) + np.square(states).sum(axis=1), 0))

    def usual_distances(self, rows: np.ndarray) -> np.ndarray:
        """Of real states, as if they were new."""
        near = np.abs(rows[:, None] - self._rows) < min(_NEIGHBOURS, np.ptp(self._rows) // 4)
        return self.distances(self._real[rows], near)
