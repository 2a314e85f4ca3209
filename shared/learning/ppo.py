"""The one PPO learner (Schulman et al. 2017). It trains on recent rollouts too, weighted by importance."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from outlearn.data.episodes import Episodes
from outlearn.learning.adam import Adam
from outlearn.learning.exploration import first_log_std, hold_entropy, scheduled_log_std
from outlearn.learning.recipes import Recipe, along
from outlearn.learning.replay import Batch, Replay
from outlearn.learning.value_fit import ValueFit, new_critic
from outlearn.policy.policy import Policy
from outlearn.seeds import generator

# A further loss: from the policy, the steps so far and the advantages, a function that gives its gradient.
Term = Callable[[Policy, int, np.ndarray], Callable[[], np.ndarray] | None]

_WARM_UP_LAMBDA = 0.97  # A new critic has nothing to bootstrap from.
_AVERAGING_STEPS = 100_000  # Over which the saved policy comes to follow the learner more closely.


def surrogate_weights(ratio: np.ndarray, advantages: np.ndarray, clip: float, objective: str) -> np.ndarray:
    """The derivative of the objective with respect to each log-probability.

    Clipped: min(ratio · A, clip(ratio) · A). Quadratic (Xie et al. 2024): ratio · A − |A| · (ratio − 1)² / 2ε,
    which peaks at the same ratio, 1 ± ε, and pulls back any that overshoots.
    """
    if objective == "clipped":
        return ratio * advantages * (np.sign(advantages) * (ratio - 1) < clip)
    return ratio * (advantages - np.abs(advantages) * (ratio - 1) / clip)


class PPO:
    """Improves `policy` in place. `explorer` takes the steps; it is the same unless the recipe averages."""

    def __init__(
        self, policy: Policy, recipe: Recipe, steps: int, seed: int, term: Term | None = None
    ) -> None:
        self.policy, self.recipe, self._steps, self._seed, self._term = policy, recipe, steps, seed, term
        self._began_trained = np.array([any(each.count for each in policy.features.moments.values())])
        policy.critic = policy.critic or new_critic(
            policy.features, recipe.critic_hidden, generator(seed, "critic")
        )
        policy.critic.network.device = policy.network.device
        self.explorer = replace(policy, network=policy.network.copy()) if recipe.averaging else policy
        self._first_log_std = first_log_std(policy)
        self.explorer.log_std[:] = self._first_log_std
        self._optimiser = Adam(self.explorer.network)
        self._values = ValueFit(policy.critic, recipe)
        self._replay = Replay(self.explorer, max(recipe.memory, recipe.critic_memory))

    @property
    def state(self) -> dict[str, np.ndarray]:
        """Live arrays that, with the policy, let a run go on. The replay is left out, and fills again."""
        return {
            **{f"actor.{name}": array for name, array in self._optimiser.state.items()},
            **{f"critic.{name}": array for name, array in self._values.optimiser.state.items()},
            "explorer": self.explorer.network.parameters,
            "steady_critic": self._values.steady.network.parameters,
            "first_log_std": self._first_log_std,
            "began_trained": self._began_trained,
        }

    def update(self, rollout: Episodes, done: int) -> dict[str, float]:
        """Learn from the rollout that began after `done` steps."""
        recipe, progress, rng = self.recipe, done / self._steps, generator(self._seed, "ppo", done)
        gamma = 1 - (1 - recipe.gamma[0]) ** (1 - progress) * (1 - recipe.gamma[1]) ** progress
        warming_up = done < recipe.warm_up
        self._replay.add(rollout)
        if recipe.lr:
            self._normalise(rollout)

        passes = recipe.critic_epochs / recipe.reuse * (2 if warming_up else 1)
        for _ in range(
            rounds := math.ceil(passes)
        ):  # Each round's targets come from the last round's critic.
            batch = self._replay.draw(recipe.reuse, recipe.critic_memory, rng)
            gae_lambda = _WARM_UP_LAMBDA if warming_up else recipe.critic_lambda
            estimate = batch.estimate(self._values.critic, gamma, gae_lambda, recipe.corrected)
            self._values.fit(
                batch,
                estimate.returns,
                passes / rounds,
                recipe.critic_lr * along((1, recipe.critic_end), progress),
                rng,
            )
        figures = {"explained_variance": estimate.explained_variance}

        if not warming_up:
            if recipe.critic_avg:
                batch = self._replay.draw(recipe.reuse, recipe.memory, rng)
                estimate = batch.estimate(self._values.steady, gamma, recipe.gae_lambda, recipe.corrected)
            ramp = min(1.0, (done + rollout.steps - recipe.warm_up) / max(recipe.ramp, 1))
            figures |= self._improve(batch, estimate.advantages, done, recipe.lr * ramp * (1 - progress), rng)
        self._schedule(batch, done, progress, warming_up)
        return figures

    def _improve(
        self, batch: Batch, advantages: np.ndarray, done: int, rate: float, rng: np.random.Generator
    ) -> dict[str, float]:
        policy, recipe, continuous = self.explorer, self.recipe, bool(self.explorer.log_std.size)
        centred = advantages - (batch.importance @ advantages) / (batch.importance.sum() + 1e-8)
        advantages = (batch.importance * centred / (advantages.std() + 1e-8)).astype(np.float32)
        entropy = 0.0 if continuous else recipe.entropy * (1 - done / self._steps)
        if continuous and recipe.std_lr:  # The ratios of a narrow Gaussian move faster.
            rate *= min(1.0, recipe.std_lr * math.exp(policy.log_std.mean()))
        term_gradient = self._term and self._term(policy, done, advantages)
        for rows in batch.minibatches(recipe.epochs / recipe.reuse, recipe.batch_size, rng):
            further = term_gradient() if term_gradient else None
            likelihood = policy.likelihood(batch.inputs[rows], batch.targets[rows])
            log_ratio = np.minimum(likelihood.log_prob - batch.log_prob[rows], 5.0)
            weights = surrogate_weights(
                ratio := np.exp(log_ratio), advantages[rows], recipe.clip[continuous], recipe.objective
            )
            likelihood.backward(
                weights / len(rows), entropy / len(rows), recipe.restraint[continuous] / len(rows)
            )
            if further is not None:
                policy.network.gradient += further
            policy.network.gradient_views["free"][:] = 0
            self._optimiser.step(rate)
        return {  # Of the last minibatch.
            "kl": float((ratio - 1 - log_ratio).mean()),
            "clip_fraction": float((np.abs(ratio - 1) > recipe.clip[continuous]).mean()),
            "entropy": float(likelihood.score.entropy().mean()),
            "lr": rate,
        }

    def _normalise(self, rollout: Episodes) -> None:
        """Add the rollout to the normaliser. A trained policy's networks are adjusted so as not to notice."""
        features = self.policy.features
        before = features.vector_scales()
        features.observe(rollout.observations, images=not self._began_trained[0])
        if self._began_trained[0]:
            actors = [self.policy.network, *([self.explorer.network] if self.recipe.averaging else [])]
            for network in (*actors, *self._values.networks):
                network.rescale_inputs(before, features.vector_scales())

    def _schedule(self, batch: Batch, done: int, progress: float, warming_up: bool) -> None:
        recipe, explorer = self.recipe, self.explorer
        explorer.log_std[:] = scheduled_log_std(self._first_log_std, progress)
        if recipe.entropy_held and not explorer.log_std.size and recipe.lr and (done == 0 or not warming_up):
            sample = batch.inputs[:: max(1, len(batch) // 1024)]
            hold_entropy(
                explorer, sample, along(recipe.entropy_held, progress), sharpest=1 if done == 0 else 7
            )
        if recipe.averaging:
            share = 1.0 if warming_up else along(recipe.averaging, min(1.0, done / _AVERAGING_STEPS) ** 2)
            self.policy.network.move_towards(explorer.network, share)
