"""Playing a policy in the model. Nothing here touches the environment, so nothing here is billed."""

from dataclasses import replace

import numpy as np

from outlearn.data.episodes import Episodes
from outlearn.policy.distributions import Gaussian
from outlearn.policy.policy import Policy
from outlearn.tools.guide.model import Model, Outlook


def imagine(
    model: Model,
    policy: Policy,
    starts: np.ndarray,
    horizon: int,
    rng: np.random.Generator,
    *,
    stochastic: bool,
    caution: float,
) -> tuple[Episodes, Outlook]:
    """An unrewarded episode from each start, and each step's outlook, whose first successor it takes."""
    coding, states, lanes = model.coding, starts, np.arange(len(starts))
    finals, terminated = starts.copy(), np.zeros(len(starts), bool)
    steps: list[tuple[np.ndarray, ...]] = []
    while len(lanes) and len(steps) < horizon:
        outputs = policy.network.predict(policy.features.encode(coding.observations(states)))
        actions = policy.distribution.mode(outputs + _noise(policy, outputs, rng) if stochastic else outputs)
        outlook = model.outlook(states, coding.actions(actions), rng, caution)
        steps.append((lanes, states, actions, *outlook))
        successors = outlook.successors[:, 0]
        going = rng.random(len(lanes)) < (1 - outlook.end_chances) * (1 - outlook.stop_chances)
        finals[lanes], terminated[lanes] = successors, ~going
        lanes, states = lanes[going], successors[going]
    lanes, *columns = map(np.concatenate, zip(*steps, strict=True))
    order = np.argsort(lanes, kind="stable")
    states, actions, *columns = (column[order] for column in columns)
    episodes = Episodes.of(
        coding.observations(states),
        actions,
        np.bincount(lanes),
        terminated=terminated,
        final_observations=coding.observations(finals),
        seeds=np.arange(len(starts)),
    )
    return episodes, Outlook(*columns)


def foresee(
    model: Model, policy: Policy, starts: np.ndarray, horizon: int, stochastic: bool, rng: np.random.Generator
) -> Episodes:
    """Episodes as the model expects the environment to play them."""
    episodes, outlook = imagine(model, policy, starts, horizon, rng, stochastic=stochastic, caution=0.0)
    after = np.roll(before := model.potentials(model.coding.states(episodes.observations)), -1)
    after[episodes.ends - 1] = model.potentials(model.coding.states(episodes.final_observations))
    return rewarded(episodes, outlook.wages + after - before, outlook.last_rewards)


def rewarded(episodes: Episodes, rewards: np.ndarray, last_rewards: np.ndarray) -> Episodes:
    """The episodes, with `last_rewards` for the steps that terminate them and `rewards` for the rest."""
    ended = np.zeros(len(rewards), bool)
    ended[episodes.ends - 1] = episodes.terminated
    rewards = np.where(ended, last_rewards, rewards)
    return replace(episodes, rewards=rewards, has_rewards=np.ones(len(episodes), bool))


def _noise(policy: Policy, outputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What turns the mode into a sample, for all rows at once."""
    if isinstance(policy.distribution, Gaussian):
        return np.exp(policy.log_std) * rng.standard_normal(outputs.shape)
    return rng.gumbel(size=outputs.shape)
