"""A person as the expert: the learner acts, and only the steps that the person takes over become labels.

A round is one episode. Importing this imports pygame.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from outlearn.actors.keyboard import Keyboard, Turn
from outlearn.actors.window import Quit
from outlearn.rollout.actor import Choice
from outlearn.tools.dagger.dagger import Figures, conclude
from outlearn.tools.dagger.learner import Learner
from outlearn.tools.dagger.ledger import Ledger
from outlearn.tools.dagger.meter import Meter
from outlearn.tools.dagger.settings import Plan


def takeovers(
    learner: Learner, keyboard: Keyboard, ledger: Ledger, meter: Meter, plan: Plan
) -> Iterator[Figures]:
    """Play until a budget is spent or the person stops, and yield the figures of each round."""
    learner.catch_up(ledger.legs)
    going_on = True
    while going_on:
        leads = not (plan.head_start or len(learner.rounds))  # Plain cloning, as the learner knows nothing.
        person = _Person(keyboard.taking_over_from(learner.policy.actor(False)), ledger, meter, leads)
        going_on = _play_episode(person, plan)
        learner.catch_up(ledger.legs)
        yield conclude(learner, ledger, plan, last=not going_on)
    keyboard.engine.viewers.clear()  # Nobody needs to watch --eval-every.


@dataclass(frozen=True)
class _Person:
    """The keyboard, with each of the person's actions entered in the ledger before it is executed."""

    keyboard: Keyboard
    ledger: Ledger
    meter: Meter
    leads: bool  # The person has control as an episode begins.

    def begin(self, rng: np.random.Generator) -> Turn:
        turn = self.keyboard.begin(rng)
        turn.in_control = self.leads
        return turn

    def act(self, observations: Sequence[Any], memories: Sequence[Turn]) -> Choice:
        choice = self.keyboard.act(observations, memories)
        if memories[0].in_control:
            self.ledger.call()
            self.ledger.answer_under_way(observations[0], choice.actions[0], choice.actions[0])
        self.meter.tick()
        return choice


def _play_episode(person: _Person, plan: Plan) -> bool:
    """Each step is a leg, so that the episode can stop anywhere and lose nothing. Gives whether to go on."""
    ledger, keyboard = person.ledger, person.keyboard
    first_episode: int | None = ledger.next_episode
    while ledger.calls < plan.labels and ledger.steps < plan.steps:
        if first_episode is None and ledger.legs[-1].returns:
            return True
        keyboard.window.status = (
            f"Labels {ledger.calls:,} of {plan.labels:,}.  Steps {ledger.steps:,} of {plan.steps:,}."
        )
        ledger.begin_stepping(1, 1)
        try:
            ledger.add_leg(keyboard.engine.rollout(person, 1, first_episode), 1, [])
        except Quit:
            ledger.salvage()
            break
        first_episode = None
    return False
