"""Checkpoints: one safetensors file with all that is needed to act, to train on, and to tell the cost."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors.numpy
from gymnasium.spaces import Box
from safetensors import SafetensorError, safe_open

from outlearn.cost import Bill
from outlearn.data.columns import digest
from outlearn.envs.environment import EnvSpec
from outlearn.envs.spaces import Spaces
from outlearn.errors import OutlearnError
from outlearn.files.kinds import Kind, expect
from outlearn.files.versions import check_version, describing_damage, naming
from outlearn.policy.critic import Critic
from outlearn.policy.distributions import Gaussian, distribution_for
from outlearn.policy.features import Features, Inputs
from outlearn.policy.moments import Moments
from outlearn.policy.network import Layout, Network
from outlearn.policy.policy import Policy

FORMAT = "outlearn.checkpoint"
VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    policy: Policy
    method: str
    env: EnvSpec | None
    bill: Bill
    seed: int
    settings: Mapping[str, Any] = field(default_factory=dict)
    curve: Sequence[Mapping[str, Any]] = ()
    next_episode: int = 0  # Further training starts from this episode index, so that it repeats none.
    # Only in OUT.partial: what the trainer needs to go on.
    progress: Mapping[str, Any] = field(default_factory=dict)
    learner: Mapping[str, np.ndarray] = field(default_factory=dict)

    def describe(self) -> dict[str, Any]:
        """What made this policy, as `eval` and `data info` report it. The digest tells runs apart."""
        described = {
            "method": self.method,
            "settings": dict(self.settings),
            "training_seed": self.seed,
            "env": self.env and self.env.to_json(),
            **self.bill.to_json(),
        }
        return {**described, "digest": digest(policy_arrays(self.policy), described)[:16]}


def policy_arrays(policy: Policy) -> dict[str, np.ndarray]:
    arrays = {f"actor.{name}": view for name, view in policy.network.views.items()}
    arrays |= {f"normaliser.{name}": moments.to_array() for name, moments in policy.features.moments.items()}
    if isinstance(policy.distribution, Gaussian):
        arrays["action_units"] = policy.distribution.units
    if policy.critic is not None:
        arrays |= {f"critic.{name}": view for name, view in policy.critic.network.views.items()}
        arrays["critic_returns"] = policy.critic.returns.to_array()
    return arrays


def pack(checkpoint: Checkpoint) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A checkpoint as JSON and arrays."""
    policy = checkpoint.policy
    networks = {"actor": policy.network} | ({"critic": policy.critic.network} if policy.critic else {})
    metadata = {
        "format": FORMAT,
        "version": VERSION,
        **checkpoint.describe(),
        "spaces": policy.spaces.to_json(),
        "observed": policy.observed,
        "networks": {
            name: {key: getattr(network.layout, key) for key in ("hidden", "outputs", "free", "activation")}
            for name, network in networks.items()
        },
        "next_episode": checkpoint.next_episode,
        "curve": list(checkpoint.curve),
        **({"progress": checkpoint.progress} if checkpoint.progress else {}),
    }
    arrays = policy_arrays(policy) | {f"learner.{name}": array for name, array in checkpoint.learner.items()}
    return metadata, {name: np.ascontiguousarray(array) for name, array in arrays.items()}


def unpack(metadata: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Checkpoint:
    spaces = Spaces.from_json(metadata["spaces"])
    features = Features(spaces, metadata["observed"])
    features.set_moments(
        {name: Moments.from_array(arrays[f"normaliser.{name}"]) for name in features.moments}
    )

    def network(role: str, example: Inputs) -> Network:
        stored = dict(metadata["networks"][role])
        layout = Layout.reading(example, tuple(stored.pop("hidden")), **stored)
        parts = [arrays[f"{role}.{name}"].reshape(shape).ravel() for name, shape in layout.shapes.items()]
        return Network(layout, np.concatenate(parts, dtype=np.float32))

    units = arrays["action_units"] if isinstance(spaces.action, Box) else None
    actor = network("actor", features.example())
    policy = Policy(spaces, features, distribution_for(spaces.action, units), actor)
    if "critic" in metadata["networks"]:
        embedded = Inputs(np.zeros((1, policy.network.layout.width)))
        policy.critic = Critic(network("critic", embedded), Moments.from_array(arrays["critic_returns"]))
    return Checkpoint(
        policy,
        str(metadata["method"]),
        EnvSpec.from_json(metadata["env"]),
        Bill.from_json(metadata),
        int(metadata["training_seed"]),
        dict(metadata["settings"]),
        list(metadata["curve"]),
        int(metadata["next_episode"]),
        metadata.get("progress", {}),
        {name.removeprefix("learner."): arrays[name] for name in arrays if name.startswith("learner.")},
    )


def write_checkpoint(target: BinaryIO, checkpoint: Checkpoint) -> None:
    metadata, arrays = pack(checkpoint)
    sealed = json.dumps({**metadata, "checksum": digest(arrays, metadata)}, allow_nan=False)
    # A single metadata entry, because safetensors writes several in an order that varies.
    target.write(safetensors.numpy.save(arrays, {"outlearn": sealed}))


def read_checkpoint(path: Path) -> Checkpoint:
    with naming(path), describing_damage("checkpoint"):
        expect(path, Kind.CHECKPOINT)
        try:
            with safe_open(path, "numpy") as file:
                sealed = (file.metadata() or {}).get("outlearn")
                if sealed is None:
                    raise OutlearnError("outlearn did not write this safetensors file; give one that it did")
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except SafetensorError as error:
            raise OutlearnError(f"the checkpoint is cut short or damaged ({error}); copy it again") from error
        metadata = json.loads(sealed)
        check_version(metadata, FORMAT, VERSION)
        if metadata.pop("checksum") != digest(arrays, metadata):
            raise OutlearnError("the checksum does not match, so the checkpoint is damaged; copy it again")
        return unpack(metadata, arrays)
