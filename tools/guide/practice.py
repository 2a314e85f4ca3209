"""Imagined episodes for PPO, with rewards from which it can learn quickly and safely."""

import numpy as np

from outlearn.data.episodes import Episodes
from outlearn.learning.advantages import NONE, discounted_sums
from outlearn.policy.policy import Policy
from outlearn.tools.guide.imagination import imagine, rewarded
from outlearn.tools.guide.model import Model
from outlearn.tools.guide.settings import Plan
from outlearn.tools.guide.states import Transitions

_FROM_BEGINNINGS = 0.5  # Of imagined episodes. The rest start anywhere along a real one.
_DREAD = 4  # A bad ending counts as if it had this many more chances to happen.
_WORST = 0.02  # The quantile of real states that a stop is worse than.
_LEAST_MARGIN = 1 / 6  # Of the mean value. Where nothing has gone wrong yet, values vary little.
_LONGEST_TAIL = 10_000


class Practice:
    """Episodes come a piece at a time. They begin in real states, and go on from piece to piece.

    A short rollout would end in states that no rollout starts from, where the critic's value is a guess. PPO
    learns to steer for the best of those guesses, and gets worse even in the model.
    """

    def __init__(self, model: Model, data: Transitions, plan: Plan, lanes: int) -> None:
        self._model, self._plan, self._real = model, plan, data.states
        worst, self._margin = _stakes(model, data[data.rewarded], plan.gamma)
        self.forfeit = worst - self._margin
        beginnings = data.beginnings
        self._chances = _FROM_BEGINNINGS * beginnings / beginnings.sum() + (1 - _FROM_BEGINNINGS) / len(data)
        self._states, self._steps_left = np.zeros((lanes, data.states.shape[1])), np.zeros(lanes, int)

    def play(self, policy: Policy, steps: int, rng: np.random.Generator) -> Episodes:
        """The next pieces. Four things set their rewards apart.

        A doubtful step may stop the episode, which is then worth `forfeit`. A fine would do the same job, but
        fines add up to values so far below the rest that the critic fits nothing else well.

        Bad endings are overrated, since a model that has seen a few mishaps misses most of the next ones.

        The potential is shaped away, by adding Φ(state) − γ·Φ(next state), which changes no policy's rank.

        Luck is paid back: reward + γ·V(next state) comes to its mean over the members and over whether the
        episode goes on, whichever happened. On average that adds nothing, however wrong the critic's V is.
        """
        model, plan = self._model, self._plan
        over = self._steps_left <= 0
        self._states[over] = rng.choice(self._real, over.sum(), p=self._chances)
        self._steps_left[over] = rng.integers(plan.horizon // 2, plan.horizon, over.sum(), endpoint=True)
        pieces, outlook = imagine(
            model, policy, self._states, steps, rng, stochastic=True, caution=plan.caution
        )
        self._states = model.coding.states(pieces.final_observations)
        self._steps_left = np.where(pieces.terminated, 0, self._steps_left - pieces.lengths)

        assert policy.critic
        successors = np.concatenate(outlook.successors.swapaxes(0, 1))
        inputs = policy.features.encode(model.coding.observations(successors))
        futures = plan.gamma * policy.critic.values(inputs).astype(np.float64).reshape(model.members, -1)
        potentials = model.potentials(successors).reshape(model.members, -1)
        worth = outlook.wages + (futures + (1 - plan.gamma) * potentials).mean(axis=0)
        worth += outlook.stop_chances * (self.forfeit - worth)
        ending = outlook.last_rewards + model.potentials(model.coding.states(pieces.observations))
        dread = np.where(ending < worth - self._margin, 1 + _DREAD * plan.caution, 1)
        worth += (1 - (1 - outlook.end_chances) ** dread) * (ending - worth)
        return rewarded(pieces, worth - futures[0], worth)


def _stakes(model: Model, data: Transitions, gamma: float) -> tuple[float, float]:
    """The shaped value of the worst real states, and a loss that is large beside how their values vary."""
    goes_on, episodes, rewards = data.goes_on, data.episodes, data.rewards.astype(np.float64)
    # The model has no time limit. If costs stopped with it here, a stop would be an escape from them.
    costs = np.minimum(np.bincount(episodes, rewards) / np.bincount(episodes), 0)
    rewards[~goes_on] += costs * ~data.ended[~goes_on] * gamma / max(1 - gamma, 1 / _LONGEST_TAIL)
    values = discounted_sums(rewards, np.where(goes_on, np.arange(1, len(data) + 1), NONE), gamma)
    worst = np.quantile(values + model.potentials(data.states), _WORST)
    return float(worst), float(max(values.std(), _LEAST_MARGIN * abs(values.mean())))
