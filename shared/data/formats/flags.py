"""Flags for demonstrations whose layout does not say how to read them."""

from dataclasses import dataclass
from typing import Literal

from outlearn.settings import setting


@dataclass(frozen=True)
class ReadFlags:
    obs_key: tuple[str, ...] = setting(
        (),
        "Keys or columns of the observations, joined in this order: x,y or 'joint_*'; repeats. "
        "NAME=KEYS makes them one part of a Dict.",
        metavar="KEYS",
    )
    action_key: tuple[str, ...] = setting((), "Keys or columns of the actions; repeats.", metavar="KEYS")
    reward_key: str | None = setting(None, "Key or column of the rewards, or none.", metavar="KEY")
    episode_key: str | None = setting(
        None, "Key or column that changes with each episode, or none for a single episode.", metavar="KEY"
    )
    start_key: str | None = setting(None, "Key or column that is true on each first step.", metavar="KEY")
    done_key: str | None = setting(None, "Key or column that is true on each last step.", metavar="KEY")
    episode_axis: Literal["0", "1", "none"] | None = setting(
        None, "For arrays shaped (episode, step, ...), 0; for (step, environment, ...), 1; or none."
    )
    mask: str | None = setting(None, "Read only the episodes in this robomimic mask.", metavar="NAME")
    action_kind: str | None = setting(
        None,
        "discrete, discrete:N or continuous, for data with no environment and no declared spaces.",
        metavar="KIND",
    )
