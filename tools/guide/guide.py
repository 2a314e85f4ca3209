"""The method: fit a model, improve the policy inside it, try it for real, and let the returns judge."""

import copy
import math
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from outlearn.data.episodes import Episodes
from outlearn.policy.policy import Policy
from outlearn.seeds import generator
from outlearn.tools.guide.clock import without_hidden_clock
from outlearn.tools.guide.imagination import foresee
from outlearn.tools.guide.improvement import improve
from outlearn.tools.guide.model import Model
from outlearn.tools.guide.referee import Referee
from outlearn.tools.guide.settings import Plan
from outlearn.tools.guide.states import Coding, Transitions
from outlearn.tools.guide.tether import blend
from outlearn.tools.guide.trials import Trial, Trials

_FIRST_FIT = 0.15  # A new model gets this share of the updates on top of its due.
_LEAST_SHARE = 0.04
_LONGEST_LESSON = 0.25  # Of the work. In a longer one, PPO finds the flaws of that one fit.
_RECENCY = 3  # In the average that is played, a lesson's weight grows with the square of its number.
_FORESEEN_EPISODES = 48


class Guide:
    """PPO trains `learner`. Each lesson leaves quirks in it, so an average over the lessons is played."""

    def __init__(self, policy: Policy, demos: Episodes | None, plan: Plan, seed: int) -> None:
        self._start, self._plan, self._seed, self._coding = policy, plan, seed, Coding(policy)
        self.model = Model(self._coding, plan.members, generator(seed, "model"))
        self.data = Transitions.of(demos, self._coding) if demos else Transitions.none(self._coding)
        self.demo_rows = len(self.data)
        self.fitted_rows = 0
        # A critic that came with the policy values the true rewards, and PPO here sees shaped ones.
        first = replace(policy, critic=None)
        self.learner, self.lessons = copy.deepcopy(first), 0
        self.referee = Referee(first, first, demos.returns[demos.has_rewards].tolist() if demos else [])

    @property
    def changed(self) -> bool:
        """Whether the referee chooses anything but the start, which alone has no critic."""
        return self.referee.choice.critic is not None

    @property
    def policy(self) -> Policy:
        """The policy to hand over."""
        return replace(self.referee.choice, critic=None) if self.changed else self._start

    def round(self, trials: Trials) -> dict[str, Any]:
        """The first round only plays the start, to learn what there is to beat."""
        rng, progress = generator(self._seed, "guide", trials.steps), trials.steps / self._plan.steps
        policy = self.referee.latest
        figures: dict[str, Any] = {}
        if trials.steps:
            policy, figures["kl"] = self._learn(progress, trials.longest, rng)
        trial = trials.play(policy, stochastic=progress < self._plan.exploring)
        fresh = Transitions.of(trial.episodes, self._coding)
        self.data += fresh
        data = without_hidden_clock(self.data)
        longest = int(min(trials.longest, data.time_limit))
        if self.fitted_rows:
            figures |= self.model.errors(data[-len(fresh) :])
            figures |= {"imagined_return": self._foresee(policy, trial, longest, rng)}
        vouched = self._vouch(policy, trial, figures.get("imagined_return"), longest, rng)
        verdict = self.referee.judge(policy, trial.returns, vouched)
        if verdict == "rejected":
            self.learner = copy.deepcopy(self.referee.proven)
        return {
            "train_return": fmean(trial.returns) if trial.returns else None,
            **figures,
            "fell_back": int(verdict == "rejected"),
        }

    def _learn(self, progress: float, longest: int, rng: np.random.Generator) -> tuple[Policy, float]:
        """The policy to play next, and the largest KL by which a lesson moved the learner.

        Work is shared out as the data arrives, so many demonstrations make a first round of several lessons.
        """
        plan, data, average, moves = self._plan, without_hidden_clock(self.data), self.referee.latest, []
        limit = data.time_limit
        plan = replace(plan, horizon=int(min(plan.horizon, longest, limit)), gamma=plan.discount(limit))
        if not self.fitted_rows:  # Which steps deserve attention shows only once the members know something.
            self.model.fit(data, math.ceil(plan.model_updates * _FIRST_FIT), rng)
        share = max((len(self.data) - self.fitted_rows) / (self.demo_rows + plan.steps), _LEAST_SHARE)
        lessons, self.fitted_rows = math.ceil(share / _LONGEST_LESSON), len(self.data)
        updates, steps = (math.ceil(work * share / lessons) for work in (plan.model_updates, plan.imagined))
        bound = plan.kl * self.referee.leash
        for _ in range(lessons):
            self.model.fit(data, updates, rng)
            moves.append(improve(self.learner, self.model, data, plan, steps, progress, bound, rng))
            self.lessons += 1
            average = blend(self.learner, average, max(0.0, 1 - _RECENCY / (self.lessons + 1)))
        return average, max(moves)

    def _foresee(self, policy: Policy, trial: Trial, longest: int, rng: np.random.Generator) -> float | None:
        """What the model expects from the starts of the real episodes, before it has seen them."""
        if not trial.returns:
            return None
        episodes = trial.episodes
        starts = self._coding.states(episodes.observations)[episodes.starts[trial.whole]]
        horizon = min(longest, 2 * int(episodes.lengths.max()))
        return self._imagined(policy, starts, horizon, trial.stochastic, rng)

    def _vouch(
        self, policy: Policy, trial: Trial, foreseen: float | None, longest: int, rng: np.random.Generator
    ) -> bool:
        """Whether the model prefers `policy` to the proven one by far more than it has just been wrong."""
        if not self._plan.vouching or foreseen is None:
            return False
        starts = rng.permutation(self.data.states[self.data.beginnings])[:_FORESEEN_EPISODES]
        new, old = (
            self._imagined(each, starts, longest, False, rng) for each in (policy, self.referee.proven)
        )
        return new - old > 2 * abs(foreseen - fmean(trial.returns))

    def _imagined(
        self, policy: Policy, starts: np.ndarray, horizon: int, stochastic: bool, rng: np.random.Generator
    ) -> float:
        starts = np.repeat(starts, math.ceil(_FORESEEN_EPISODES / len(starts)), axis=0)
        return float(foresee(self.model, policy, starts, horizon, stochastic, rng).returns.mean())
