"""Running an actor in many instances of an environment, on every core.

Each worker plays whole episodes or rollouts with its own copy of the actor, so processes talk once per job
and not once per step. No result depends on how many workers there are.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Self

from outlearn.data.episodes import Episodes, concatenate
from outlearn.envs.environment import Environment
from outlearn.envs.spaces import Spaces
from outlearn.machine import cores
from outlearn.rollout.actor import Actor
from outlearn.rollout.stepper import Rollout, Stepper
from outlearn.rollout.workers import InProcess, Workers
from outlearn.settings import setting


@dataclass(frozen=True)
class EngineFlags:
    envs: int | None = setting(
        None, "Environments running side by side. 1 builds a single instance, once, in this process.", low=1
    )
    workers: int | None = setting(
        None, "Processes that step them; results do not depend on it. Default: one for each core.", low=1
    )


class Engine:
    def __init__(
        self,
        environment: Environment,
        flags: EngineFlags,
        *,
        seed: int,
        default_envs: int,
        make_env: Callable[[], Any] | None = None,
    ) -> None:
        """`make_env` stands in for `environment.make`, to add rendering or a wrapper."""
        self.spec = environment.spec
        self.envs = flags.envs or default_envs
        self._count = min(flags.workers or cores(), self.envs)
        edges = [self.envs * worker // self._count for worker in range(self._count + 1)]
        stepper = partial(Stepper, make_env or environment.make, self.spec.max_episode_steps)
        builders = [partial(stepper, range(*edge), self.envs, seed) for edge in pairwise(edges)]
        self._workers = InProcess(builders[0]) if self._count == 1 else Workers(builders)
        self.spaces: Spaces
        self.time_limit: int | None  # No episode is longer than this.
        try:
            [(_, (self.spaces, self.time_limit))] = self._workers.call("describe", [()])
        except BaseException:
            self._workers.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._workers.close()

    def episodes(
        self, actor: Actor, seeds: Sequence[int], *, limit: int | None = None, keep: bool = True
    ) -> Iterator[Episodes]:
        """One whole (joint) episode for each seed, as each ends. `keep=False` leaves out observations.

        With a single instance this resets it, so the next rollout must name a `first_episode`.
        """
        shares = [seeds[worker :: self._count] for worker in range(min(self._count, len(seeds)))]
        if shares:
            for _, episode in self._workers.call("episodes", [(actor, s, limit, keep) for s in shares]):
                yield episode

    def rollout(self, actor: Actor, steps: int, first_episode: int | None = None) -> Rollout:
        """Exactly `steps` steps of training episodes, spread evenly over the instances.

        Episodes go on from the last rollout unless `first_episode` is given, as it must be the first time.
        """
        answers = dict(self._workers.call("rollout", [(actor, steps, first_episode)] * self._count))
        parts = [answers[worker] for worker in sorted(answers)]
        return Rollout(
            concatenate(part.episodes for part in parts) if len(parts) > 1 else parts[0].episodes,
            [total for part in parts for total in part.returns],
            max(part.next_episode for part in parts),
        )
