"""Where a step leads: an ensemble of networks, each giving a distribution over the next state."""

import numpy as np

from outlearn.tools.guide.regression import BATCH_SIZE, SparseRegressor, Units, schedule, sigmoid
from outlearn.tools.guide.states import Coding, Transitions

_HIDDEN = (96, 96, 96)
_LOG_STD_RANGE = (-5.0, 1.5)
_OUTLIER = 4.0  # Standard deviations. A larger error, such as an impact, pulls no harder.
_STD_WEIGHT = 0.2
_SWITCH_GAIN = 4.0
_SWITCH_PRIOR = -4.0  # The log odds that a switch flips, before any learning.
_LINEAR = 0.3  # A change counts as linear in the state if a line leaves less than this share of its spread.
_MARGIN = 0.4  # Imagined numbers stay within the range of real ones, widened by this share.


class Dynamics:
    """A number changes by a normal amount, unless it has only ever been 0 or 1: such a switch flips or stays.

    The outputs are a mean or a logit for each column of the state, and then a log spread for each number.
    """

    def __init__(self, coding: Coding, members: int, rng: np.random.Generator) -> None:
        self._numbers, self._size, self._choices = coding.numbers, coding.state_size, coding.choices
        self._declared = coding.low, coding.high
        outputs = coding.state_size + coding.numbers
        self.members = [SparseRegressor(coding.input_size, _HIDDEN, outputs, rng) for _ in range(members)]

    def calibrate(self, inputs: np.ndarray, data: Transitions) -> None:
        going = ~data.ended
        seen = np.concatenate([data.states, data.successors[going]])[:, : self._numbers]
        self._switches = ((seen == 0) | (seen == 1)).all(axis=0)
        margin = _MARGIN * np.ptp(seen, axis=0) + self._switches
        least, most = seen.min(axis=0), seen.max(axis=0)
        self._edges = low, high = least - margin, most + margin
        # Not every environment keeps within the bounds that it declares.
        self._low = np.where(least < self._declared[0], low, np.maximum(low, self._declared[0]))
        self._high = np.where(most > self._declared[1], high, np.minimum(high, self._declared[1]))
        changes = (data.successors - data.states)[going, : self._numbers]
        whole = Units(changes)
        self.strides = np.zeros(self._size)  # How far each number usually moves in a step.
        self.strides[: self._numbers] = whole.spread * ~self._switches
        # A position follows its velocity. A line gets that exactly, where a network's errors would add up.
        states = inputs[going, : self._size].astype(np.float64)
        ridge = 1e-4 * (len(states) + 1) * np.eye(self._size)
        trend = np.linalg.solve(states.T @ states + ridge, states.T @ (changes - whole.mean))
        self._trend = trend * (Units(changes - states @ trend).spread < _LINEAR * whole.spread)
        self._units = Units(changes - states @ self._trend)
        self._unexplained = (self._units.spread / np.maximum(whole.spread, 1e-30)).astype(np.float32)

    def fit(
        self, inputs: np.ndarray, data: Transitions, rows: np.ndarray, updates: int, rng: np.random.Generator
    ) -> None:
        changes = (data.successors - data.states)[:, : self._numbers]
        rest = self._units.standard(changes - inputs[:, : self._size] @ self._trend)
        numbers = np.where(self._switches, np.abs(changes), rest)
        targets = np.hstack([numbers, data.successors[:, self._numbers :]], dtype=np.float32)
        for member in self.members:
            for batch, rate in schedule(rows[~data.ended[rows]], updates, rng):
                outputs, backward = member.forward(inputs[batch])
                backward(self._gradient(outputs, targets[batch]) / BATCH_SIZE)
                member.step(rate)

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        """(members, rows, outputs)"""
        return np.stack([member(inputs) for member in self.members])

    def successors(
        self, inputs: np.ndarray, states: np.ndarray, outputs: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        """A next state for each row of outputs: a draw, or without `rng` the likeliest."""
        means, logits, log_std = self._split(outputs)
        numbers = states[:, : self._numbers]
        flips = _flip_chance(means) > (rng.random(means.shape) if rng else 0.5)
        if rng:
            means = means + np.exp(log_std) * rng.standard_normal(means.shape, np.float32)
        moved = numbers + inputs[:, : self._size] @ self._trend + self._units.raw(means)
        moved = np.minimum(np.maximum(moved, self._low), self._high)
        numbers = np.where(self._switches, np.abs(numbers - flips), moved)
        if self._choices is None:
            return numbers
        scores = (logits + rng.gumbel(size=logits.shape) if rng else logits).reshape(-1, logits.shape[-1])
        chosen = self._choices.targets(self._choices.mode(scores)).reshape(logits.shape)
        return np.concatenate([numbers, chosen], axis=-1)

    def strayed(self, states: np.ndarray) -> np.ndarray:
        """Which states have reached the edge of the range, where the model's wall is not the world's."""
        numbers, (low, high) = states[..., : self._numbers], self._edges
        return (((numbers <= low) | (numbers >= high)) & (low < high)).any(axis=-1)

    def disagreement(self, outputs: np.ndarray) -> np.ndarray:
        """For each row, the spread of the members' chances, and of their means in usual steps."""
        means, logits, _ = self._split(outputs)
        beliefs = np.where(self._switches, 2 * _flip_chance(means), means * self._unexplained)
        if self._choices is not None:
            chances = np.exp([self._choices.log_softmax(each) for each in logits])
            beliefs = np.concatenate([beliefs, 2 * chances], axis=2)
        return np.sqrt(beliefs.var(axis=0).mean(axis=1))

    def _split(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        log_std = np.minimum(np.maximum(outputs[..., self._size :], _LOG_STD_RANGE[0]), _LOG_STD_RANGE[1])
        return outputs[..., : self._numbers], outputs[..., self._numbers : self._size], log_std

    def _gradient(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Of the negative log-likelihood, with each mean's term scaled by its spread."""
        means, logits, log_std = self._split(outputs)
        wanted = targets[:, : self._numbers]
        error = np.minimum(np.maximum((means - wanted) * np.exp(-log_std), -_OUTLIER), _OUTLIER)
        at_means = np.where(self._switches, _SWITCH_GAIN * (_flip_chance(means) - wanted), error)
        at_log_std = _STD_WEIGHT * (1 - error * error) * ~self._switches
        at_log_std += outputs[:, self._size :] - log_std  # Back into range.
        if self._choices is not None:
            logits = np.exp(self._choices.log_softmax(logits)) - targets[:, self._numbers :]
        return np.concatenate([at_means, logits, at_log_std], axis=1)


def _flip_chance(outputs: np.ndarray) -> np.ndarray:
    return sigmoid(_SWITCH_GAIN * outputs + _SWITCH_PRIOR)
