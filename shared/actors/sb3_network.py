"""Stable-Baselines3's standard policies in NumPy, with the layers read off the names of the weights.

Every product is taken one row at a time, so that an action does not depend on the episodes beside it.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box, MultiBinary
from numpy.lib.stride_tricks import sliding_window_view

from outlearn.actors.sb3_zip import OWN_CODE, Agent, class_name
from outlearn.errors import OutlearnError

Layer = tuple[np.ndarray, np.ndarray]  # Weights with the outputs last, and biases.

_ERF = np.vectorize(math.erf, otypes=[np.float32])
ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Tanh": np.tanh,
    "ReLU": lambda x: np.maximum(x, 0),
    "ReLU6": lambda x: x.clip(0, 6),
    "LeakyReLU": lambda x: np.maximum(x, 0.01 * x),
    "ELU": lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
    "SELU": lambda x: 1.05070099 * (np.maximum(x, 0) + 1.67326324 * np.expm1(np.minimum(x, 0))),
    "GELU": lambda x: 0.5 * x * (1 + _ERF(x / math.sqrt(2))),
    "Sigmoid": lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),
    "SiLU": lambda x: x * (0.5 + 0.5 * np.tanh(0.5 * x)),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "Identity": lambda x: x,
}
_STRIDES = (4, 2, 1)  # Of NatureCNN's convolutions.


@dataclass(frozen=True)
class NatureCnn:
    convolutions: Sequence[Layer]
    linear: Layer

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """(n, channels, height, width) to (n, features)."""
        return np.stack([self._features(image) for image in images])

    def _features(self, image: np.ndarray) -> np.ndarray:
        for (weight, bias), stride in zip(self.convolutions, _STRIDES, strict=True):
            patches = sliding_window_view(image, weight.shape[:3])[0, ::stride, ::stride]
            image = np.maximum(np.tensordot(patches, weight, 3) + bias, 0).transpose(2, 0, 1)
        return np.maximum(dense(self.linear, image.reshape(1, -1))[0], 0)


@dataclass(frozen=True)
class Network:
    cnns: Mapping[str, NatureCnn]  # By leaf. The other leaves are only flattened.
    hidden: Sequence[Layer]
    activation: str
    output: Layer
    output_limit: float | None  # SAC with gSDE clips its mean.
    squashes: bool  # A tanh then maps the action into its bounds.
    log_std: Layer | None  # SAC's depends on the state.
    std: np.ndarray | None  # Of each component or, with gSDE, of each weight from the last hidden layer.

    def latent(self, leaves: Mapping[str, np.ndarray]) -> np.ndarray:
        parts = [self.cnns[k](x) if k in self.cnns else x.reshape(len(x), -1) for k, x in leaves.items()]
        values = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        for layer in self.hidden:
            values = ACTIVATIONS[self.activation](dense(layer, values))
        return values

    def outputs(self, latent: np.ndarray) -> np.ndarray:
        """Logits, action values or means."""
        outputs = dense(self.output, latent)
        return outputs.clip(-self.output_limit, self.output_limit) if self.output_limit else outputs

    def spread(self, latent: np.ndarray) -> np.ndarray:
        """The standard deviation of a continuous action, before any squashing."""
        if self.log_std is not None:
            return np.exp(dense(self.log_std, latent).clip(-20, 2))
        if self.std is None:
            return np.zeros(1)
        return self.std if self.std.ndim == 1 else np.sqrt(dense((self.std**2, np.array(1e-6)), latent**2))


def dense(layer: Layer, values: np.ndarray) -> np.ndarray:
    return (values[:, None] @ layer[0])[:, 0] + layer[1]


def build_network(agent: Agent) -> Network:
    weights, sde = agent.weights, bool(agent.data.get("use_sde"))
    extractor = class_name(agent.option("features_extractor_class", "stable_baselines3."))
    if not extractor.startswith("stable_baselines3."):
        raise OutlearnError(f"its features extractor {extractor} is not in the file; {OWN_CODE}")
    if agent.option("sde_net_arch", None) is not None:
        raise OutlearnError(f"it uses sde_net_arch, which Stable-Baselines3 has removed; {OWN_CODE}")
    activation = _activation(agent)  # First, as one with weights of its own would look like a broken layer.
    if agent.on_policy:
        separate = any(name.startswith("pi_features_extractor.") for name in weights)
        features = "pi_features_extractor" if separate else "features_extractor"
        stacks = ["mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"]
    elif agent.algorithm == "dqn":
        features, stacks = "q_net.features_extractor", ["q_net.q_net"]
    else:
        features, stacks = "actor.features_extractor", ["actor.latent_pi", "actor.mu"]
    *hidden, output = (layer for stack in stacks for layer in _layers(weights, stack))
    if isinstance(agent.spaces.action, MultiBinary):  # One logit for each switch becomes two: 0, and itself.
        output = _after_zeros(output[0]), _after_zeros(output[1])
    cnns = {}
    for leaf in agent.order:
        prefix = f"{features}.extractors.{leaf}" if leaf else features
        if convolutions := _layers(weights, f"{prefix}.cnn"):
            cnns[leaf] = NatureCnn(convolutions, *_layers(weights, f"{prefix}.linear"))
    log_std = weights.get("log_std", weights.get("actor.log_std"))
    continuous = isinstance(agent.spaces.action, Box)
    return Network(
        cnns,
        hidden,
        activation,
        output,
        output_limit=agent.option("clip_mean", 2.0) if sde and agent.algorithm == "sac" else None,
        squashes=continuous and (not agent.on_policy or (sde and agent.option("squash_output", False))),
        log_std=next(iter(_layers(weights, "actor.log_std")), None),
        std=None if log_std is None else _std(log_std, sde and agent.option("use_expln", False)),
    )


def _layers(weights: Mapping[str, np.ndarray], module: str) -> list[Layer]:
    """The layer called `module`, or those in the sequence of that name, which a state dict lists in order."""
    pattern = re.compile(rf"({re.escape(module)}(?:\.\d+)?)\.weight")
    names = [found[1] for name in weights if (found := pattern.fullmatch(name))]
    return [(np.moveaxis(weights[f"{name}.weight"], 0, -1).copy(), weights[f"{name}.bias"]) for name in names]


def _activation(agent: Agent) -> str:
    default = "torch.nn.Tanh" if agent.on_policy else "torch.nn.ReLU"
    name = class_name(agent.option("activation_fn", default))
    if not name.startswith("torch.nn.") or name.rpartition(".")[2] not in ACTIVATIONS:
        raise OutlearnError(f"its activation {name} is not one of {', '.join(ACTIVATIONS)}; {OWN_CODE}")
    return name.rpartition(".")[2]


def _after_zeros(values: np.ndarray) -> np.ndarray:
    return np.stack([np.zeros_like(values), values], axis=-1).reshape(*values.shape[:-1], -1)


def _std(log_std: np.ndarray, expln: bool) -> np.ndarray:
    gentle = np.log1p(np.maximum(log_std, 0) + 1e-6) + 1
    return np.where(expln & (log_std > 0), gentle, np.exp(log_std))
