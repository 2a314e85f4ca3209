"""A lane is one instance of an environment, with a track for each agent that is acting in it."""

import copy
from collections import deque
from collections.abc import Mapping, MutableSequence, Sequence
from typing import Any

import numpy as np

from outlearn.data.episodes import UNKNOWN, Episodes
from outlearn.envs.environment import is_team
from outlearn.envs.spaces import Spaces
from outlearn.errors import OutlearnError
from outlearn.rollout.actor import Actor
from outlearn.seeds import generator


class Track:
    """One agent's steps since its episode, or this rollout, began. It has one more observation than steps."""

    def __init__(self, observation: Any, memory: Any, seed: int, agent: int, entry: int, keep: bool) -> None:
        self.observations: MutableSequence[Any] = [observation] if keep else deque([observation], maxlen=1)
        self.choices: list[tuple[Any, Any, bool]] = []  # Action, label, and whether there is a label.
        self.rewards: list[float] = []
        self.memory, self.seed, self.agent, self.entry = memory, seed, agent, entry
        self.terminated, self.truncated, self.success = False, True, UNKNOWN

    def end(self, terminated: bool, truncated: bool, info: Mapping[str, Any]) -> None:
        self.terminated, self.truncated = bool(terminated), bool(truncated)
        success = info.get("success", info.get("is_success"))
        self.success = UNKNOWN if success is None else int(np.all(success))


class Lane:
    """A Gymnasium environment. It is only ever reset by `begin`, so no step spans two episodes."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.live: list[Track] = []  # Empty between episodes.
        self._tracks: list[Track] = []
        self.steps = 0
        self.agent_count = 0
        self.reward = 0.0  # Summed over the agents, up to the last `cut`.

    def begin(self, seed: int, actor: Actor, limit: float, keep: bool) -> None:
        self.seed, self._actor, self._limit, self._keep = seed, actor, limit, keep
        self.steps, self.agent_count, self.reward, self._tracks = 0, 0, 0.0, []
        self._reset()

    def step(self, actions: Sequence[Any]) -> None:
        """Take one action for each live track."""
        observation, reward, terminated, truncated, info = self.env.step(actions[0])
        track = self.live[0]
        track.observations.append(snapshot(observation))
        track.rewards.append(reward.item() if type(reward) is np.ndarray else reward)
        self.steps += 1
        if terminated or truncated or self.steps >= self._limit:
            track.end(terminated, truncated or not terminated, info)
            self.live = []

    def cut(self) -> list[Track]:
        """Hand over the steps so far. An episode that is not over goes on in new tracks."""
        tracks = [track for track in self._tracks if track.rewards]
        self.reward += sum(sum(map(float, track.rewards)) for track in tracks)
        self.live = [
            Track(t.observations[-1], t.memory, t.seed, t.agent, self.steps, True) for t in self.live
        ]
        self._tracks = list(self.live)
        return tracks

    def _reset(self) -> None:
        observation, _ = self.env.reset(seed=self.seed)
        self.live = [self._enter(observation, UNKNOWN)]

    def _enter(self, observation: Any, agent: int) -> Track:
        memory = self._actor.begin(generator(self.seed, "actor", agent + 1))
        self._tracks.append(Track(snapshot(observation), memory, self.seed, agent, self.steps, self._keep))
        self.agent_count += 1
        return self._tracks[-1]


class TeamLane(Lane):
    """A PettingZoo parallel environment, in which agents may come and go."""

    def step(self, actions: Sequence[Any]) -> None:
        names = [self.env.possible_agents[track.agent] for track in self.live]
        observations, rewards, terminations, truncations, infos = self.env.step(
            dict(zip(names, actions, strict=True))
        )
        self.steps += 1
        present = self.env.agents if self.steps < self._limit else []
        staying = []
        for name, track in zip(names, self.live, strict=True):
            track.observations.append(snapshot(observations.get(name, track.observations[-1])))
            track.rewards.append(float(rewards.get(name, 0.0)))
            terminated, truncated = terminations.get(name, False), truncations.get(name, False)
            if terminated or truncated or name not in present:
                track.end(terminated, truncated or not terminated, infos.get(name, {}))
            else:
                staying.append(track)
        self.live = staying + self._enter_all([name for name in present if name not in names], observations)

    def _reset(self) -> None:
        observations, _ = self.env.reset(seed=self.seed)
        self.live = self._enter_all(self.env.agents, observations)
        if not self.live:
            raise OutlearnError(f"the environment has no agents after reset(seed={self.seed})")

    def _enter_all(self, names: Sequence[Any], observations: Mapping[Any, Any]) -> list[Track]:
        return [self._enter(observations[name], self.env.possible_agents.index(name)) for name in names]


def lane_for(env: Any) -> Lane:
    return TeamLane(env) if is_team(env) else Lane(env)


def snapshot(observation: Any) -> Any:
    """A copy that later steps cannot change, since some environments return the same buffer every time."""
    if type(observation) is np.ndarray:
        return observation.copy()
    if type(observation) is dict:
        return {key: snapshot(value) for key, value in observation.items()}
    return copy.deepcopy(observation)


def pack(joint_episodes: Sequence[Sequence[Track]], spaces: Spaces, keep: bool) -> Episodes:
    """Tracks as flat columns. Without `keep`, there are no observations."""
    tracks = [track for joint in joint_episodes for track in joint]
    actions, labels, labelled = zip(*(choice for track in tracks for choice in track.choices), strict=True)
    before = [observation for track in tracks for observation in list(track.observations)[:-1]]
    columns = spaces.stack(before + [track.observations[-1] for track in tracks]) if keep else {}
    episodes = Episodes.of(
        {name: column[: len(before)] for name, column in columns.items()},
        np.array(actions, spaces.action.dtype),
        [len(track.rewards) for track in tracks],
        final_observations={name: column[len(before) :] for name, column in columns.items()},
        labels=np.array(labels),
        labelled=np.array(labelled),
        rewards=np.array([reward for track in tracks for reward in track.rewards], np.float64),
        terminated=np.array([track.terminated for track in tracks]),
        truncated=np.array([track.truncated for track in tracks]),
        seeds=np.array([track.seed for track in tracks]),
        successes=np.array([track.success for track in tracks]),
        agents=np.array([track.agent for track in tracks]),
        joints=np.repeat(np.arange(len(joint_episodes)), [len(joint) for joint in joint_episodes]),
        entries=np.array([track.entry for track in tracks]),
    )
    for what, values in [("a reward", episodes.rewards), *(("an observation", c) for c in columns.values())]:
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise OutlearnError(f"the environment gave {what} that is NaN or infinite; make it finite")
    return episodes
