"""Which episodes `filter` keeps. A team's joint episode is kept or dropped whole."""

import math
from dataclasses import dataclass

import numpy as np

from outlearn.data.episodes import UNKNOWN, Episodes
from outlearn.errors import OutlearnError
from outlearn.settings import setting


@dataclass(frozen=True)
class Selection:
    """Each rule applies to what the rules above it leave."""

    min_return: float | None = setting(None, "Keep episodes with at least this return.", low=-math.inf)
    max_return: float | None = setting(None, "Keep episodes with at most this return.", low=-math.inf)
    successful: bool = setting(False, "Keep episodes that ended in success.")
    best: float | None = setting(None, "Keep this share, by return: 0.25 is the best quarter.", high=1)
    top: int | None = setting(None, "Keep this many, by return.", low=1)
    episodes: int | None = setting(None, "Keep the first this many.", low=1)


def select(episodes: Episodes, rules: Selection) -> Episodes:
    """The episodes that the rules keep, in their order. Among equal returns, the earlier is the better."""
    returns = episodes.joint_returns
    by_return = (rules.min_return, rules.max_return, rules.best, rules.top)
    if any(rule is not None for rule in by_return) and not episodes.has_rewards.all():
        raise OutlearnError(
            "it has episodes without rewards; name those with --reward-key, or use --episodes"
        )
    wanted = np.ones(len(returns), bool)
    if rules.min_return is not None:
        wanted &= returns >= rules.min_return
    if rules.max_return is not None:
        wanted &= returns <= rules.max_return
    if rules.successful:
        if (episodes.successes == UNKNOWN).all():
            raise OutlearnError("it does not record success; use --min-return in place of --successful")
        wanted &= np.bincount(episodes.joints, episodes.successes != 1) == 0
    kept = np.flatnonzero(wanted)
    share = None if rules.best is None else math.ceil(round(rules.best * len(kept), 9))
    ranked = kept[np.argsort(-returns[kept], kind="stable")]
    kept = np.sort(ranked[:share][: rules.top])[: rules.episodes]
    if not kept.size:
        raise OutlearnError(
            f"no episode is left; returns lie from {returns.min():.6g} to {returns.max():.6g}; ask for less"
        )
    return episodes.select(np.flatnonzero(np.isin(episodes.joints, kept)))
