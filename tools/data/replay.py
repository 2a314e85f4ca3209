"""Playing a recorded episode's actions again, from its seed, and comparing what follows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import chain, repeat
from typing import Any

import numpy as np

from outlearn.data.columns import Column, digest, rows_per_block
from outlearn.data.episodes import Episodes
from outlearn.errors import OutlearnError
from outlearn.rollout.actor import Choice
from outlearn.rollout.engine import Engine

# Room for text that was rounded to four decimals, and for single precision.
ABSOLUTE, RELATIVE = 1e-4, 1e-4
SETTLED_STEPS = 50  # A wrong setting shows within this many steps; rounding takes longer to grow.
_SETTINGS = "check --env, --env-arg, --max-episode-steps and the simulator's version"


class Verdict(Enum):
    SAME = auto()
    DRIFTED = auto()
    RANDOM = auto()


@dataclass
class _Script:
    """Gives each agent its recorded actions. Agents begin in the order in which they were recorded."""

    scripts: Iterator[np.ndarray]
    filler: np.ndarray  # For an agent that outlives its recording, which the comparison then reports.

    def begin(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        return chain(next(self.scripts, ()), repeat(self.filler))

    def act(self, observations: Sequence[Any], memories: Sequence[Iterator[np.ndarray]]) -> Choice:
        return Choice(np.array([next(actions) for actions in memories]))


def replay(engine: Engine, episodes: Episodes, joint: int, exact_endings: bool) -> Verdict:
    """Raises if the joint episode is not what this environment gives."""
    members = np.flatnonzero(episodes.joints == joint)
    recorded = episodes.select(members)

    def play() -> Episodes:
        actor = _Script(iter(np.split(recorded.actions, recorded.ends[:-1])), recorded.actions[0])
        [played] = engine.episodes(actor, [int(recorded.seeds[0])], limit=recorded.steps)
        return played

    played = play()
    if not np.array_equal(played.agents, recorded.agents):
        raise OutlearnError(f"episode {joint} does not replay: other agents take part; {_SETTINGS}")
    for index, first_row in enumerate(episodes.starts[members]):
        mine, theirs = (each.select(np.array([index])) for each in (recorded, played))
        if (fault := _first_fault(mine, theirs, exact_endings)) is None:
            continue
        step, problem = fault
        if digest(played.to_columns()) != digest(play().to_columns()):
            return Verdict.RANDOM
        if not problem:
            return Verdict.DRIFTED
        raise OutlearnError(f"{episodes.locate(int(first_row) + step)} does not replay: {problem}")
    return Verdict.SAME


def _first_fault(recorded: Episodes, played: Episodes, exact_endings: bool) -> tuple[int, str] | None:
    """The first step that differs, and how; with no words if it is only drift."""
    steps = min(len(recorded.actions), len(played.actions))
    seen = _observation_errors(recorded, played, steps)
    paid = _errors(recorded.rewards, played.rewards, steps) * recorded.has_rewards[0]
    if (wrong := np.flatnonzero(np.maximum(seen, paid) > 1)).size:
        step = int(wrong[0])
        if step > SETTLED_STEPS and max(seen[step - 1], paid[step - 1]) > 0.01:
            return step, ""
        if step == 0 and seen[0] > 1 and steps > 1 and _observation_errors(recorded, played, 1, 1)[0] <= 1:
            return 0, "each row holds the state after its action; record the observation before the step"
        if seen[step] > 1:
            return step, f"the environment gives another observation; if no row is shifted, {_SETTINGS}"
        if _late_by_one(recorded, played, step):
            return step, "its reward is that of the step before; record each reward with its own action"
        return (
            step,
            f"its reward is {recorded.rewards[step]:.6g}, not {played.rewards[step]:.6g}; {_SETTINGS}",
        )
    if len(recorded.actions) != len(played.actions):
        counts = f"the environment ends it after {len(played.actions)} steps, not {len(recorded.actions)}"
        return steps - 1, f"{counts}; {_SETTINGS}"
    if exact_endings and recorded.terminated[0] != played.terminated[0]:
        return steps - 1, f"only one of the file and the environment terminates here; {_SETTINGS}"
    return None


def _late_by_one(recorded: Episodes, played: Episodes, step: int) -> bool:
    steps = min(len(recorded.rewards), len(played.rewards)) - 1
    return steps > step and bool((_errors(recorded.rewards[1:], played.rewards, steps) <= 1).all())


def _observation_errors(recorded: Episodes, played: Episodes, steps: int, lag: int = 0) -> np.ndarray:
    columns = recorded.observations.items()
    return np.max([_errors(mine, played.observations[name], steps, lag) for name, mine in columns], axis=0)


def _errors(recorded: Column, played: Column, steps: int, lag: int = 0) -> np.ndarray:
    """The largest difference in each row, as a multiple of what is tolerated."""
    errors = []
    for start in range(0, steps, size := max(1, rows_per_block(played) // 8)):
        stop = min(start + size, steps)
        expected = played[start + lag : stop + lag].astype(np.float64)
        error = np.abs(recorded[start:stop] - expected) / (ABSOLUTE + RELATIVE * np.abs(expected))
        errors.append(error.reshape(len(error), -1).max(axis=1))
    return np.concatenate(errors)
