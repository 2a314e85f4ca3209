"""What a step earns if it does not end the task: wage(state, action) + Φ(next state) − Φ(state).

Many rewards pay for progress. Learnt as a potential Φ, that part cannot be farmed by going round in circles,
and it can be taken out of the rewards that PPO sees, where it would drown the small costs that matter.
"""

import numpy as np

from outlearn.tools.guide.regression import BATCH_SIZE, Regressor, Units, schedule
from outlearn.tools.guide.states import Coding, Transitions

_HIDDEN = (64, 64)
_GAIN = 20.0  # A potential spans many steps' worth of reward.
_LONGEST_STRETCH = 96
_LEVEL_ROWS = 1000
_HUBER = 0.1  # Standard deviations of reward. A larger error pulls no harder.
_MORE_UPDATES = 2  # The potential is cheap, and needs more updates than the rest of the model.


class Rewards:
    def __init__(self, coding: Coding, rng: np.random.Generator) -> None:
        self.wage = Regressor(coding.input_size, _HIDDEN, 1, rng)
        self.plain = Regressor(coding.input_size, _HIDDEN, 1, rng)  # The whole reward, with no potential.
        self.potential = Regressor(coding.state_size, _HIDDEN, 1, rng)

    def fit(
        self, inputs: np.ndarray, units: Units, data: Transitions, updates: int, rng: np.random.Generator
    ) -> None:
        """`units` are those of the states."""
        usable = data.rewarded & ~data.ended
        inputs, data = inputs[usable], data[usable]
        self._units, self._scale, self._level = Units(data.rewards[:, None]), 0.0, 0.0
        self._payer = self.plain
        if not self._units.spread.item():
            return
        before, after = units.standard(data.states), units.standard(data.successors)
        self._scale = _GAIN * self._units.spread.item()
        self._fit_potential(before, after, data, updates, rng)
        # Any constant could be added to Φ, but the critic would have to follow it from round to round.
        self._level = float(self.potential(before[:_LEVEL_ROWS]).mean())
        wages = data.rewards - (self.potentials(after) - self.potentials(before))
        # Along a few trajectories a potential can mimic any reward, so it must beat the plain explanation.
        _regress(self.plain, inputs, self._units.standard(data.rewards[:, None]), updates, rng)
        if _deviation(wages) >= _deviation(data.rewards - self.wages(inputs)):
            self._scale = 0.0
            return
        self._payer, self._units = self.wage, Units(wages[:, None])
        _regress(self.wage, inputs, self._units.standard(wages[:, None]), updates // 2, rng)

    def wages(self, inputs: np.ndarray) -> np.ndarray:
        return self._units.raw(self._payer(inputs))[:, 0]

    def potentials(self, states: np.ndarray) -> np.ndarray:
        return self._scale * (self.potential(states)[:, 0].astype(np.float64) - self._level)

    def _fit_potential(
        self, before: np.ndarray, after: np.ndarray, data: Transitions, updates: int, rng: np.random.Generator
    ) -> None:
        """Fit Φ(end) − Φ(start) to the reward of whole stretches, less whatever a price on actions explains.

        In single steps, slow progress is lost in the network's own error, and Φ comes out far from the truth.
        """
        rows = np.arange(len(data))
        breaks = rows[~data.goes_on]
        furthest = breaks[np.searchsorted(breaks, rows)]
        columns = np.column_stack([data.rewards / self._units.spread, data.actions, np.ones(len(data))])
        totals = np.vstack([np.zeros(columns.shape[1]), columns.cumsum(axis=0)])
        prices = np.zeros((columns.shape[1] - 1, 1))
        ridge = 1e-3 * np.eye(len(prices))
        for first, rate in schedule(rows, _MORE_UPDATES * updates, rng):
            lengths = (_LONGEST_STRETCH ** rng.random(BATCH_SIZE)).astype(int)
            last = np.minimum(first + lengths - 1, furthest[first])
            sums = totals[last + 1] - totals[first]
            outputs, backward = self.potential.forward(np.concatenate([before[first], after[last]]))
            error, actions = _GAIN * (outputs[BATCH_SIZE:] - outputs[:BATCH_SIZE]) - sums[:, :1], sums[:, 1:]
            weighted = actions.T / np.maximum(np.abs(error - actions @ prices), _HUBER).T  # Huber's, again.
            prices = np.linalg.solve(weighted @ actions + ridge, weighted @ error)
            pull = ((error - actions @ prices) / _HUBER).clip(-1, 1).astype(np.float32) / BATCH_SIZE
            backward(np.concatenate([-pull, pull]))
            self.potential.step(rate)


def _regress(
    regressor: Regressor, inputs: np.ndarray, targets: np.ndarray, updates: int, rng: np.random.Generator
) -> None:
    for batch, rate in schedule(np.arange(len(inputs)), updates, rng):
        outputs, backward = regressor.forward(inputs[batch])
        backward((outputs - targets[batch]) / BATCH_SIZE)
        regressor.step(rate)


def _deviation(values: np.ndarray) -> float:
    """Unlike the standard deviation, this is not ruled by a few wild steps."""
    return float(np.abs(values - np.median(values)).mean())
