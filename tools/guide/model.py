"""The model of the environment: dynamics, rewards and endings, fitted to real steps only."""

from typing import NamedTuple

import numpy as np

from outlearn.tools.guide.dynamics import Dynamics
from outlearn.tools.guide.endings import Endings
from outlearn.tools.guide.landmarks import Landmarks
from outlearn.tools.guide.regression import Ranks, Units
from outlearn.tools.guide.rewards import Rewards
from outlearn.tools.guide.states import Coding, Transitions

_JUDGED_ROWS = 100_000
_BLUR = 0.7  # Of a usual step. Imagined states are not exact, so an ending must not need them to be.
_MOST_ATTENTION = 10.0
_FREE_DOUBT = 1.0
_HAZARD = 0.004  # The chance of a stop, for each unit of doubt that is not free.
_LOST = 1e9  # The doubt at the edge of the model's range.


class Outlook(NamedTuple):
    """What may follow each of some steps."""

    successors: np.ndarray  # (rows, members, state): a draw from each member, in a random order.
    wages: np.ndarray  # The reward if the task goes on, without the change of potential.
    end_chances: np.ndarray
    last_rewards: np.ndarray  # The reward if the task ends.
    stop_chances: np.ndarray  # That imagination goes no further, because it can no longer be trusted.


class Model:
    """`fit` comes first."""

    def __init__(self, coding: Coding, members: int, rng: np.random.Generator) -> None:
        self.coding, self.members = coding, members
        self._dynamics = Dynamics(coding, members, rng)
        self._rewards, self._endings = Rewards(coding, rng), Endings(coding, rng)

    @property
    def state(self) -> dict[str, np.ndarray]:
        """The live arrays that one fit hands to the next. All else is taken from the data."""
        rewards = self._rewards
        parts = [
            *self._dynamics.members,
            rewards.wage,
            rewards.plain,
            rewards.potential,
            self._endings.regressor,
        ]
        return {f"{i}.{name}": array for i, part in enumerate(parts) for name, array in part.state.items()}

    def fit(self, data: Transitions, updates: int, rng: np.random.Generator) -> None:
        dynamics, self._units = self._dynamics, Units(data.states)
        self._ranks = Ranks(self._units.bounded(data.states)[:, : self.coding.numbers])
        inputs = self._inputs(data.states, data.actions)
        dynamics.calibrate(inputs, data)

        # Steps that the members dispute, which are new ones and contacts, get half of the attention.
        rows = rng.permutation(len(data))[:_JUDGED_ROWS]
        disputed = dynamics.disagreement(dynamics.outputs(inputs[rows])).astype(np.float64) + 1e-9
        attention = 1 + np.minimum(disputed / disputed.mean(), _MOST_ATTENTION)
        attended = np.repeat(rows, np.round(2 * attention).astype(int))
        dynamics.fit(inputs, data, attended, updates, rng)
        self._landmarks, rows = Landmarks(inputs[:, : self.coding.state_size], attended, rng), rows[:4096]
        doubt = dynamics.disagreement(dynamics.outputs(inputs[rows])) * self._landmarks.usual_distances(rows)
        self._usual_doubt = float(np.quantile(doubt, 0.99)) + 1e-6

        def blurred(steps: Transitions, rng: np.random.Generator) -> np.ndarray:
            noise = _BLUR * dynamics.strides * rng.standard_normal(steps.states.shape)
            return self._inputs(steps.states + noise, steps.actions)

        self._rewards.fit(inputs, self._units, data, updates, rng)
        self._endings.fit(blurred, data, updates // 2, rng)

    def outlook(
        self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator, caution: float = 0.0
    ) -> Outlook:
        inputs = self._inputs(states, actions)
        outputs = self._dynamics.outputs(inputs)
        successors = self._dynamics.successors(inputs, states, rng.permutation(outputs), rng)
        doubt = self._doubt(inputs, outputs, successors) if caution else np.zeros(len(states))
        stops = -np.expm1(-caution * _HAZARD * np.maximum(doubt - _FREE_DOUBT, 0))
        return Outlook(
            successors.swapaxes(0, 1), self._rewards.wages(inputs), *self._endings.predict(inputs), stops
        )

    def potentials(self, states: np.ndarray) -> np.ndarray:
        return self._rewards.potentials(self._units.standard(states))

    def errors(self, fresh: Transitions) -> dict[str, float | None]:
        """Mean absolute errors. That of the state is 1 for a model that predicts no change."""
        inputs, going = self._inputs(fresh.states, fresh.actions), ~fresh.ended
        chances, last_rewards = self._endings.predict(inputs)
        progress = self.potentials(fresh.successors) - self.potentials(fresh.states)
        rewards = np.where(going, self._rewards.wages(inputs) + progress, last_rewards)
        outputs = self._dynamics.outputs(inputs).mean(axis=0)
        missed = np.abs(self._dynamics.successors(inputs, fresh.states, outputs, None) - fresh.successors)
        moved = np.abs(fresh.successors - fresh.states)[going].sum(axis=0)
        shares = missed[going].sum(axis=0)[moved > 0] / moved[moved > 0]
        return {
            "state_error": float(shares.mean()) if len(shares) else None,
            "reward_error": float(np.abs(rewards - fresh.rewards).mean()),
            "ending_error": float(np.abs(chances - fresh.ended).mean()),
        }

    def _doubt(self, inputs: np.ndarray, outputs: np.ndarray, successors: np.ndarray) -> np.ndarray:
        """Disagreement times distance from the data. One real step in a hundred exceeds 1."""
        # Members also disagree on what is familiar but hard to foresee, and agree far away on what is simple.
        distances = self._landmarks.distances(inputs[:, : self.coding.state_size])
        doubt = self._dynamics.disagreement(outputs) * distances / self._usual_doubt
        doubt[self._dynamics.strayed(successors).any(axis=0)] = _LOST
        return doubt

    def _inputs(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        standard = self._units.bounded(states)
        return np.concatenate([standard, self._ranks(standard[:, : self.coding.numbers]), actions], axis=1)
