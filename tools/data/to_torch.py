"""A policy as a `torch.export` program, from one raw observation to the most likely action."""

from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
import torch
from gymnasium.spaces import Dict, Space, Tuple

from outlearn.envs.actions import bounds
from outlearn.envs.spaces import KeyPath
from outlearn.policy.autograd import outputs_of
from outlearn.policy.distributions import Gaussian
from outlearn.policy.features import CLIP, channels_first
from outlearn.policy.policy import Policy


class Program(torch.nn.Module):
    """The steps of `Policy.__call__`, in the same precision. Its arrays become the program's constants."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, observation: Any) -> torch.Tensor:
        features, network = self.policy.features, self.policy.network
        parts, images, image_scales = [], [], []
        for name, path in features.paths.items():
            values = observation
            for key in path:
                values = values[key]
            if name in features.images:
                images.append(channels_first(values[None]))
                image_scales.append((features.scales[name][0].item(), features.scales[name][1].item()))
            else:
                parts.append(self._encode(name, values.reshape(1, -1)).float())
        vector = torch.cat(parts, dim=1) if parts else torch.zeros(1, 0)
        views = {name: torch.tensor(view) for name, view in network.views.items() if name != "free"}
        return self._mode(outputs_of(network.layout, views, vector, images, image_scales)[0])

    def _encode(self, name: str, values: torch.Tensor) -> torch.Tensor:
        features = self.policy.features
        if name in features.scales:
            mean, spread = map(torch.tensor, features.scales[name])
            return ((values.double() - mean) / spread).clamp(-CLIP, CLIP)
        if name in features.one_hot:
            start, count = features.one_hot[name]
            choices = np.concatenate([first + np.arange(n) for first, n in zip(start, count, strict=True)])
            return values[:, torch.tensor(np.repeat(np.arange(len(count)), count))] == torch.tensor(choices)
        return values

    def _mode(self, outputs: torch.Tensor) -> torch.Tensor:
        space, distribution = self.policy.spaces.action, self.policy.distribution
        dtype = _torch_type(space)
        if isinstance(distribution, Gaussian):
            centre, reach = torch.tensor(distribution.units)
            low, high = (torch.tensor(bound.astype(np.float64)) for bound in bounds(space))
            action = (centre + reach * outputs).reshape(distribution.shape).clamp(low, high)
            return (action if dtype.is_floating_point else action.round()).to(dtype)
        chosen = outputs[torch.tensor(distribution.grid)].argmax(dim=1) + torch.tensor(distribution.start)
        return chosen.reshape(distribution.shape).to(dtype)


def write_program(target: BinaryIO, policy: Policy) -> None:
    example = _example(policy.spaces.observation, (), policy.features.paths)
    program = torch.export.export(Program(policy), (example,))
    for node in program.graph.nodes:  # These name files of the machine that exported it.
        node.meta.pop("stack_trace", None)
    torch.export.save(program, target)


def _example(space: Space[Any], path: KeyPath, observed: Mapping[str, KeyPath]) -> Any:
    """An observation in tensors, without the Dict keys that the policy does not see."""
    if isinstance(space, Dict):
        seen = [
            key for key in space if any(each[: len(path) + 1] == (*path, key) for each in observed.values())
        ]
        return {key: _example(space[key], (*path, key), observed) for key in seen}
    if isinstance(space, Tuple):
        return tuple(_example(part, (*path, index), observed) for index, part in enumerate(space))
    return torch.zeros(space.shape or (), dtype=_torch_type(space))


def _torch_type(space: Space[Any]) -> torch.dtype:
    return torch.from_numpy(np.zeros(0, space.dtype)).dtype
