"""The value function. Its network predicts standardised returns, so reward scale does not matter.

It reads what the policy's dense layers read (`Network.embed`). A CNN of its own would treble the time.
"""

from dataclasses import dataclass

import numpy as np

from outlearn.policy.features import Inputs
from outlearn.policy.moments import Moments
from outlearn.policy.network import Network


@dataclass
class Critic:
    network: Network
    returns: Moments

    def values(self, inputs: Inputs) -> np.ndarray:
        return self.network.predict(inputs)[:, 0] * self.returns.spread + self.returns.mean

    def standardise(self, returns: np.ndarray) -> np.ndarray:
        return ((returns - self.returns.mean) / self.returns.spread).astype(np.float32)
