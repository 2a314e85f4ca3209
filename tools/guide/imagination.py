"""Playing a policy in the model. Nothing here touches the environment, so nothing here is billed."""

import math
from dataclasses import replace

import numpy as np

from outlearn.data.episodes import Episodes
from outlearn.policy.distributions import Gaussian
from outlearn.policy.policy import Policy
from outlearn.tools.guide.model import Model

_FREE_DOUBT = 1.0
_MOST_FINED = 3.0  # Rare, huge fines would be noise to PPO.
_MOST_DOUBT = 12.0
_FINE = 1 / 40  # Of the stake, for each step and each unit of doubt that is not free.
_FORFEIT = 1.0  # Of the stake, for a step with too much doubt to go on.


def practise(
    model: Model,
    policy: Policy,
    starts: np.ndarray,
    horizon: int,
    gamma: float,
    stake: float,
    rng: np.random.Generator,
) -> tuple[Episodes, np.ndarray]:
    """Episodes for PPO, and how disputed each step is. They lose part of `stake` for that, and may stop.

    The potential is shaped away, by adding Φ(state) − γ·Φ(next state), which changes no policy's rank.
    """
    most_doubt = _MOST_DOUBT if stake else math.inf  # A free stop would be an escape from bad endings.
    episodes, doubt, before, after = _play(model, policy, starts, horizon, most_doubt, True, rng)
    remainder = np.where(_ended(episodes), before, (1 - gamma) * after)
    disputed = (doubt - _FREE_DOUBT).clip(0, _MOST_FINED)
    fines = _FINE * disputed + _FORFEIT * (doubt > _MOST_DOUBT)
    return replace(episodes, rewards=episodes.rewards + remainder - stake * fines), disputed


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


def _ended(episodes: Episodes) -> np.ndarray:
    ended = np.zeros(len(episodes.actions), bool)
    ended[episodes.ends - 1] = episodes.terminated
    return ended


def _noise(policy: Policy, outputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What turns the mode into a sample, for all rows at once."""
    if isinstance(policy.distribution, Gaussian):
        return np.exp(policy.log_std) * rng.standard_normal(outputs.shape)
    return rng.gumbel(size=outputs.shape)
