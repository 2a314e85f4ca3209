"""A Stable-Baselines3 zip as a POLICY."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, MultiBinary

from outlearn.actors.grammar import PolicyFlags, Source
from outlearn.actors.sb3_network import Network, build_network
from outlearn.actors.sb3_statistics import Scale, find_statistics, read_statistics
from outlearn.actors.sb3_zip import Agent, is_picture, read_agent
from outlearn.actors.zoo import find_zoo
from outlearn.cost import Cost
from outlearn.envs.spaces import KeyPath, Leaf, Spaces, check_shape, choices, shape_of, stack_leaves
from outlearn.errors import OutlearnError
from outlearn.files.versions import describing_damage, naming
from outlearn.policy.distributions import Categorical
from outlearn.policy.features import one_hot
from outlearn.rollout.actor import Choice


@dataclass(frozen=True)
class Reading:
    """How one leaf of the raw observations becomes the network's input."""

    shape: tuple[int, ...]
    transposed: bool
    scale: Scale | None
    in_bytes: bool
    choices: tuple[np.ndarray, np.ndarray] | None

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self.choices is not None:
            return one_hot(values.reshape(len(values), -1), *self.choices)
        if self.transposed:
            values = values.transpose(0, 3, 1, 2)
        values = (self.scale(values) if self.scale else values).astype(np.float32, copy=False)
        return values / 255 if self.in_bytes else values


@dataclass(frozen=True)
class AgentActor:
    paths: Mapping[str, KeyPath]
    readings: Mapping[str, Reading]
    network: Network
    actions: Box | Categorical
    stochastic: bool
    exploration: float | None  # DQN does not sample: with this probability, it acts at random.

    def begin(self, rng: np.random.Generator) -> np.random.Generator:
        return rng

    def act(self, observations: Sequence[Any], memories: Sequence[np.random.Generator]) -> Choice:
        columns = stack_leaves(observations, self.paths)
        for name, reading in self.readings.items():
            check_shape(name, columns[name], reading.shape)
        latent = self.network.latent({name: read(columns[name]) for name, read in self.readings.items()})
        outputs = self.network.outputs(latent)
        if not np.isfinite(outputs).all():
            raise OutlearnError("the agent's output is NaN; check that every observation is a finite number")
        if isinstance(self.actions, Categorical):
            return Choice(self._choose(self.actions, outputs, memories))
        if self.stochastic:
            noise = np.array([rng.standard_normal(outputs.shape[1]) for rng in memories])
            outputs = outputs + self.network.spread(latent) * noise
        low, high = self.actions.low, self.actions.high
        outputs = outputs.reshape(len(outputs), *low.shape)
        return Choice(low + 0.5 * (np.tanh(outputs) + 1) * (high - low) if self.network.squashes else outputs)

    def _choose(
        self, actions: Categorical, outputs: np.ndarray, rngs: Sequence[np.random.Generator]
    ) -> np.ndarray:
        if not self.stochastic:
            return actions.mode(outputs)
        if self.exploration is None:
            return actions.sample(outputs, np.zeros(0), rngs)
        exploring = np.array([[rng.random() < self.exploration] for rng in rngs])
        return actions.mode(np.where(exploring, [rng.random(actions.outputs) for rng in rngs], outputs))


def open_agent(path: Path, flags: PolicyFlags) -> Source:
    with naming(path), describing_damage("agent"):
        agent = read_agent(path)
        network = build_network(agent)
        cost = Cost(env_steps=int(agent.data.get("num_timesteps") or 0))
        zoo = find_zoo(path)
        if zoo and zoo.wrappers and not flags.wrapped:
            raise OutlearnError(
                f"{zoo.folder / 'config.yml'} says that it was trained with {', '.join(zoo.wrappers)}, which "
                "outlearn does not apply; build that environment with --env file.py:name, and add --wrapped"
            )
    with describing_damage(f"agent {path}"):
        statistics = find_statistics(path, agent, zoo, flags.vecnormalize)
    scales = read_statistics(statistics, agent).scales if statistics else {}

    def actor(spaces: Spaces) -> AgentActor:
        with naming(path), describing_damage("agent"):
            return _fit(agent, network, scales, spaces, flags.stochastic)

    note, seed = agent.note, agent.data.get("seed")
    details = {"training_seed": note.seed if note else seed if isinstance(seed, int) else None}
    return Source(
        path.name,
        f"sb3-{agent.algorithm}",
        actor,
        note.env if note else None,
        cost,
        details | ({"settings": dict(note.settings)} if note else {}),
        (path, statistics) if statistics else (path,),
    )


def _fit(
    agent: Agent, network: Network, scales: Mapping[str, Scale], spaces: Spaces, stochastic: bool
) -> AgentActor:
    seen = agent.spaces.leaves
    turned = {name for name in seen if name in spaces.leaves and _is_turned(seen[name], spaces.leaves[name])}
    if agent.note:
        expected = agent.note.spaces
    else:
        leaves = {name: spaces.leaves[name] if name in turned else leaf for name, leaf in seen.items()}
        expected = replace(agent.spaces, observation=leaves[""] if "" in leaves else Dict(leaves))  # type: ignore[arg-type]
    if misfit := expected.misfit(spaces):
        raise OutlearnError(
            f"its spaces do not fit: its {misfit}; name a matching environment with --env, which may be a "
            "function that adds the wrappers or frame stacking it was trained with"
        )
    readings = {}
    for name in agent.order:
        leaf = spaces.leaves[name]
        in_bytes = is_picture(seen[name]) and agent.option("normalize_images", True)
        counted = None if isinstance(seen[name], Box | MultiBinary) else choices(leaf)
        readings[name] = Reading(shape_of(leaf), name in turned, scales.get(name), in_bytes, counted)
    actions = expected.action if isinstance(expected.action, Box) else Categorical(spaces.action)
    exploration = float(agent.data.get("exploration_rate", 0.0)) if agent.algorithm == "dqn" else None
    paths = {name: spaces.paths[name] for name in readings}
    actor = AgentActor(paths, readings, network, actions, stochastic, exploration)
    # One action now, so that weights of the wrong shapes are reported here, as damage to the file.
    blank = {name: np.zeros((1, *shape_of(leaf)), leaf.dtype) for name, leaf in spaces.leaves.items()}
    blank |= {
        name: each.choices[0].reshape(1, *each.shape) for name, each in readings.items() if each.choices
    }
    actor.act([spaces.unstack(blank, 0)], [np.random.default_rng(0)])
    return actor


def _is_turned(seen: Leaf, given: Leaf) -> bool:
    """Whether the environment gives this image with its channels last."""
    shape = shape_of(given)
    return is_picture(seen) and shape != seen.shape and (*shape[2:], *shape[:2]) == seen.shape
