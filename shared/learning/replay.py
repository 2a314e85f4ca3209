"""Recent rollouts, and what an update needs to know about a few of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from outlearn.data.columns import row_bytes
from outlearn.data.episodes import Episodes, concatenate
from outlearn.learning.advantages import discounted_sums, successors, td_errors
from outlearn.policy.critic import Critic
from outlearn.policy.features import Inputs
from outlearn.policy.policy import Policy

MAX_BYTES = 2**26  # Of observations. Images fill this after a few rollouts, and are then reused less.
MAX_IMPORTANCE = 2.0


@dataclass(frozen=True)
class Batch:
    episodes: Episodes
    inputs: Inputs
    embedded: Inputs  # The same, as the critic reads them.
    final_embedded: Inputs
    targets: np.ndarray
    following: np.ndarray
    log_prob: np.ndarray  # Under the policy as it is now, which is the centre of the trust region.
    importance: np.ndarray  # That probability over the one with which the action was taken, capped.

    def __len__(self) -> int:
        return len(self.targets)

    def estimate(self, critic: Critic, gamma: float, gae_lambda: float, corrected: bool) -> "Estimate":
        """GAE, or with `corrected` V-trace (Espeholt et al. 2018), which cuts traces at outdated actions."""
        values = critic.values(self.embedded)
        errors = td_errors(self.episodes, values, critic.values(self.final_embedded), gamma)
        credit = np.minimum(self.importance, 1.0) if corrected else np.ones(len(self))
        advantages = discounted_sums(errors, self.following, gamma * gae_lambda * credit[self.following])
        return Estimate(values, advantages, values + credit * advantages)


def minibatches(total: int, passes: float, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Rows for each gradient step. A part of a pass takes a part of the rows."""
    for done in range(math.ceil(passes)):
        rows = rng.permutation(total)[: math.ceil(min(1, passes - done) * total)]
        count = max(1, round(len(rows) / size))
        yield from (rows[len(rows) * i // count : len(rows) * (i + 1) // count] for i in range(count))


@dataclass(frozen=True)
class Estimate:
    values: np.ndarray
    advantages: np.ndarray
    returns: np.ndarray

    @property
    def explained_variance(self) -> float:
        variance = self.returns.var()
        return float(1 - (self.returns - self.values).var() / variance) if variance > 0 else math.nan


class Replay:
    def __init__(self, policy: Policy, capacity: int) -> None:
        self._policy, self._capacity = policy, capacity
        self._rollouts: list[tuple[Episodes, np.ndarray]] = []
        self._last: tuple[list[int], Batch] | None = None

    def add(self, rollout: Episodes) -> None:
        """Call this while the policy is still the one that acted."""
        policy = self._policy
        inputs, targets = (
            policy.features.encode(rollout.observations),
            policy.distribution.targets(rollout.labels),
        )
        size = len(targets) * sum(row_bytes(column) for column in rollout.observations.values())
        self._rollouts.append((rollout, policy.log_prob(inputs, targets)))
        del self._rollouts[: -max(1, min(self._capacity, MAX_BYTES // size))]
        self._last = None

    def draw(self, count: int, memory: int, rng: np.random.Generator) -> Batch:
        """The newest rollout, and `count` − 1 others from the last `memory`, before the policy moves."""
        *older, newest = range(len(self._rollouts))[-memory:]
        chosen = [*sorted(rng.permutation(older)[: count - 1].tolist()), newest]
        if self._last is None or self._last[0] != chosen:
            self._last = chosen, self._join(chosen)
        return self._last[1]

    def _join(self, chosen: list[int]) -> Batch:
        policy = self._policy
        episodes = concatenate(self._rollouts[index][0] for index in chosen)
        inputs, targets = (
            policy.features.encode(episodes.observations),
            policy.distribution.targets(episodes.labels),
        )
        log_prob = policy.log_prob(embedded := policy.network.embed(inputs), targets)
        log_ratio = log_prob - np.concatenate([self._rollouts[index][1] for index in chosen])
        importance = np.exp(np.minimum(log_ratio, math.log(MAX_IMPORTANCE)))
        final = policy.network.embed(policy.features.encode(episodes.final_observations))
        return Batch(episodes, inputs, embedded, final, targets, successors(episodes), log_prob, importance)
