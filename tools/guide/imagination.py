"""Playing a policy in the model. Nothing here touches the environment, so nothing here is billed."""

import math
from dataclasses import replace

import numpy as np

from outlearn.data.episodes import Episodes
from outlearn.learning.advantages import NONE, discounted_sums
from outlearn.policy.distributions import Gaussian
from outlearn.policy.policy import Policy
from outlearn.tools.guide.model import Model
from outlearn.tools.guide.settings import Plan
from outlearn.tools.guide.states import Transitions

_FROM_BEGINNINGS = 0.5  # Of imagined episodes. The rest start anywhere along a real one.
_FREE_DOUBT = 1.0
_MOST_FINED = 10.0  # Rare, huge fines would be noise to PPO.
_MOST_DOUBT = 60.0
_FINE = 1 / 50  # Of the stake, for each step and each unit of doubt that is not free.
_LEAST_STAKE = 1 / 6  # Where nothing has gone wrong yet, returns vary little.
_WORST = 0.02  # The quantile of real states that a stop is likened to.


class Practice:
    """Imagined episodes for PPO, a piece at a time. They begin in real states, and go on from piece to piece.

    A short rollout would end in states that no rollout starts from, where the critic's value is a guess. PPO
    learns to steer for the best of those guesses, and gets worse even in the model.
    """

    def __init__(self, model: Model, data: Transitions, plan: Plan, lanes: int) -> None:
        self._model, self._plan = model, plan
        stake, worst = _stakes(model, data, plan.gamma)
        self._stake, self._forfeit = plan.caution * stake, worst - plan.caution * stake
        self._real = data.states
        beginnings = np.append(True, ~data.goes_on[:-1])
        self._chances = _FROM_BEGINNINGS * beginnings / beginnings.sum() + (1 - _FROM_BEGINNINGS) / len(data)
        self._states, self._steps_left = np.zeros((lanes, data.states.shape[1])), np.zeros(lanes, int)

    def play(self, policy: Policy, steps: int, rng: np.random.Generator) -> tuple[Episodes, np.ndarray]:
        """The next pieces, and how disputed each step is. They lose part of the stake for that, and may stop.

        The potential is shaped away, by adding Φ(state) − γ·Φ(next state), which changes no policy's rank.
        """
        over, horizon = self._steps_left <= 0, self._plan.horizon
        self._states[over] = rng.choice(self._real, over.sum(), p=self._chances)
        self._steps_left[over] = rng.integers(horizon // 2, horizon, over.sum(), endpoint=True)
        most_doubt = _MOST_DOUBT if self._plan.caution else math.inf
        episodes, doubt, before, after = _play(
            self._model, policy, self._states, steps, most_doubt, True, rng
        )
        self._states = self._model.coding.states(episodes.final_observations)
        self._steps_left -= episodes.lengths
        remainder = np.where(_ended(episodes), before, (1 - self._plan.gamma) * after)
        disputed = (doubt - _FREE_DOUBT).clip(0, _MOST_FINED)
        rewards = episodes.rewards + remainder - self._stake * _FINE * disputed
        # A stop is final. Left to the critic, the value of a state that is never played can grow without end.
        stops = (doubt > most_doubt) & ~_ended(episodes)
        terminated = episodes.terminated | stops[episodes.ends - 1]
        self._steps_left[terminated] = 0
        rewards = np.where(stops, self._forfeit, rewards)
        return replace(episodes, rewards=rewards, terminated=terminated), disputed


def foresee(
    model: Model, policy: Policy, starts: np.ndarray, horizon: int, stochastic: bool, rng: np.random.Generator
) -> Episodes:
    """Episodes as the model expects the environment to play them."""
    episodes, _, before, after = _play(model, policy, starts, horizon, math.inf, stochastic, rng)
    return replace(episodes, rewards=episodes.rewards + np.where(_ended(episodes), 0, after - before))


def _play(
    model: Model,
    policy: Policy,
    starts: np.ndarray,
    horizon: int,
    most_doubt: float,
    stochastic: bool,
    rng: np.random.Generator,
) -> tuple[Episodes, np.ndarray, np.ndarray, np.ndarray]:
    """An episode from each start, under one member; each step's doubt; and the potential before and after."""
    coding, states, lanes = model.coding, starts, np.arange(len(starts))
    finals, terminated = starts.copy(), np.zeros(len(starts), bool)
    steps: list[tuple[np.ndarray, ...]] = []
    while len(lanes) and len(steps) < horizon:
        outputs = policy.network.predict(policy.features.encode(coding.observations(states)))
        actions = policy.distribution.mode(outputs + _noise(policy, outputs, rng) if stochastic else outputs)
        step = model.step(states, coding.actions(actions), lanes % model.members, rng)
        steps.append((lanes, states, actions, step.rewards, step.doubt))
        finals[lanes], terminated[lanes] = step.successors, step.ended
        going = ~step.ended & (step.doubt <= most_doubt)
        lanes, states = lanes[going], step.successors[going]
    lanes, *columns = map(np.concatenate, zip(*steps, strict=True))
    order = np.argsort(lanes, kind="stable")
    states, actions, rewards, doubt = (column[order] for column in columns)
    episodes = Episodes.of(
        coding.observations(states),
        actions,
        np.bincount(lanes),
        rewards=rewards,
        terminated=terminated,
        final_observations=coding.observations(finals),
        seeds=np.arange(len(starts)),
    )
    after = np.roll(before := model.potentials(states), -1)
    after[episodes.ends - 1] = model.potentials(finals)
    return episodes, doubt, before, after


def _stakes(model: Model, data: Transitions, gamma: float) -> tuple[float, float]:
    """What a mistake can cost, and the shaped value of the worst states, from real discounted returns."""
    data = data[data.rewarded]
    following = np.where(data.goes_on, np.arange(1, len(data) + 1), NONE)
    values = discounted_sums(data.rewards.astype(np.float64), following, gamma)
    worst = np.quantile(values + model.potentials(data.states), _WORST)
    return float(max(values.std(), _LEAST_STAKE * abs(values.mean()))), float(worst)


def _ended(episodes: Episodes) -> np.ndarray:
    ended = np.zeros(len(episodes.actions), bool)
    ended[episodes.ends - 1] = episodes.terminated
    return ended


def _noise(policy: Policy, outputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What turns the mode into a sample, for all rows at once."""
    if isinstance(policy.distribution, Gaussian):
        return np.exp(policy.log_std) * rng.standard_normal(outputs.shape)
    return rng.gumbel(size=outputs.shape)
