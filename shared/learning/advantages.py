"""Generalised advantage estimation (Schulman et al. 2016) over flat columns of episodes."""

import numpy as np

from outlearn.data.episodes import Episodes

NONE = -1


def within_episodes(episodes: Episodes) -> np.ndarray:
    """For each row, the next of its episode, or NONE."""
    following = np.arange(1, len(episodes.actions) + 1)
    following[episodes.ends - 1] = NONE
    return following


def successors(episodes: Episodes) -> np.ndarray:
    """For each row, the row of the same agent's next step, or NONE.

    A rollout cuts its episodes short and the next rollout goes on with them, so the pieces are linked here.
    """
    following = within_episodes(episodes)
    order = np.lexsort((episodes.entries, episodes.agents, episodes.seeds))
    before, after = order[:-1], order[1:]
    goes_on = (
        (episodes.seeds[before] == episodes.seeds[after])
        & (episodes.agents[before] == episodes.agents[after])
        & (episodes.entries[before] + episodes.lengths[before] == episodes.entries[after])
    )
    following[episodes.ends[before[goes_on]] - 1] = episodes.starts[after[goes_on]]
    return following


def td_errors(episodes: Episodes, values: np.ndarray, final_values: np.ndarray, gamma: float) -> np.ndarray:
    """r + γ·V(next) − V. Only termination makes V(next) zero; a time limit leaves the future in place."""
    next_values = np.roll(values, -1)
    next_values[episodes.ends - 1] = np.where(episodes.terminated, 0.0, final_values)
    return episodes.rewards + gamma * next_values - values


def discounted_sums(values: np.ndarray, following: np.ndarray, decay: float | np.ndarray) -> np.ndarray:
    """sums[i] = values[i] + decay[i] · sums[following[i]], in log₂(length) passes by pointer jumping."""
    sums, carry = values.copy(), np.where(following == NONE, 0.0, decay)
    while carry.max() > 1e-8:
        sums += carry * sums[following]
        carry, following = carry * carry[following], following[following]
    return sums
