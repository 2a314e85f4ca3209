"""DAgger (Ross, Gordon and Bagnell 2011): label the states that the learner itself reaches, and refit."""

from collections.abc import Iterator
from statistics import fmean

from outlearn.seeds import generator
from outlearn.tools.dagger.choosing import choose
from outlearn.tools.dagger.expert import Expert
from outlearn.tools.dagger.explorer import Explorer
from outlearn.tools.dagger.learner import Learner
from outlearn.tools.dagger.ledger import Ledger
from outlearn.tools.dagger.settings import Plan

Figures = dict[str, float | None]


def dagger(learner: Learner, expert: Expert, explorer: Explorer, plan: Plan, seed: int) -> Iterator[Figures]:
    """Play the rounds that the ledger does not hold yet, and yield the figures of each."""
    ledger = expert.ledger
    expert.answer_open_questions()  # Left by an interrupted run.
    learner.catch_up(ledger.legs)

    for index in range(len(ledger.rounds), plan.settings.rounds):
        beta = plan.beta(index)
        while share := explorer.next_leg(index):
            steps, labels = share
            goal, rng = ledger.calls + labels, generator(seed, "choosing", len(ledger.legs))
            rollout = explorer.roll_out(learner.policy, beta, steps)
            rows = choose(plan.settings.choose, learner, rollout.episodes, goal - ledger.calls, rng)
            ledger.add_leg(rollout, steps, rows)
            expert.answer_open_questions()
            learner.catch_up(ledger.legs)

        figures = conclude(learner, ledger, plan, last=index + 1 == plan.settings.rounds)
        yield {**figures, "beta": beta, **explorer.validate(learner.policy, seed)}


def conclude(learner: Learner, ledger: Ledger, plan: Plan, last: bool) -> Figures:
    """End a round: judge the learner on the labels that it has not seen yet, and then refit."""
    index = len(ledger.rounds)
    returns = [total for leg in ledger.legs if leg.round == index for total in leg.returns]
    figures: Figures = {"round": index + 1, "train_return": fmean(returns) if returns else None}
    if index or plan.head_start:
        figures |= learner.judge(index)
    return figures | learner.refit(index, last)
