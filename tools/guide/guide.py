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
_RECENCY = 3  # In the average that is played, a round's weight grows with the square of its number.
_FORESEEN_EPISODES = 48


class Guide:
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
            figures["kl"] = self._learn(progress, trials.longest, rng)
            self.lessons += 1
            policy = blend(self.learner, policy, max(0.0, 1 - _RECENCY / (self.lessons + 1)))
        trial = trials.play(policy, stochastic=progress < self._plan.exploring)
        fresh = Transitions.of(trial.episodes, self._coding)
        if self.fitted_rows:
            figures |= self.model.errors(fresh)
            figures |= {"imagined_return": self._foresee(policy, trial, trials.longest, rng)}
        self.data += fresh
        verdict = self.referee.judge(policy, trial.returns)
        if verdict == "rejected":
            self.learner = copy.deepcopy(self.referee.proven)
        return {
            "train_return": fmean(trial.returns) if trial.returns else None,
            **figures,
            "fell_back": int(verdict == "rejected"),
        }

    def _learn(self, progress: float, longest: int, rng: np.random.Generator) -> float:
        """Work is shared out as the data arrives, so many demonstrations make a long first round."""
        plan, data = self._plan, self.data
        plan = replace(plan, horizon=min(plan.horizon, longest), gamma=plan.discount(data.time_limit))
        news = len(data) - self.fitted_rows
        share = max(news / (self.demo_rows + plan.steps), _LEAST_SHARE)
        updates = math.ceil(plan.model_updates * (share + (0 if self.fitted_rows else _FIRST_FIT)))
        self.model.fit(data, updates, rng)
        self.fitted_rows = len(data)
        return improve(
            self.learner,
            self.model,
            data,
            plan,
            steps=math.ceil(plan.imagined * share),
            progress=progress,
            bound=plan.kl * self.referee.leash,
            rng=rng,
        )

    def _foresee(self, policy: Policy, trial: Trial, longest: int, rng: np.random.Generator) -> float | None:
        """What the model expects from the starts of the real episodes, before it has seen them."""
        if not trial.returns:
            return None
        episodes = trial.episodes
        starts = self._coding.states(episodes.observations)[episodes.starts[trial.whole]]
        starts = np.repeat(starts, math.ceil(_FORESEEN_EPISODES / len(starts)), axis=0)
        horizon = min(longest, 2 * int(episodes.lengths.max()))
        return float(foresee(self.model, policy, starts, horizon, trial.stochastic, rng).returns.mean())
