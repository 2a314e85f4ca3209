"""Recording a person, who may discard episodes and stop early."""

from collections.abc import Callable, Iterator

from outlearn.actors.window import Discard, Quit, Window
from outlearn.data.episodes import Episodes
from outlearn.errors import OutlearnError
from outlearn.files.journal import Journal
from outlearn.tools.collect.collect import Plan


def record_by_hand(
    window: Window, journal: Journal, plan: Plan, fill: Callable[[], Iterator[Episodes]]
) -> None:
    """`fill` writes to the journal what the plan still lacks, and yields each episode once it is safe."""

    def report(news: str) -> None:
        steps = sum(record.note["steps"] for record in journal.records)
        kept = (
            (len(journal.records), plan.episodes, "episodes")
            if plan.episodes
            else (steps, plan.steps, "steps")
        )
        window.status = "Kept {:,} of {:,} {}.  ".format(*kept) + news

    report("")
    while True:
        try:
            for episode in fill():
                report(f"The last scored {episode.returns[0]:.1f} in {episode.steps:,} steps.")
            window.count_down("Saving")
            return
        except Discard as discard:
            if discard.finished and journal.records:
                journal.drop_last()
                report("Discarded the last one.")
            else:
                report("Starting this one again.")
        except Quit:
            if not journal.records:
                raise OutlearnError(
                    "the window was closed before any episode ended; nothing was written"
                ) from None
            return
