"""The policy that every tool trains, saves and runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from outlearn.envs.actions import for_environment, make_legal
from outlearn.envs.spaces import Spaces
from outlearn.errors import OutlearnError
from outlearn.policy.critic import Critic
from outlearn.policy.distributions import Distribution, Gaussian, Score, distribution_for
from outlearn.policy.features import Features, Inputs
from outlearn.policy.network import Backward, Layout, Network
from outlearn.rollout.actor import Choice


@dataclass(frozen=True)
class Likelihood:
    """One forward pass of a policy, scored against targets."""

    policy: "Policy"
    outputs: np.ndarray
    score: Score
    _backward: Backward

    @property
    def log_prob(self) -> np.ndarray:
        return self.score.log_prob

    def backward(self, weights: np.ndarray, entropy: float = 0.0, restraint: float = 0.0) -> None:
        """Fill in the network's gradient of  Σ −weights · log_prob − entropy · H + restraint · saturation."""
        at_outputs, at_free = self.score.gradient(weights, entropy)
        if restraint:
            at_outputs += restraint * self.policy.distribution.saturation(self.outputs)
        self._backward(at_outputs)
        self.policy.network.gradient_views["free"][:] = at_free


@dataclass
class Policy:
    spaces: Spaces
    features: Features
    distribution: Distribution
    network: Network
    critic: Critic | None = None

    @staticmethod
    def new(
        spaces: Spaces,
        names: Sequence[str],
        hidden: tuple[int, ...],
        rng: np.random.Generator,
        activation: str = "tanh",
    ) -> "Policy":
        """A policy that sees the named leaves of the observations and, as yet, prefers no action."""
        features, distribution = Features(spaces, names), distribution_for(spaces.action)
        layout = Layout.reading(
            features.example(), hidden, distribution.outputs, free=distribution.free, activation=activation
        )
        return Policy(spaces, features, distribution, Network.initialised(layout, rng, output_gain=0.01))

    @property
    def observed(self) -> list[str]:
        return list(self.features.shapes)

    @property
    def log_std(self) -> np.ndarray:
        """A view of the parameters; empty for discrete actions."""
        return self.network.views["free"]

    def __call__(self, observation: Any) -> Any:
        """The most likely action for one raw observation."""
        actions = self.actor(stochastic=False).act([observation], []).actions
        return for_environment(self.spaces.action, make_legal(self.spaces.action, actions))[0]

    def actor(self, stochastic: bool) -> "PolicyActor":
        return PolicyActor(self.features, self.distribution, self.network, stochastic)

    def fitted_to(self, spaces: Spaces) -> "Policy":
        """The same policy for use in `spaces`, or a refusal that names what differs."""
        if misfit := self.spaces.misfit(spaces, self.observed):
            raise OutlearnError(
                f"its spaces do not fit: its {misfit}; name a matching environment with --env"
            )
        units = self.distribution.units if isinstance(self.distribution, Gaussian) else None
        return replace(
            self,
            spaces=replace(self.spaces, action=spaces.action, agents=spaces.agents),
            distribution=distribution_for(spaces.action, units),
        )

    def likelihood(self, inputs: Inputs, targets: np.ndarray, *, clipped: bool = False) -> Likelihood:
        """`clipped` says that the targets are executed actions, not samples."""
        outputs, backward = self.network.forward(inputs)
        if clipped:
            targets = self.distribution.unclip(outputs, targets)
        return Likelihood(self, outputs, self.distribution.score(outputs, self.log_std, targets), backward)

    def log_prob(self, inputs: Inputs, targets: np.ndarray) -> np.ndarray:
        return self.distribution.score(self.network.predict(inputs), self.log_std, targets).log_prob


@dataclass(frozen=True)
class PolicyActor:
    """The part of a policy that rollout workers need. A sample is kept, unclipped, as the label."""

    features: Features
    distribution: Distribution
    network: Network
    stochastic: bool

    def begin(self, rng: np.random.Generator) -> np.random.Generator:
        return rng

    def act(self, observations: Sequence[Any], memories: Sequence[np.random.Generator]) -> Choice:
        outputs = self.network.act(self.features.encode_raw(observations))
        if not np.isfinite(outputs).all():
            raise OutlearnError("the policy's output is NaN; check that every observation is a finite number")
        if not self.stochastic:
            return Choice(self.distribution.mode(outputs))
        sample = self.distribution.sample(outputs, self.network.views["free"], memories)
        return Choice(sample, labels=sample)
