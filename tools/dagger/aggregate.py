"""The run's rollouts as whole episodes, for `--save-demos`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from outlearn.data.columns import take
from outlearn.data.episodes import UNKNOWN, Episodes, concatenate
from outlearn.tools.dagger.ledger import Leg


def whole_episodes(legs: Sequence[Leg]) -> Episodes:
    """An episode that ran through several rollouts is joined up again, so that it replays from its seed."""
    pieces = concatenate(leg.episodes() for leg in legs)
    # Each seed starts one joint episode. A salvaged answer has no seed, and stands alone.
    keys = np.where(pieces.seeds == UNKNOWN, -1 - np.arange(len(pieces)), pieces.seeds)
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    order = np.lexsort((pieces.entries, pieces.agents, first[inverse]))
    pieces, joints = pieces.select(order), np.unique(first[inverse][order], return_inverse=True)[1]
    goes_on = (np.diff(joints) == 0) & (np.diff(pieces.agents) == 0) & ~pieces.terminated[:-1]
    goes_on &= np.diff(pieces.entries) == pieces.lengths[:-1]
    heads, tails = np.flatnonzero(np.r_[True, ~goes_on]), np.flatnonzero(np.r_[~goes_on, True])
    by_the_end = ("terminated", "truncated", "successes", "seeds", "agents", "has_final", "has_rewards")
    return replace(
        pieces,
        lengths=np.add.reduceat(pieces.lengths, heads),
        entries=pieces.entries[heads],
        joints=joints[heads],
        final_observations={name: take(column, tails) for name, column in pieces.final_observations.items()},
        **{name: getattr(pieces, name)[tails] for name in by_the_end},
    )
