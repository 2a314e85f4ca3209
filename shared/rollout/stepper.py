"""The stepping loop. Each worker process has one stepper, with its share of the lanes."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from outlearn.data.episodes import Episodes
from outlearn.envs.actions import for_environment, make_legal
from outlearn.envs.environment import is_team, spaces_of
from outlearn.envs.spaces import Spaces
from outlearn.errors import OutlearnError, explain
from outlearn.rollout.actor import Actor
from outlearn.rollout.lanes import Lane, Track, lane_for, pack
from outlearn.seeds import Purpose, episode_seed, generator

ENDLESS_STEPS = 100_000  # With no time limit, an episode this long is taken for one that will never end.


@dataclass(frozen=True)
class Rollout:
    episodes: Episodes  # Those still running are cut short, and marked as truncated.
    returns: list[float]  # Of the episodes that ended, over their whole length; per agent in a team.
    next_episode: int  # Above the index of every training episode begun so far.


class Stepper:
    """Owns lanes `indices` out of `total`. Its methods are generators, whose items go to the engine."""

    def __init__(
        self, make_env: Callable[[], Any], time_limit: int | None, indices: range, total: int, seed: int
    ) -> None:
        # For environments and experts that draw from the global generators, which a fork would duplicate.
        global_seed = int(generator(seed, "globals", indices.start).integers(2**32))
        random.seed(global_seed)
        np.random.seed(global_seed)
        self._make_env, self._indices, self._total, self._seed = make_env, indices, total, seed
        self._limit = time_limit or math.inf
        self._unused = [env := make_env()]
        self._open = [env]
        self._training: dict[int, Lane] = {}
        self._next_index: dict[int, int] = {}
        self._spaces = spaces_of(env)
        own = (
            getattr(env.unwrapped, "max_cycles", None)
            if is_team(env)
            else env.spec and env.spec.max_episode_steps
        )
        self._known_limit = time_limit or own

    def close(self) -> None:
        while self._open:
            self._open.pop().close()

    def describe(self) -> Iterator[tuple[Spaces, int | None]]:
        yield self._spaces, self._known_limit

    def episodes(
        self, actor: Actor, seeds: Sequence[int], limit: int | None, keep: bool
    ) -> Iterator[Episodes]:
        """Play one episode for each seed, and yield each as it ends.

        Each gets a new instance, because some (BipedalWalker) do not forget the last episode when reset,
        and would then neither replay from their seed nor give the same result for any number of workers.
        """
        waiting = list(reversed(seeds))
        endless = math.inf if limit or self._known_limit else ENDLESS_STEPS
        lanes: list[Lane] = []
        while waiting or lanes:
            while waiting and len(lanes) < len(self._indices):
                lanes.append(self._new_lane())
                self._begin(lanes[-1], waiting.pop(), actor, min(self._limit, limit or math.inf), keep)
            while all(lane.live for lane in lanes):
                self._step(lanes, actor)
                if lanes[0].steps > endless:
                    raise OutlearnError(
                        f"an episode has run for {ENDLESS_STEPS:,} steps, and the environment has no time "
                        "limit; set one with --max-episode-steps"
                    )
            for lane in [lane for lane in lanes if not lane.live]:
                lanes.remove(lane)
                yield pack([lane.cut()], self._spaces, keep)
                if self._total > 1:
                    self._open.remove(lane.env)
                    lane.env.close()

    def rollout(self, actor: Actor, steps: int, first_episode: int | None) -> Iterator[Rollout]:
        """Take this stepper's share of `steps`, going on with the episodes that the last rollout left.

        With `first_episode`, those are abandoned, and new ones are numbered from it.
        """
        quotas = {index: len(range(index, steps, self._total)) for index in self._indices}
        for index in self._indices:
            if first_episode is not None:
                self._next_index[index] = first_episode + index
                if index in self._training:
                    self._training[index].live = []
            if quotas[index] and index not in self._training:
                self._training[index] = self._new_lane()
        pieces: dict[int, list[list[Track]]] = {index: [] for index in self._indices}
        ended: dict[int, list[float]] = {index: [] for index in self._indices}
        for step in range(quotas[self._indices.start]):
            active = {index: self._training[index] for index, quota in quotas.items() if step < quota}
            for index, lane in active.items():
                if not lane.live:
                    seed = episode_seed(Purpose.TRAINING, self._seed, self._next_index[index])
                    self._next_index[index] += self._total
                    self._begin(lane, seed, actor, self._limit, keep=True)
            self._step(list(active.values()), actor)
            for index, lane in active.items():
                if not lane.live or step + 1 == quotas[index]:
                    pieces[index].append(lane.cut())
                    if not lane.live:
                        ended[index].append(lane.reward / lane.agent_count)
        if joint_episodes := [piece for lane_pieces in pieces.values() for piece in lane_pieces]:
            yield Rollout(
                pack(joint_episodes, self._spaces, keep=True),
                [total for totals in ended.values() for total in totals],
                max(self._next_index.values()) - self._total + 1,
            )

    def _new_lane(self) -> Lane:
        if self._total == 1:
            return lane_for(self._open[0])
        if not self._unused:
            self._open.append(self._make_env())
            return lane_for(self._open[-1])
        return lane_for(self._unused.pop())

    def _begin(self, lane: Lane, seed: int, actor: Actor, limit: float, keep: bool) -> None:
        try:
            lane.begin(seed, actor, limit, keep)
        except Exception as error:
            raise explain(error, f"the environment's reset(seed={seed})") from None

    def _step(self, lanes: Sequence[Lane], actor: Actor) -> None:
        space = self._spaces.action
        tracks = [track for lane in lanes for track in lane.live]
        actions, labels, labelled = actor.act(
            [t.observations[-1] for t in tracks], [t.memory for t in tracks]
        )
        if isinstance(space, Box):
            actions = make_legal(space, actions)
        executed = actions.tolist() if actions.ndim == 1 else list(actions)
        recorded = executed if labels is None else labels.tolist() if labels.ndim == 1 else list(labels)
        marks = [True] * len(tracks) if labelled is None else labelled.tolist()
        for track, choice in zip(tracks, zip(executed, recorded, marks, strict=True), strict=True):
            track.choices.append(choice)
        given, start = for_environment(space, actions), 0
        try:
            for lane in lanes:
                lane.step(given[start : (start := start + len(lane.live))])
        except Exception as error:
            raise explain(error, f"the environment, at step {lane.steps} from seed {lane.seed},") from None
