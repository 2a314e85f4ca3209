"""Billed episodes that decide what is saved.

Training returns are those of noisy actions. A gait can rely on that noise, and fall over without it.
"""

import numpy as np

from outlearn.learning.ppo import PPO
from outlearn.rollout.engine import Engine
from outlearn.seeds import Purpose, episode_seed

_CHECKS = 10  # At most.
_EPISODES = (3, 20)  # In each, as many as the budget affords.
_TOLERANCE = 0.05  # Of the best score. Within it, more training tells more than a few episodes do.
_LONGEST = 1000  # Steps in an episode, where the environment has no time limit.


class Checks:
    """Candidates play the same few episodes without noise, and each is adopted unless clearly below the best.

    Until the first check, and so throughout a run too short to afford two, every candidate is adopted.
    """

    def __init__(self, engine: Engine, learner: PPO, steps: int, seed: int) -> None:
        self._engine, self._learner, self._steps = engine, learner, steps
        recipe, self._limit = learner.recipe, engine.time_limit or _LONGEST
        begin, share = recipe.checks or (0.0, 0.0)
        affordable = int(share * steps / self._limit)
        episodes = int(np.clip(affordable // _CHECKS, *_EPISODES))
        count = min(affordable // episodes, _CHECKS)
        # Training counts its episodes up from 0, so it never meets these.
        self._seeds = [episode_seed(Purpose.TRAINING, seed, -1 - index) for index in range(episodes)]
        self._dearest = episodes * self._limit
        last = steps - recipe.rollout_steps * engine.envs - self._dearest
        firsts = [0] if recipe.warm_up else []  # The start is skilled, and is still the candidate then.
        later = np.linspace(last, begin * steps, count - len(firsts))[::-1] if count > 1 else None
        self._positions = np.zeros(0) if later is None else np.append(firsts, later)
        self._passed, self._best = np.zeros(1, np.int64), np.full(1, -np.inf)

    @property
    def state(self) -> dict[str, np.ndarray]:
        return {"checks.passed": self._passed, "checks.best": self._best}

    def judge(self, done: int) -> int:
        """Call this after each update. Gives the steps that it took."""
        passed = int((self._positions <= done).sum())
        if not passed:
            self._learner.adopt()
        if passed == self._passed[0] or done + self._dearest > self._steps:
            return 0
        self._passed[0], actor = passed, self._learner.candidate.actor(stochastic=False)
        played = list(self._engine.episodes(actor, self._seeds, limit=self._limit, keep=False))
        # Sorted, since the order in which episodes end depends on the workers, and so would the rounding.
        total = sum(sorted(episode.joint_returns[0] for episode in played))
        self._best[0] = best = max(self._best[0], total)
        if total >= best - _TOLERANCE * abs(best):
            self._learner.adopt()
        return sum(int(episode.joint_lengths[0]) for episode in played)
