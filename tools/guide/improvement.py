"""One lesson: a short run of PPO inside the model, from states that really occurred."""

import math

import numpy as np

from outlearn.learning.exploration import CROWDING, hold_entropy
from outlearn.learning.ppo import PPO
from outlearn.learning.recipes import Recipe, along
from outlearn.policy.policy import Policy
from outlearn.tools.guide.model import Model
from outlearn.tools.guide.practice import Practice
from outlearn.tools.guide.settings import Plan
from outlearn.tools.guide.states import Transitions
from outlearn.tools.guide.tether import Tether

_ROLLOUT_STEPS = 5000
_PIECE = 32
_FEWEST_UPDATES = 10
_SAMPLED_STATES = 2048
_LAST_RATE = 0.4  # Of the first.


def improve(
    policy: Policy,
    model: Model,
    data: Transitions,
    plan: Plan,
    steps: int,
    progress: float,
    bound: float,
    rng: np.random.Generator,
) -> float:
    """Train `policy` in place on about `steps` imagined steps, and give the KL by which it moved."""
    sample = model.coding.observations(rng.choice(data.states, _SAMPLED_STATES))
    if not any(moments.count for moments in policy.features.moments.values()):
        policy.features.observe(sample)
    entropy, continuous = along(plan.entropy, progress), bool(policy.log_std.size)
    policy.log_std[:] = math.log(along(plan.std, progress) / max(1, policy.log_std.size / 2) ** CROWDING)
    if not continuous:
        hold_entropy(policy, policy.features.encode(sample), entropy, sharpest=1)

    size = min(_ROLLOUT_STEPS, math.ceil(steps / _FEWEST_UPDATES))
    warm_up = 0 if policy.critic else min(steps // 2, 20 * size)
    recipe = _recipe(plan, plan.lr * along((1, _LAST_RATE), progress), size, warm_up, continuous)
    tether = Tether(policy, bound, rng)
    learner = PPO(policy, recipe, steps + warm_up, int(rng.integers(2**31)), tether)
    piece = min(_PIECE, plan.horizon)
    done, practice = 0, Practice(model, data, plan, math.ceil(size / piece))
    while done < steps + warm_up:
        episodes = practice.play(policy, piece, rng)
        tether.observations = episodes.observations
        learner.update(episodes, done)
        if not continuous and done >= warm_up:
            seen = policy.features.encode(episodes.observations, slice(None, None, 4))
            hold_entropy(policy, seen, entropy, sharpest=7)
        done += episodes.steps
    return tether.enforce(policy, tether.observations)


def _recipe(plan: Plan, lr: float, size: int, warm_up: int, continuous: bool) -> Recipe:
    """What is left to gain is small beside the noise of returns, so the critic must be exact."""
    horizon = 1 / max(1 - plan.gamma, 1e-12)
    return Recipe(
        rollout_steps=size, batch_size=min(512, math.ceil(size / 8)), reuse=4, memory=8, epochs=8, lr=lr,
        horizon=(horizon, horizon), horizon_share=None, gae_lambda=0.5,
        clip=0.3, objective="clipped", restraint=0.1 if continuous else 0.01,
        critic_hidden=(128, 128), critic_memory=16, critic_epochs=12, critic_lr=6e-3, critic_lambda=0.85,
        critic_end=0.3, corrected=True, warm_up=warm_up, critic_averaging=0.01,
    )  # fmt: skip
