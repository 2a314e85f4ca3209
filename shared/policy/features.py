"""From raw observations to what a network reads: one normalised vector, and any images."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box, MultiBinary

from outlearn.data.columns import Column, blocks
from outlearn.envs.spaces import Leaf, Spaces, check_shape, choices, shape_of, stack_leaves
from outlearn.errors import OutlearnError
from outlearn.policy.moments import Moments

CLIP = 10.0  # Standard deviations; keeps a state far outside the data from saturating the network.


@dataclass(frozen=True)
class Inputs:
    """Images stay in their own type, channels first, until the network scales them on its device."""

    vector: np.ndarray
    images: tuple[np.ndarray, ...] = ()
    image_scales: tuple[tuple[float, float], ...] = ()  # Mean and spread of each.

    def __len__(self) -> int:
        return len(self.vector)

    def __getitem__(self, rows: slice | np.ndarray) -> "Inputs":
        vector = self.vector[rows] if isinstance(rows, slice) else self.vector.take(rows, axis=0)  # Quicker.
        return Inputs(vector, tuple(image[rows] for image in self.images), self.image_scales)


class Features:
    """Box values are normalised, binary values kept, and other discrete values one-hot encoded."""

    def __init__(self, spaces: Spaces, names: Sequence[str]) -> None:
        leaves = {name: spaces.leaves[name] for name in names}
        self.paths = {name: spaces.paths[name] for name in names}
        self.shapes = {name: shape_of(leaf) for name, leaf in leaves.items()}
        self.images = [name for name, leaf in leaves.items() if is_image(leaf)]
        self.one_hot = {
            name: choices(leaf) for name, leaf in leaves.items() if not isinstance(leaf, Box | MultiBinary)
        }
        self.set_moments({
            name: Moments.empty(1 if name in self.images else math.prod(self.shapes[name]))
            for name, leaf in leaves.items()
            if isinstance(leaf, Box)
        })  # fmt: skip

    def set_moments(self, moments: Mapping[str, Moments]) -> None:
        self.moments = dict(moments)
        self.scales = {name: (each.mean, each.spread) for name, each in moments.items()}

    def forget(self) -> None:
        self.set_moments({name: Moments.empty(len(moments.mean)) for name, moments in self.moments.items()})

    def observe(self, columns: Mapping[str, Column], images: bool = True) -> None:
        """Add observations to the normaliser."""
        moments = dict(self.moments)
        for name in [name for name in moments if images or name not in self.images]:
            for block in blocks(columns[name]):
                # An image has one mean and spread; a stride that shares no factor with its sides samples it.
                pixels = name in self.images
                rows = block.reshape(-1, 1)[::13] if pixels else block.reshape(len(block), -1)
                moments[name] = moments[name].including(rows)
        self.set_moments(moments)

    def vector_scales(self) -> np.ndarray:
        """The mean that is taken from each entry of the vector, and the spread that it is divided by."""
        parts = [np.zeros((2, 0))]
        for name, shape in self.shapes.items():
            size = self.one_hot[name][1].sum() if name in self.one_hot else math.prod(shape)
            if name not in self.images:
                parts.append(np.array(self.scales.get(name, (np.zeros(size), np.ones(size)))))
        return np.concatenate(parts, axis=1)

    def example(self) -> Inputs:
        """One row of the right sizes."""
        columns = {name: np.zeros((1, *shape)) for name, shape in self.shapes.items()}
        return self.encode(columns | {name: start[None] for name, (start, _) in self.one_hot.items()})

    def encode(self, columns: Mapping[str, Column], rows: slice | np.ndarray = slice(None)) -> Inputs:
        parts, images, image_scales = [], [], []
        for name in self.shapes:
            values = columns[name][rows]
            if name in self.images:
                images.append(channels_first(values))
                image_scales.append((self.scales[name][0].item(), self.scales[name][1].item()))
                continue
            values = values.reshape(len(values), -1)
            if name in self.scales:
                mean, spread = self.scales[name]
                values = np.minimum(np.maximum((values - mean) / spread, -CLIP), CLIP)
            elif name in self.one_hot:
                values = one_hot(values, *self.one_hot[name])
            parts.append(values.astype(np.float32, copy=False))
        parts = parts or [np.zeros((len(images[0]), 0), np.float32)]
        vector = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        return Inputs(vector, tuple(images), tuple(image_scales))

    def encode_raw(self, observations: Sequence[Any]) -> Inputs:
        columns = stack_leaves(observations, self.paths)
        for name, shape in self.shapes.items():
            check_shape(name, columns[name], shape)
        return self.encode(columns)


def is_image(leaf: Leaf) -> bool:
    """A Box of 2 to 4 sides whose height and width are at least 8 (in bytes) or 16 (in any other type)."""
    shape = shape_of(leaf)
    if not isinstance(leaf, Box) or not 2 <= len(shape) <= 4:
        return False
    smallest = 8 if leaf.dtype == np.uint8 else 16 if len(shape) > 2 else 32  # A table is seldom that large.
    return min(channels_first(np.empty((0, *shape))).shape[2:]) >= smallest


def channels_first(images: Any) -> Any:
    """(n, channels, height, width) from grey, channels-first, channels-last or stacked frames.

    Takes NumPy arrays and torch tensors alike.
    """
    if images.ndim > 3 and images.shape[-1] < images.shape[-3]:
        images = images.swapaxes(-1, -2).swapaxes(-2, -3)
    return images.reshape(len(images), math.prod(images.shape[1:-2]), *images.shape[-2:])


def one_hot(values: np.ndarray, start: np.ndarray, count: np.ndarray) -> np.ndarray:
    """(n, k) choices as (n, sum of counts) zeros and ones."""
    index = values.astype(np.int64) - start
    if (outside := (index < 0) | (index >= count)).any():
        raise OutlearnError(f"the discrete value {values[outside][0]} is outside its declared space")
    encoded = np.zeros((len(values), count.sum()), np.float32)
    encoded[np.arange(len(values))[:, None], index + (np.cumsum(count) - count)] = 1.0
    return encoded
