"""The only two places where the expert is asked: after a rollout, and in the course of one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from outlearn.envs.actions import make_legal
from outlearn.envs.spaces import Spaces
from outlearn.rollout.actor import Actor, Choice
from outlearn.seeds import generator
from outlearn.tools.dagger.ledger import Ledger


@dataclass(frozen=True)
class Expert:
    """Asked one question at a time, in this process, and never beyond the budget."""

    actor: Actor
    has_memory: bool
    spaces: Spaces
    ledger: Ledger
    budget: int
    seed: int

    @property
    def affordable(self) -> bool:
        return self.ledger.calls < self.budget

    def ask(self, observation: Any, memory: Any) -> np.ndarray:
        self.ledger.call()
        return make_legal(self.spaces.action, self.actor.act([observation], [memory]).actions)[0]

    def answer_open_questions(self) -> None:
        """Label those chosen states of the last rollout that have no label yet."""
        for leg in self.ledger.legs[-1:]:
            rows = [row for row in leg.questions if row not in leg.answers]
            observations = leg.episodes().observations if rows else {}
            rng = generator(self.seed, "expert", self.ledger.calls)
            for row in rows[: self.budget - self.ledger.calls]:
                label = self.ask(self.spaces.unstack(observations, row), self.actor.begin(rng))
                self.ledger.answer(row, label)

    def sharing_control(self, learner: Actor, beta: float) -> Actor:
        return Mixture(self, learner, beta)


@dataclass(frozen=True)
class Mixture:
    """The expert drives each step with probability β. One with memory is asked at every step regardless."""

    expert: Expert
    learner: Actor
    beta: float

    def begin(self, rng: np.random.Generator) -> tuple[Any, np.random.Generator]:
        return self.expert.actor.begin(rng), rng

    def act(self, observations: Sequence[Any], memories: Sequence[tuple[Any, np.random.Generator]]) -> Choice:
        expert = self.expert
        proposed = self.learner.act(observations, [rng for _, rng in memories]).actions
        actions = make_legal(expert.spaces.action, proposed)
        labels, labelled = actions.copy(), np.zeros(len(actions), bool)
        for row, (observation, (memory, rng)) in enumerate(zip(observations, memories, strict=True)):
            drives = rng.random() < self.beta
            if (drives or expert.has_memory) and expert.affordable:
                labels[row], labelled[row] = expert.ask(observation, memory), True
                if drives:
                    actions[row] = labels[row]
                expert.ledger.answer_under_way(observation, actions[row], labels[row])
        return Choice(actions, labels, labelled)
