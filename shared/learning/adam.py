"""Adam (Kingma and Ba 2015) on a network's flat parameter vector, with clipping and decoupled decay."""

import math

import numpy as np

from outlearn.errors import OutlearnError
from outlearn.policy.network import Network

BETAS = (0.9, 0.99)
EPSILON = 1e-7
MAX_GRADIENT_NORM = 1.0


class Adam:
    def __init__(self, network: Network, weight_decay: float = 0.0) -> None:
        self.network, self.weight_decay = network, weight_decay
        self.moments = np.zeros((2, len(network.parameters)), np.float32)
        self.steps = np.zeros(1, np.int64)

    @property
    def state(self) -> dict[str, np.ndarray]:
        """The live arrays: save them to pause, and assign into them to go on."""
        return {"moments": self.moments, "steps": self.steps}

    def step(self, rate: float) -> None:
        """Descend along `network.gradient`, which is used as scratch space."""
        parameters, gradient = self.network.parameters, self.network.gradient
        norm = math.sqrt(gradient @ gradient)
        if not math.isfinite(norm):
            raise OutlearnError(
                "training produced NaN; lower --lr, and check the scale of rewards and actions"
            )
        if norm > MAX_GRADIENT_NORM:
            gradient *= MAX_GRADIENT_NORM / norm
        self.steps[0] = steps = int(self.steps[0]) + 1
        mean, square = self.moments
        mean += (1 - BETAS[0]) * (gradient - mean)
        gradient *= gradient
        square += (1 - BETAS[1]) * (gradient - square)
        if steps % 64 == 0:  # A dead unit's moments would decay into denormal numbers, which are very slow.
            self.moments[np.abs(self.moments) < 1e-25] = 0
        if self.weight_decay:
            parameters[: len(parameters) - self.network.layout.free] *= 1 - rate * self.weight_decay
        np.sqrt(square, out=gradient)
        gradient += EPSILON
        np.divide(mean, gradient, out=gradient)
        gradient *= rate * math.sqrt(1 - BETAS[1] ** steps) / (1 - BETAS[0] ** steps)
        parameters -= gradient
