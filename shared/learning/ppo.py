"""The one PPO learner (Schulman et al. 2017), which also trains on the few rollouts before the latest."""

from collections import deque
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from outlearn.data.episodes import Episodes, concatenate
from outlearn.learning.adam import Adam
from outlearn.learning.advantages import discounted_sums, successors, td_errors
from outlearn.policy.critic import Critic
from outlearn.policy.features import Inputs
from outlearn.policy.moments import Moments
from outlearn.policy.network import Layout, Network
from outlearn.policy.policy import Policy
from outlearn.seeds import generator
from outlearn.settings import setting


@dataclass(frozen=True)
class PPOSettings:
    rollout_steps: int = setting(64, "Steps in each environment between updates.", low=1)
    reuse: int = setting(8, "How many of the latest rollouts each update trains on.", low=1)
    epochs: int = setting(2, "Passes over those rollouts in each update.", low=1)
    batch_size: int = setting(256, "Steps in each gradient step.", low=1)
    lr: float = setting(1e-3, "The policy's learning rate, falling to 0.")
    gamma: float | None = setting(None, "Discount. Default: rises from 0.99 to 0.999.", high=1)
    gae_lambda: float = setting(0.97, "GAE's λ.", high=1)
    clip: float = setting(0.4, "How far the probability ratio should move.", low=1e-3)
    entropy: float = setting(0.01, "Weight of the entropy bonus for discrete actions, falling to 0.")


class PPO:
    def __init__(self, policy: Policy, settings: PPOSettings, seed: int) -> None:
        self.policy, self.settings, self._seed = policy, settings, seed
        if policy.critic is None:
            layout = Layout.reading(policy.features.example(), (64, 64), 1, activation="relu")
            policy.critic = Critic(
                Network.initialised(layout, generator(seed, "critic"), 0.1), Moments.empty(1)
            )
        self.critic = policy.critic
        self._actor_optimiser, self._critic_optimiser = Adam(policy.network), Adam(self.critic.network)
        self._window = deque(maxlen=settings.reuse)

    @property
    def state(self):
        return {
            f"{r}.{k}": v
            for r, o in (("actor", self._actor_optimiser), ("critic", self._critic_optimiser))
            for k, v in o.state.items()
        }

    def update(self, rollout, progress, position):
        policy, s, critic = self.policy, self.settings, self.critic
        rng = generator(self._seed, "ppo", position)
        behaviour = policy.log_prob(
            policy.features.encode(rollout.observations), policy.distribution.targets(rollout.labels)
        )
        self._window.append((rollout, behaviour))
        policy.features.observe(rollout.observations)
        ep = concatenate(r for r, _ in self._window)
        x, xf, t = (
            policy.features.encode(ep.observations),
            policy.features.encode(ep.final_observations),
            policy.distribution.targets(ep.labels),
        )
        start = policy.log_prob(x, t)
        w = np.exp(np.minimum(start - np.concatenate([b for _, b in self._window]), 0.69))
        gamma = s.gamma or 1 - 0.01 ** (1 - progress) * 0.001**progress
        following = successors(ep)
        for epoch in range(s.epochs):
            values = critic.values(x)
            adv = discounted_sums(
                td_errors(ep, values, critic.values(xf), gamma), following, gamma * s.gae_lambda
            )
            returns = values + adv
            adv = (w * (adv - adv.mean()) / (adv.std() + 1e-8)).astype(np.float32)
            if epoch == 0:
                critic.returns = replace(
                    critic.returns, count=min(critic.returns.count, 9 * len(x))
                ).including(returns[:, None])
            y = critic.standardise(returns)[:, None]
            for rows in np.array_split(rng.permutation(len(x)), max(1, len(x) // s.batch_size)):
                xb, a = x[rows], adv[rows]
                out, back = critic.network.forward(xb)
                back((out - y[rows]) / len(rows))
                self._critic_optimiser.step(2 * s.lr * (1 - progress))
                lk = policy.likelihood(xb, t[rows])
                ratio = np.exp(np.minimum(lk.log_prob - start[rows], 5))
                lk.backward(
                    (a - abs(a) * (ratio - 1) / s.clip) * ratio / len(rows),
                    0 if policy.log_std.size else s.entropy * (1 - progress) / len(rows),
                )
                self._actor_optimiser.step(s.lr * (1 - progress))
        policy.log_std[:] = -0.5 - progress
        return {
            "kl": float(np.mean((policy.log_prob(x, t) - start) ** 2) / 2),
            "explained_variance": float(1 - np.var(returns - values) / np.var(returns)),
        }
