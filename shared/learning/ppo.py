"""The one PPO learner (Schulman et al. 2017). It trains on recent rollouts too, weighted by importance."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from outlearn.data.episodes import Episodes
from outlearn.learning.adam import Adam
from outlearn.learning.curiosity import Curiosity, is_silent
from outlearn.learning.exploration import first_log_std, hold_entropy, scheduled_log_std
from outlearn.learning.handover import Follower
from outlearn.learning.recipes import Recipe, along
from outlearn.learning.replay import Batch, Replay, minibatches
from outlearn.learning.time_limit import TimeLimit
from outlearn.learning.value_fit import Examples, ValueFit, new_critic
from outlearn.policy.policy import Policy
from outlearn.seeds import generator

# A further loss: from the policy, the steps so far and the advantages, a function that gives its gradient.
Term = Callable[[Policy, int, np.ndarray], Callable[[], np.ndarray] | None]
# Further examples for the critic: from the policy, the steps so far, γ, and how many it has of its own.
Tutor = Callable[[Policy, int, float, int], Examples | None]


def surrogate_weights(ratio: np.ndarray, advantages: np.ndarray, clip: float, objective: str) -> np.ndarray:
    """The derivative of the objective with respect to each log-probability.

    Clipped: min(ratio · A, clip(ratio) · A).
    Quadratic (Xie et al. 2024): ratio · A − |A| · (ratio − 1)² / 2ε. It peaks at the same ratio, 1 ± ε,
    and pulls back any that overshoots.
    """
    if objective == "clipped":
        return ratio * advantages * (np.sign(advantages) * (ratio - 1) < clip)
    return ratio * (advantages - np.abs(advantages) * (ratio - 1) / clip)


class PPO:
    """Improves `policy` in place.

    `explorer` learns and takes the steps, `candidate` is its average, and `policy` the candidate last
    adopted. Where the recipe has no averaging or no checks, they are the same object.
    """

    def __init__(
        self,
        policy: Policy,
        recipe: Recipe,
        steps: int,
        seed: int,
        term: Term | None = None,
        tutor: Tutor | None = None,
    ) -> None:
        recipe = replace(recipe, batch_size=recipe.batch_size * max(1, len(policy.spaces.agents)))
        self.policy, self.recipe, self._steps, self._seed = policy, recipe, steps, seed
        self._term, self._tutor = term, tutor
        self._began_trained = np.array([any(each.count for each in policy.features.moments.values())])
        policy.critic = policy.critic or new_critic(
            policy.network.layout.width, recipe.critic_hidden, generator(seed, "critic")
        )
        policy.critic.network.device = policy.network.device
        self.candidate = _twin(policy) if recipe.checks else policy
        self.explorer = _twin(policy) if recipe.averaging else self.candidate
        self._first_log_std = first_log_std(policy)
        self.explorer.log_std[:] = self._first_log_std
        self._optimiser = Adam(self.explorer.network)
        self._brake = np.ones(1)  # The share of the rate that keeps an update's KL within the target.
        self._time_limit, self._curiosity = TimeLimit(), Curiosity(policy.network.layout.inputs)
        self._follower = Follower(steps, recipe.averaging) if recipe.averaging else None
        self._values = ValueFit(policy.critic, recipe)
        self._replay = Replay(self.explorer, max(recipe.memory, recipe.critic_memory))

    @property
    def state(self) -> dict[str, np.ndarray]:
        """Live arrays that, with the policy, let a run go on. The replay is left out, and fills again."""
        return {
            **{f"actor.{name}": array for name, array in self._optimiser.state.items()},
            **{f"critic.{name}": array for name, array in self._values.optimiser.state.items()},
            "explorer": self.explorer.network.parameters,
            "candidate": self.candidate.network.parameters,
            "steady_critic": self._values.steady.network.parameters,
            "first_log_std": self._first_log_std,
            "brake": self._brake,
            "time_limit": self._time_limit.state,
            "curiosity": self._curiosity.state,
            **({"follower": self._follower.state} if self._follower else {}),
            "began_trained": self._began_trained,
        }

    def update(self, rollout: Episodes, done: int, returns: Sequence[float] = ()) -> dict[str, float]:
        """Learn from the rollout that began after `done` steps. `returns` are of the episodes it ended."""
        recipe, rng = self.recipe, generator(self._seed, "ppo", done)
        warming_up = done < recipe.warm_up
        if not self._began_trained[0]:
            rollout = self._curiosity.added_to(rollout, self.policy.features)
        self._replay.add(rollout)
        self._time_limit.observe(rollout)
        gamma = recipe.discount(done / self._steps, self._time_limit.steps, self._time_limit.timeouts)
        if recipe.lr:
            self._normalise(rollout)

        own = min(done + rollout.steps, recipe.reuse * rollout.steps)
        further = self._tutor and self._tutor(self.explorer, done, gamma, own)
        batch, estimate = self._values.fit(self._replay, further, gamma, done / self._steps, warming_up, rng)
        figures = {"explained_variance": estimate.explained_variance}
        if not warming_up:
            if recipe.critic_averaging:
                batch = self._replay.draw(recipe.reuse, recipe.memory, rng)
                estimate = batch.estimate(self._values.steady, gamma, recipe.gae_lambda, recipe.corrected)
            ramp = min(1.0, (done + rollout.steps - recipe.warm_up) / max(recipe.ramp, 1))
            figures |= self._improve(batch, estimate.advantages, done, ramp, rng)
        self._explore(batch, done)
        if self._follower:
            share = self._follower.share(done, rollout.steps, returns)
            self.candidate.network.move_towards(self.explorer.network, 1.0 if warming_up else share)
        return figures

    def adopt(self) -> None:
        self.policy.network.parameters[:] = self.candidate.network.parameters

    def _improve(
        self, batch: Batch, advantages: np.ndarray, done: int, ramp: float, rng: np.random.Generator
    ) -> dict[str, float]:
        policy, recipe, left = self.explorer, self.recipe, 1 - done / self._steps
        rate, clip = recipe.lr * ramp * left * float(self._brake[0]), recipe.clip
        entropy = recipe.entropy * left
        restraint = recipe.restraint * along((recipe.restraint_end, 1), left)
        target_kl = (recipe.target_kl or math.inf) * max(1, policy.log_std.size / 4) * left

        centred = advantages - (batch.importance @ advantages) / (batch.importance.sum() + 1e-8)
        advantages = (batch.importance * centred / (advantages.std() + 1e-8)).astype(np.float32)
        if recipe.critic_averaging and is_silent(batch.episodes):  # A bootstrapping critic invents gains.
            advantages, restraint = 0 * advantages, 0.0
        term_gradient = self._term and self._term(policy, done, advantages)
        for rows in minibatches(len(batch), recipe.epochs / recipe.reuse, recipe.batch_size, rng):
            further = term_gradient() if term_gradient else None
            likelihood = policy.likelihood(batch.inputs[rows], batch.targets[rows])
            ratio = np.exp(log_ratio := np.minimum(likelihood.log_prob - batch.log_prob[rows], 5.0))
            if (kl := float((ratio - 1 - log_ratio).sum()) / len(rows)) > 3 * target_kl:
                break
            weights = surrogate_weights(ratio, advantages[rows], clip, recipe.objective)
            likelihood.backward(weights / len(rows), entropy / len(rows), restraint / len(rows))
            if further is not None:
                policy.network.gradient += further
            policy.network.gradient_views["free"][:] = 0  # The spread follows its schedule.
            self._optimiser.step(rate)
        self._brake[0] = min(1.0, self._brake[0] * np.clip(target_kl / max(kl, 1e-12), 0.25, 1.5) ** 0.5)
        return {  # Of the last minibatch.
            "kl": kl,
            "clip_fraction": float((np.abs(ratio - 1) > clip).mean()),
            "entropy": float(likelihood.score.entropy().mean()),
            "lr": rate,
        }

    def _normalise(self, rollout: Episodes) -> None:
        """Add the rollout to the normaliser. A trained policy's networks are adjusted so as not to notice."""
        features = self.policy.features
        before = features.vector_scales()
        features.observe(rollout.observations, images=not self._began_trained[0])
        networks = [self.policy.network] if self.recipe.checks else []  # It must stay what was checked.
        if self._began_trained[0]:
            networks += [self.candidate.network, self.explorer.network, *self._values.networks]
        for network in dict.fromkeys(networks):
            network.rescale_inputs(before, features.vector_scales())

    def _explore(self, batch: Batch, done: int) -> None:
        recipe, explorer = self.recipe, self.explorer
        explorer.log_std[:] = scheduled_log_std(self._first_log_std, recipe.narrowing, done / self._steps)
        if done == 0 and recipe.first_entropy and recipe.lr and not explorer.log_std.size:
            sample = batch.inputs[:: max(1, len(batch) // 1024)]
            hold_entropy(explorer, sample, recipe.first_entropy, sharpest=1)


def _twin(policy: Policy) -> Policy:
    """A policy with weights of its own, and the same normaliser and critic."""
    return replace(policy, network=policy.network.copy())
