"""The network: dense layers, after a small CNN for each image, with all parameters in one flat vector.

Dense networks of this size spend their time in call overhead, so on the CPU they run in NumPy with the
backward pass written out: two to three times as fast as autograd, and with no torch to import. Images and
GPUs go through `autograd`, which differentiates the same `dense_layers`.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from outlearn.policy.features import Inputs

IMAGE_FEATURES = 128
Backward = Callable[[np.ndarray], None]


@dataclass(frozen=True)
class Layout:
    inputs: int
    images: tuple[tuple[int, ...], ...]  # Channels, height and width of each.
    hidden: tuple[int, ...]
    outputs: int
    free: int = 0  # Parameters that no input affects: a Gaussian's log standard deviations.
    activation: str = "tanh"

    @staticmethod
    def reading(example: Inputs, hidden: tuple[int, ...], outputs: int, **rest: Any) -> "Layout":
        images = tuple(image.shape[1:] for image in example.images)
        return Layout(example.vector.shape[1], images, hidden, outputs, **rest)

    @property
    def width(self) -> int:
        """Of what the dense layers read."""
        return self.inputs + IMAGE_FEATURES * len(self.images)

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of each parameter, in their order in the flat vector."""
        weights: dict[str, tuple[int, ...]] = {}
        for image, (channels, height, width) in enumerate(self.images):
            for layer, (filters, kernel, stride) in enumerate(convolutions(height, width)):
                weights[f"image{image}.{layer}"] = (channels, kernel, kernel, filters)
                channels, height, width = (
                    filters,
                    (height + stride - 1) // stride,
                    (width + stride - 1) // stride,
                )
            weights[f"image{image}.features"] = (channels * height * width, IMAGE_FEATURES)
        sizes = (self.width, *self.hidden, self.outputs)
        weights |= {f"dense{layer}": sizes[layer : layer + 2] for layer in range(len(sizes) - 1)}
        shapes: dict[str, tuple[int, ...]] = {}
        for name, shape in weights.items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
        return {**shapes, "free": (self.free,)}

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for shape in self.shapes.values())

    def views(self, flat: Any) -> dict[str, Any]:
        views, start = {}, 0
        for name, shape in self.shapes.items():
            views[name] = flat[start : (start := start + math.prod(shape))].reshape(shape)
        return views

    def dense(self, views: Mapping[str, Any]) -> list[tuple[Any, Any]]:
        return [(views[f"dense{i}.weight"], views[f"dense{i}.bias"]) for i in range(len(self.hidden) + 1)]


class Network:
    def __init__(self, layout: Layout, parameters: np.ndarray, device: str = "cpu") -> None:
        self.layout, self.parameters, self.device = layout, parameters, device
        self.views = layout.views(parameters)
        self.layers = layout.dense(self.views)

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (self.layout, self.parameters)  # The views must be made anew, to share the vector.

    @staticmethod
    def initialised(layout: Layout, rng: np.random.Generator, output_gain: float) -> "Network":
        network = Network(layout, np.zeros(layout.size, np.float32))
        for name, weight in network.views.items():
            if name.endswith(".weight"):
                gain = output_gain if weight is network.layers[-1][0] else math.sqrt(2)
                weight[:] = gain * _orthogonal(weight[..., 0].size, weight.shape[-1], rng).reshape(
                    weight.shape
                )
        return network

    @cached_property
    def gradient(self) -> np.ndarray:
        return np.zeros_like(self.parameters)

    @cached_property
    def gradient_views(self) -> dict[str, np.ndarray]:
        return self.layout.views(self.gradient)

    def copy(self) -> "Network":
        return Network(self.layout, self.parameters.copy(), self.device)

    def rescale_inputs(self, old: np.ndarray, new: np.ndarray) -> None:
        """Compute the same function after the vector's (mean, spread) have changed from `old` to `new`."""
        weight, bias = self.layers[0][0][: old.shape[1]], self.layers[0][1]
        bias += ((new[0] - old[0]) / old[1]) @ weight
        weight *= (new[1] / old[1])[:, None]

    def rescale_outputs(self, scale: float, shift: float = 0.0) -> None:
        weight, bias = self.layers[-1]
        weight *= scale
        bias[:] = bias * scale + shift

    def move_towards(self, other: "Network", share: float) -> None:
        self.parameters += share * (other.parameters - self.parameters)

    def forward(self, inputs: Inputs) -> tuple[np.ndarray, Backward]:
        """The outputs, and a function that takes a loss's gradient there and fills in `self.gradient`."""
        if self.layout.images or self.device != "cpu":
            from outlearn.policy import autograd

            return autograd.forward(self, inputs)
        *activations, outputs = dense_layers(np, self.layers, inputs.vector, self.layout.activation)
        return outputs, lambda gradient: self._backward(activations, gradient)

    def embed(self, inputs: Inputs, *, alone: bool = False) -> Inputs:
        """What the dense layers read: the inputs, with each image replaced by its features."""
        if not inputs.images:
            return inputs
        from outlearn.policy import autograd

        return Inputs(autograd.embed(self, inputs, alone=alone))

    def predict(self, inputs: Inputs) -> np.ndarray:
        """The outputs alone, in pieces that stay in the cache. The inputs may be embedded already."""
        vector = self.embed(inputs).vector
        pieces = (vector[start : start + 256] for start in range(0, len(vector), 256))
        return np.concatenate([dense_layers(np, self.layers, x, self.layout.activation)[-1] for x in pieces])

    def act(self, inputs: Inputs) -> np.ndarray:
        """The outputs, on the CPU, with each row computed alone.

        A matrix product rounds a row differently in batches of different sizes, and chaotic tasks amplify
        that. This way an episode does not depend on which others run beside it.
        """
        rows = self.embed(inputs, alone=True).vector[:, None]
        return dense_layers(np, self.layers, rows, self.layout.activation)[-1][:, 0]

    def _backward(self, activations: list[np.ndarray], gradient: np.ndarray) -> None:
        ones = np.ones(len(gradient), np.float32)  # A product with ones is the quickest column sum.
        targets = self.layout.dense(self.gradient_views)
        for layer in reversed(range(len(activations))):
            below, (weight_gradient, bias_gradient) = activations[layer], targets[layer]
            np.matmul(below.T, gradient, out=weight_gradient)
            np.matmul(ones, gradient, out=bias_gradient)
            if layer:
                gradient = np.dot(gradient, self.layers[layer][0].T.copy())  # Quicker than a view.
                gradient *= 1 - below * below if self.layout.activation == "tanh" else below > 0


def dense_layers(library: Any, layers: list[tuple[Any, Any]], values: Any, activation: str) -> list[Any]:
    """The input of each layer, and then the outputs. `library` is NumPy or torch."""
    activations = [values]
    for weight, bias in layers:
        values = values @ weight
        values += bias
        if len(activations) < len(layers):
            values = library.tanh(values) if activation == "tanh" else _relu(library, values)
        activations.append(values)
    return activations


def convolutions(height: int, width: int) -> list[tuple[int, int, int]]:
    """Filters, kernel and stride of each layer: enough of them to shrink the image to at most 8 × 8."""
    side = max(height, width)
    layers = [(16, 7, 4) if side >= 48 else (16, 3, 2 if side > 16 else 1)]
    while (side := math.ceil(side / layers[-1][2])) > 8:
        layers.append((32, 3, 2))
    return layers


def _relu(library: Any, values: Any) -> Any:
    return np.maximum(values, _zeros(values.shape), out=values) if library is np else values.relu()


@lru_cache(16)
def _zeros(shape: tuple[int, ...]) -> np.ndarray:
    """NumPy compares with an array several times as fast as with a number."""
    return np.zeros(shape, np.float32)


def _orthogonal(rows: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))
    return q if rows >= columns else q.T
