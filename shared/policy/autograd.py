"""The network in torch, for images, GPUs and export. The NumPy vector remains the only copy kept."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch.nn import functional

from outlearn.errors import OutlearnError
from outlearn.machine import cores
from outlearn.policy.features import Inputs
from outlearn.policy.network import Backward, Layout, Network, convolutions, dense_layers

_PIECE = 256


def check_device(device: str) -> None:
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise OutlearnError(f"--device {device}: torch cannot use it ({cause}); use --device cpu") from error


def outputs_of(
    layout: Layout,
    views: Mapping[str, torch.Tensor],
    vector: torch.Tensor,
    images: Sequence[torch.Tensor],
    image_scales: Sequence[tuple[float, float]],
) -> torch.Tensor:
    joined = _embed(layout, views, vector, images, image_scales)
    return dense_layers(torch, layout.dense(views), joined, layout.activation)[-1]


def _embed(
    layout: Layout,
    views: Mapping[str, torch.Tensor],
    vector: torch.Tensor,
    images: Sequence[torch.Tensor],
    image_scales: Sequence[tuple[float, float]],
) -> torch.Tensor:
    parts = [vector]
    for index, (image, (mean, spread)) in enumerate(zip(images, image_scales, strict=True)):
        values = image.to(torch.float32, memory_format=torch.channels_last, copy=True).sub_(mean).div_(spread)
        for layer, (_, kernel, stride) in enumerate(convolutions(*layout.images[index][1:])):
            weight, bias = views[f"image{index}.{layer}.weight"], views[f"image{index}.{layer}.bias"]
            values = functional.conv2d(values, weight.permute(3, 0, 1, 2), bias, stride, kernel // 2).relu_()
        weight, bias = views[f"image{index}.features.weight"], views[f"image{index}.features.bias"]
        features = values.permute(0, 2, 3, 1).flatten(1) @ weight + bias
        # Thousands of inputs move together in each update; this keeps them from saturating the dense layers.
        parts.append(functional.layer_norm(features, features.shape[1:]))
    return torch.cat(parts, dim=1)


def forward(network: Network, inputs: Inputs) -> tuple[np.ndarray, Backward]:
    device = network.device
    flat = torch.from_numpy(network.parameters).to(device)
    views = {
        name: view.requires_grad_() for name, view in network.layout.views(flat).items() if name != "free"
    }
    with _threads(cores()):
        outputs = outputs_of(network.layout, views, *_tensors(inputs, device))

    def backward(gradient: np.ndarray) -> None:
        with _threads(cores()):
            # As a number, since handing `grad` the gradient itself imports SymPy, which takes half a second.
            loss = (outputs * torch.from_numpy(gradient).to(device)).sum()
            parts = torch.autograd.grad(loss, list(views.values()))
        joined = torch.cat([part.reshape(-1) for part in parts]).cpu().numpy()
        network.gradient[: len(joined)] = joined

    return outputs.detach().cpu().numpy(), backward


def embed(network: Network, inputs: Inputs, *, alone: bool) -> np.ndarray:
    """The vector, and then each image's features. With `alone`, row by row on one thread of the CPU."""
    device, step = ("cpu", 1) if alone else (network.device, _PIECE)
    views = network.layout.views(torch.from_numpy(network.parameters).to(device))
    with torch.inference_mode(), _threads(1 if alone else cores()):
        pieces = (_tensors(inputs[start : start + step], device) for start in range(0, len(inputs), step))
        return torch.cat([_embed(network.layout, views, *piece) for piece in pieces]).cpu().numpy()


def _tensors(
    inputs: Inputs, device: str
) -> tuple[torch.Tensor, list[torch.Tensor], Sequence[tuple[float, float]]]:
    vector, *images = (torch.from_numpy(array).to(device) for array in (inputs.vector, *inputs.images))
    return vector, images, inputs.image_scales


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
