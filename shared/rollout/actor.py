"""What the engine asks of anything that chooses actions."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np


class Choice(NamedTuple):
    """One row for each observation, in the environment's units."""

    actions: np.ndarray  # The engine clips these to the action space, and records what it executed.
    labels: np.ndarray | None = None  # Recorded as they are; None means the executed actions.
    labelled: np.ndarray | None = None  # None means every row.


class Actor(Protocol):
    """To run in worker processes it must pickle, and a row's action must not depend on the other rows."""

    def begin(self, rng: np.random.Generator) -> Any:
        """Its memory for one agent in one new episode. `rng` depends on that episode's seed alone."""

    def act(self, observations: Sequence[Any], memories: Sequence[Any]) -> Choice:
        """Choose for several episodes at once. The observations are raw, and must not be changed."""
