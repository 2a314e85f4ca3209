"""Everything that a run has paid for, written down as it happens and read back by `--resume`.

A call to the expert is entered before it is made, and its answer as soon as it arrives, so the bill never
falls short and no answer is lost. The state here changes only by applying a record, new or replayed.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from outlearn.cost import Cost
from outlearn.data.episodes import Episodes, concatenate
from outlearn.envs.spaces import Spaces
from outlearn.files.checkpoint import Checkpoint, pack, unpack
from outlearn.files.jobs import check_same_job
from outlearn.files.journal import Journal, Record
from outlearn.rollout.stepper import Rollout
from outlearn.tools.dagger.meter import Meter
from outlearn.training.run import Run


@dataclass
class Leg:
    """One rollout, and the labels bought for it. A round has several if one would be too large to hold."""

    record: Record
    round: int
    returns: list[float]
    questions: list[int]  # Rows that the expert is to label, now that the rollout is over.
    answers: dict[int, Any] = field(default_factory=dict)

    def episodes(self) -> Episodes:
        episodes = Episodes.from_columns(self.record.arrays())
        labels, labelled = episodes.labels.copy(), episodes.labelled.copy()
        for row, label in self.answers.items():
            labels[row], labelled[row] = label, True
        return replace(episodes, labels=labels, labelled=labelled)


class Ledger:
    def __init__(self, journal: Journal, meter: Meter, spaces: Spaces, next_episode: int) -> None:
        self._journal, self._meter, self._spaces = journal, meter, spaces
        self.calls = self.answers = self.steps = 0
        self.next_episode = next_episode
        self.legs: list[Leg] = []
        self.rounds: list[Record] = []
        self._under_way: Mapping[str, Any] | None = None  # Stepping that has begun and not ended.
        self._strays: list[Record] = []  # The answers given in the course of it.
        for record in journal.records:
            self._apply(record)
        self.salvage()

    @property
    def spent(self) -> Cost:
        return Cost(expert_labels=self.calls, env_steps=self.steps)

    def call(self) -> None:
        self._enter("call")

    def answer(self, row: int, label: np.ndarray) -> None:
        """For a row of the last leg."""
        self._enter("answer", row=row, label=label.tolist())

    def answer_under_way(self, observation: Any, action: np.ndarray, label: np.ndarray) -> None:
        """For a state in a rollout that may never end."""
        self._enter("stray", self._spaces.stack([observation]), action=action.tolist(), label=label.tolist())

    def begin_stepping(self, at_most: int, lanes: int) -> None:
        self._meter.reset()
        self._enter("stepping", at_most=at_most, beyond=self.next_episode + at_most + 2 * lanes)

    def end_stepping(self, steps: int) -> None:
        """Bill steps that leave no data."""
        self._enter("steps", steps=steps, next_episode=self.next_episode)

    def add_leg(self, rollout: Rollout, steps: int, questions: list[int]) -> None:
        note = {"steps": steps, "next_episode": rollout.next_episode, "returns": rollout.returns}
        self._enter("leg", rollout.episodes.to_columns(), **note, questions=questions)

    def end_round(self, checkpoint: Checkpoint) -> None:
        metadata, arrays = pack(checkpoint)
        self._enter("round", arrays, checkpoint=metadata)

    def checkpoint(self, index: int) -> Checkpoint:
        """As it was when that round ended."""
        return unpack(self.rounds[index].note["checkpoint"], self.rounds[index].arrays())

    def salvage(self) -> None:
        """Bill stepping that was interrupted, and keep each of its answers as an episode of one step.

        Its episodes are skipped from then on, since playing them again would ask the same questions.
        """
        if self._under_way is None:
            return
        counted, beyond = self._meter.read(), self._under_way["beyond"]
        steps = self._under_way["at_most"] if counted is None else counted
        if self._strays:
            self.add_leg(Rollout(concatenate(map(self._one_step, self._strays)), [], beyond), steps, [])
        else:
            self._enter("steps", steps=steps, next_episode=beyond)

    def _one_step(self, stray: Record) -> Episodes:
        action, label = (
            np.array([stray.note[key]], self._spaces.action.dtype) for key in ("action", "label")
        )
        return Episodes.of(stray.arrays(), action, [1], labels=label)

    def _enter(self, kind: str, arrays: Mapping[str, Any] | None = None, **note: Any) -> None:
        self._apply(self._journal.append({"kind": kind, **note}, arrays))
        del self._journal.records[1:]  # Two for each label would add up.

    def _apply(self, record: Record) -> None:
        note, kind = record.note, record.note["kind"]
        if kind == "call":
            self.calls += 1
        elif kind == "answer":
            self.answers += 1
            self.legs[-1].answers[note["row"]] = note["label"]
        elif kind == "stray":
            self.answers += 1
            self._strays.append(record)
        elif kind == "stepping":
            self._under_way = note
        elif kind == "round":
            self.rounds.append(record)
        else:
            self.steps += note["steps"]
            self.next_episode = max(self.next_episode, note["next_episode"])
            self._under_way, self._strays = None, []
            if kind == "leg":
                self.legs.append(Leg(record, len(self.rounds), note["returns"], note["questions"]))


@contextmanager
def open_ledger(run: Run, meter: Meter, spaces: Spaces) -> Iterator[Ledger]:
    """The ledger in the run's OUTPUT.partial. A run that fails before its first answer leaves none behind."""
    with Journal(run.output.partial, {"job": run.job}, resume=run.flags.resume) as journal:
        check_same_job(journal.path, journal.header.get("job", {}), run.job)
        ledger = Ledger(journal, meter, spaces, run.next_episode)
        try:
            yield ledger
        except BaseException:
            if not ledger.answers:
                journal.records.clear()
            raise
