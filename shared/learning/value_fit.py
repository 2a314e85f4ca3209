"""Fitting the critic."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from outlearn.learning.adam import Adam
from outlearn.learning.recipes import Recipe, along
from outlearn.learning.replay import Batch, Estimate, Replay, minibatches
from outlearn.policy.critic import Critic
from outlearn.policy.features import Inputs
from outlearn.policy.moments import Moments
from outlearn.policy.network import Layout, Network

_WARM_UP_LAMBDA = 0.97  # A new critic has nothing to bootstrap from.
_SCALE_MEMORY = 9  # The scale of returns follows about this many batches.


class Examples(NamedTuple):
    """States, as the critic reads them, and what they are worth."""

    vectors: np.ndarray
    returns: np.ndarray


def new_critic(inputs: int, hidden: tuple[int, ...], rng: np.random.Generator) -> Critic:
    layout = Layout(inputs, (), hidden, 1, activation="relu")
    return Critic(Network.initialised(layout, rng, output_gain=0.1), Moments.empty(1))


class ValueFit:
    """Trains `critic`. `steady` is a running average of it, if the recipe has one."""

    def __init__(self, critic: Critic, recipe: Recipe) -> None:
        self.critic, self._recipe = critic, recipe
        self._average = critic.network.copy() if recipe.critic_averaging else critic.network
        self.optimiser = Adam(critic.network)

    @property
    def networks(self) -> list[Network]:
        return list(dict.fromkeys([self.critic.network, self._average]))

    @property
    def steady(self) -> Critic:
        return Critic(self._average, self.critic.returns)

    def fit(
        self,
        replay: Replay,
        further: Examples | None,
        gamma: float,
        progress: float,
        warming_up: bool,
        rng: np.random.Generator,
    ) -> tuple[Batch, Estimate]:
        """One update, in rounds whose targets come from the last round's critic. Gives the last round's."""
        recipe = self._recipe
        passes = recipe.critic_epochs / recipe.reuse * (2 if warming_up else 1)
        rounds, rate = math.ceil(passes), recipe.critic_lr * along((1, recipe.critic_end), progress)
        gae_lambda = _WARM_UP_LAMBDA if warming_up else recipe.critic_lambda
        for _ in range(rounds):
            batch = replay.draw(recipe.reuse, recipe.critic_memory, rng)
            estimate = batch.estimate(self.critic, gamma, gae_lambda, recipe.corrected)
            examples = Examples(batch.embedded.vector, estimate.returns)
            if further is not None:
                examples = Examples(*map(np.concatenate, zip(examples, further, strict=True)))
            self._regress(examples, passes / rounds, rate, rng)
            if not np.ptp(estimate.values):
                self._level(batch, estimate.returns)
        return batch, estimate

    def _regress(self, examples: Examples, passes: float, rate: float, rng: np.random.Generator) -> None:
        network, inputs = self.critic.network, Inputs(examples.vectors)
        self._rescale(examples.returns)
        targets = self.critic.standardise(examples.returns)[:, None]
        for rows in minibatches(len(targets), passes, self._recipe.batch_size, rng):
            outputs, backward = network.forward(inputs[rows])
            backward((outputs - targets[rows]) / len(rows))
            self.optimiser.step(rate)
            if share := self._recipe.critic_averaging:
                self._average.move_towards(network, max(share, 4 / (int(self.optimiser.steps[0]) + 12)))

    def _level(self, batch: Batch, returns: np.ndarray) -> None:
        """Where no hidden unit responds, only the last bias can learn, and gradient steps would take ages."""
        for network in self.networks:
            residuals = self.critic.standardise(returns) - network.predict(batch.embedded)[:, 0]
            network.rescale_outputs(1.0, float(residuals.mean()))

    def _rescale(self, returns: np.ndarray) -> None:
        """Follow the scale of the returns, leaving the predictions as they are (PopArt)."""
        old = self.critic.returns
        new = replace(old, count=min(old.count, _SCALE_MEMORY * len(returns))).including(returns[:, None])
        for network in self.networks if old.count else ():
            network.rescale_outputs(
                (old.spread / new.spread).item(), ((old.mean - new.mean) / new.spread).item()
            )
        self.critic.returns = new
