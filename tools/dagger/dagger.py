"""DAgger (Ross, Gordon and Bagnell 2011): label the states that the learner itself reaches, and refit."""

from collections.abc import Iterator
from statistics import fmean

from outlearn.seeds import generator
from outlearn.tools.dagger.choosing import choose
from outlearn.tools.dagger.expert import Expert
from outlearn.tools.dagger.explorer import Explorer
from outlearn.tools.dagger.learner import Learner
from outlearn.tools.dagger.settings import Plan


def dagger(
    learner: Learner, expert: Expert, explorer: Explorer, plan: Plan, seed: int
) -> Iterator[dict[str, float | None]]:
    """Play the rounds that the ledger does not hold yet, and yield the figures of each."""
    ledger = expert.ledger
    expert.answer_open_questions()  # Left by an interrupted run.
    for leg in ledger.legs:
        learner.add(leg.episodes(), leg.round)

    for index in range(len(ledger.rounds), plan.settings.rounds):
        beta = plan.beta(index)
        while share := explorer.next_leg(index):
            steps, labels = share
            goal, rng = ledger.calls + labels, generator(seed, "choosing", len(ledger.legs))
            rollout = explorer.roll_out(learner.policy, beta, steps)
            rows = choose(plan.settings.choose, learner, rollout.episodes, goal - ledger.calls, rng)
            ledger.add_leg(rollout, steps, rows)
            expert.answer_open_questions()
            learner.add(ledger.legs[-1].episodes(), index)

        returns = [total for leg in ledger.legs if leg.round == index for total in leg.returns]
        figures = {"round": index + 1, "beta": beta, "train_return": fmean(returns) if returns else None}
        if index or plan.head_start:
            figures |= learner.judge(index)
        figures |= learner.refit(index, last=index + 1 == plan.settings.rounds)
        yield figures | explorer.validate(learner.policy, seed)
