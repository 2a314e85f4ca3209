"""PPO's settings. There are two sets of defaults, chosen by where training starts and never by the task."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Literal

from outlearn.settings import setting

RecipeName = Literal["fast", "careful"]


@dataclass(frozen=True)
class Recipe:
    rollout_steps: int  # In each environment.
    batch_size: int
    reuse: int  # Rollouts in each update: the newest, and others drawn from the last `memory`.
    memory: int
    epochs: int  # Times that the policy trains on each step, over all the updates that reuse it.
    lr: float
    gamma: tuple[float, float]  # At the start and at the end.
    gae_lambda: float
    clip: tuple[float, float]  # For discrete and for continuous actions.
    objective: Literal["clipped", "quadratic"]
    entropy: float  # The bonus for discrete actions, falling to 0.
    entropy_held: tuple[float, float] | None  # Or the entropy itself, as a share of the largest possible.
    restraint: tuple[float, float]  # The pull back from saturation, for discrete and for continuous actions.
    critic_hidden: tuple[int, ...]
    critic_memory: int
    critic_epochs: int
    critic_lr: float
    critic_lambda: float
    corrected: bool  # V-trace's corrections for the age of a rollout.
    # The handover from a policy that is already good, in steps.
    warm_up: int  # Only the critic learns.
    ramp: int  # The policy's rate then rises from 0.
    averaging: tuple[float, float] | None  # How fast the saved policy follows the learner, early and late.
    std_lr: float = 0.0
    critic_end: float = 0.0
    critic_avg: float = 0.0


FAST = Recipe(
    rollout_steps=512, batch_size=256, reuse=8, memory=8, epochs=16, lr=1e-3,
    gamma=(0.99, 0.999), gae_lambda=0.97, clip=(0.8, 0.4), objective="quadratic",
    entropy=0.01, entropy_held=None, restraint=(0.0, 0.1),
    critic_hidden=(64, 64), critic_memory=8, critic_epochs=16, critic_lr=2e-3, critic_lambda=0.97,
    corrected=False, warm_up=0, ramp=0, averaging=None,
)  # fmt: skip
CAREFUL = Recipe(
    rollout_steps=1024, batch_size=256, reuse=8, memory=32, epochs=16, lr=2e-3,
    gamma=(0.998, 0.998), gae_lambda=0.7, clip=(0.3, 0.3), objective="clipped",
    entropy=0.0, entropy_held=(0.5, 0.3), restraint=(0.01, 0.0),
    critic_hidden=(128, 128), critic_memory=100, critic_epochs=40, critic_lr=6e-3, critic_lambda=0.85,
    corrected=True, warm_up=5000, ramp=6000, averaging=(0.015, 0.15), std_lr=1.5, critic_end=0.2, critic_avg=0.005,
)  # fmt: skip


@dataclass(frozen=True)
class PPOSettings:
    recipe: RecipeName | None = setting(
        None, "The defaults for the flags below. Default: fast from scratch, careful from a trained policy."
    )
    rollout_steps: int | None = setting(None, "Steps in each environment between updates.", low=1)
    reuse: int | None = setting(None, "Rollouts that each update trains on; 1 is textbook PPO.", low=1)
    epochs: int | None = setting(None, "Times that each step is trained on, over all updates.", low=1)
    batch_size: int | None = setting(None, "Steps in each gradient step.", low=1)
    lr: float | None = setting(None, "The policy's learning rate, falling to 0. The critic's follows it.")
    gamma: float | None = setting(None, "Discount.", high=1)
    gae_lambda: float | None = setting(None, "GAE's λ.", high=1)
    clip: float | None = setting(None, "How far an update should move a probability ratio.", low=1e-3)
    objective: Literal["clipped", "quadratic"] | None = setting(None, "How the ratio is held within --clip.")
    entropy: float | None = setting(None, "Entropy bonus for discrete actions, falling to 0.")

    def resolved(self, default: RecipeName, steps: int, envs: int) -> Recipe:
        base = FAST if (self.recipe or default) == "fast" else CAREFUL
        # A larger budget affords larger rollouts and batches, which are steadier and cheaper for each step.
        size = max(base.rollout_steps, min(2 ** round(math.log2(2 * math.sqrt(steps + 1))), 2048))
        base = replace(base, rollout_steps=max(1, size // envs), batch_size=max(base.batch_size, size // 4))
        if base.objective == "quadratic":  # A short run has too few updates left to mend a bold one.
            bold = max(0.2, steps / 150_000)
            base = replace(base, clip=(min(base.clip[0], bold), min(base.clip[1], bold)))
        given = {
            name: value for name, value in asdict(self).items() if value is not None and name != "recipe"
        }
        if self.gamma is not None:
            given["gamma"] = (self.gamma, self.gamma)
        if self.clip is not None:
            given["clip"] = (self.clip, self.clip)
        if self.lr is not None:
            given["critic_lr"] = base.critic_lr * self.lr / base.lr
        if self.epochs is not None:
            given["critic_epochs"] = base.critic_epochs * self.epochs // base.epochs
        if self.reuse is not None:
            given["memory"] = base.memory * self.reuse // base.reuse if self.reuse > 1 else 1
            given["critic_memory"] = base.critic_memory * self.reuse // base.reuse if self.reuse > 1 else 1
        if self.gae_lambda is not None:
            given["critic_lambda"] = self.gae_lambda
        if self.entropy is not None:
            given["entropy_held"] = None
        return replace(base, **given)


def along(ends: tuple[float, float], progress: float) -> float:
    return ends[0] + (ends[1] - ends[0]) * progress
