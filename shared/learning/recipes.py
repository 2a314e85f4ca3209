"""PPO's settings. The defaults depend on the budget and on where training starts, never on the task."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Literal

import numpy as np

from outlearn.policy.policy import Policy
from outlearn.settings import setting

RecipeName = Literal["fast", "steady", "careful"]
MIN_HORIZON = 10.0
SHORT_RUN = 100_000


@dataclass(frozen=True)
class Recipe:
    rollout_steps: int  # In each environment.
    batch_size: int
    reuse: int  # Rollouts in each update: the newest, and others drawn from the last `memory`.
    memory: int
    epochs: int  # Times that the policy trains on each step, over all the updates that reuse it.
    lr: float
    horizon: tuple[float, float]  # 1 / (1 − γ), at the start and at the end.
    horizon_share: tuple[float, float] | None  # But at most this share of the time limit.
    gae_lambda: float
    clip: float
    objective: Literal["clipped", "quadratic"]
    restraint: float  # The pull back from saturation.
    critic_hidden: tuple[int, ...]
    critic_memory: int
    critic_epochs: int
    critic_lr: float
    critic_lambda: float
    by_timeouts: bool = False  # `horizon_share` is relaxed while under half of the episodes reach the limit.
    critic_end: float = 0.0  # The share of the critic's rate that is left at the end.
    restraint_end: float = 1.0  # Likewise.
    entropy: float = 0.0  # A bonus for discrete actions, falling to 0.
    narrowing: float = 1.0  # How far the log of a Gaussian's spread falls over the run.
    corrected: bool = False  # V-trace's corrections for the age of a rollout.
    # The handover from a policy that is already good.
    first_entropy: float | None = None  # A discrete policy is softened to this share of the largest entropy.
    warm_up: int = 0  # Steps in which only the critic learns.
    ramp: int = 0  # Steps in which the policy's rate then rises from 0.
    target_kl: float | None = None  # Of one update, falling to 0. The rate is lowered to keep within it.
    critic_averaging: float | None = None  # Advantages come from an average that follows at this rate.
    averaging: int | None = None  # The saved policy averages the learner over at least this many steps.
    tutoring: float = 0.0  # Demonstrated states that the critic trains on at first, for each of its own.
    # From this share of the run on, at most that share of the steps checks what is to be saved.
    checks: tuple[float, float] | None = None

    def discount(self, progress: float, time_limit: float, timeouts: float) -> float:
        """Looking beyond the time limit means guessing at states that are never visited."""
        first, last = self.horizon
        if self.by_timeouts:
            time_limit /= min(1.0, 2 * timeouts + 1e-9)
        if self.horizon_share:
            longest = [max(MIN_HORIZON, share * time_limit) for share in self.horizon_share]
            first, last = min(first, longest[0]), min(last, longest[1])
        return float(1 - 1 / (first ** (1 - progress) * last**progress))


def fast(steps: int, envs: int, continuous: bool) -> Recipe:
    """For a short run from scratch, in which the policy changes too quickly for old steps to help."""
    size = _rollout_size(steps)
    boldness = max(0.2, steps / 150_000)  # A short run has too few updates left to mend a bold one.
    gae_lambda = float(np.interp(steps, (30_000, 100_000), (0.97, 0.95)))  # Nor is its critic as good.
    return Recipe(
        rollout_steps=max(1, size // envs), batch_size=max(256, size // 4),
        reuse=8, memory=8, epochs=16, lr=1.5e-3,
        horizon=(100, 500), horizon_share=(0.25, 1.0), gae_lambda=gae_lambda,
        clip=min(0.4 if continuous else 0.8, boldness), objective="quadratic",
        restraint=0.1 if continuous else 0.01,
        critic_hidden=(64, 64), critic_memory=8, critic_epochs=24, critic_lr=5e-3,
        critic_lambda=gae_lambda,
    )  # fmt: skip


def steady(steps: int, envs: int, continuous: bool) -> Recipe:
    """For a longer run from scratch: the careful recipe's critic, without its handover."""
    epochs = int(np.clip(round(24 * math.sqrt(300_000 / max(steps, 1))), 16, 24))
    base = replace(
        careful(steps, envs, continuous), reuse=epochs // 2, memory=16, epochs=epochs,
        horizon=(100, 500), horizon_share=(0.2, 0.2), by_timeouts=True, gae_lambda=0.85, restraint=0.02,
        critic_memory=50, critic_epochs=epochs, critic_lambda=0.92,
        first_entropy=None, warm_up=0, ramp=0, averaging=None, tutoring=0.0,
    )  # fmt: skip
    if not continuous:
        return base
    # A higher rate makes the policy so steep that the KL target all but stops it.
    return replace(base, lr=1e-3, restraint=0.1, narrowing=1.5, checks=(0.7, 0.04))


def careful(steps: int, envs: int, continuous: bool) -> Recipe:
    """For a skilled policy. What is left to gain is small beside the noise, so the critic must be exact."""
    size = _rollout_size(steps)
    effort = min(1.0, math.sqrt(100_000 / max(steps, 1)))  # Where steps are plentiful, each needs less.
    base = Recipe(
        rollout_steps=max(1, size // envs), batch_size=max(256, size // 4),
        reuse=12, memory=32_768 // size, epochs=max(16, round(36 * effort)), lr=2e-3,
        horizon=(500, 500), horizon_share=(0.5, 0.5), gae_lambda=0.7,
        clip=0.3, objective="clipped", restraint=0.03, restraint_end=0.33,
        critic_hidden=(128, 128), critic_memory=102_400 // size, critic_epochs=max(16, round(48 * effort)),
        critic_lr=6e-3, critic_lambda=0.85, critic_end=0.2, corrected=True,
        first_entropy=0.4, warm_up=5000, ramp=6000, target_kl=0.04, critic_averaging=0.005, averaging=4000,
    )  # fmt: skip
    if not continuous:
        return base
    return replace(  # A Gaussian's old samples go stale sooner, so it leans less on the critic and the past.
        base, memory=max(16, 16_384 // size), epochs=16, horizon=(200, 200), gae_lambda=0.85,
        critic_memory=max(50, 51_200 // size), critic_epochs=min(20, base.critic_epochs), critic_lambda=0.92,
        restraint=0.0, tutoring=1 / 16, checks=(0.4, 0.12),
    )  # fmt: skip


@dataclass(frozen=True)
class PPOSettings:
    recipe: RecipeName | None = setting(
        None,
        "The defaults for the flags below. Default: careful from a trained policy; "
        "from scratch, fast below 100k steps and otherwise steady.",
    )
    rollout_steps: int | None = setting(None, "Steps in each environment between updates.", low=1)
    reuse: int | None = setting(None, "Rollouts that each update trains on; 1 is textbook PPO.", low=1)
    epochs: int | None = setting(None, "Times that each step is trained on, over all updates.", low=1)
    batch_size: int | None = setting(None, "Steps in each gradient step.", low=1)
    lr: float | None = setting(None, "The policy's learning rate, falling to 0. The critic's follows it.")
    gamma: float | None = setting(None, "Discount. Default: chosen from the time limit.", high=1)
    gae_lambda: float | None = setting(None, "GAE's λ.", high=1)
    clip: float | None = setting(None, "How far an update should move a probability ratio.", low=1e-3)
    objective: Literal["clipped", "quadratic"] | None = setting(None, "How the ratio is held within --clip.")
    entropy: float | None = setting(
        None, "Entropy bonus for discrete actions, falling to 0, in place of the pull towards uniform choice."
    )

    def resolved(
        self, steps: int, envs: int, policy: Policy, *, skilled: bool, same_widths: bool = False
    ) -> Recipe:
        """With `same_widths`, which is for a user who chose the policy's, the critic gets them too."""
        name = self.recipe or ("careful" if skilled else "fast" if steps < SHORT_RUN else "steady")
        continuous = bool(policy.log_std.size)
        base = {"fast": fast, "steady": steady, "careful": careful}[name](steps, envs, continuous)
        given = {field: value for field, value in asdict(self).items() if value is not None}
        given.pop("recipe", None)
        if self.gamma is not None:
            horizon = 1 / max(1 - given.pop("gamma"), 1e-12)
            given |= {"horizon": (horizon, horizon), "horizon_share": None}
        if self.lr is not None:
            given["critic_lr"] = base.critic_lr * self.lr / base.lr
        if self.epochs is not None:
            given["critic_epochs"] = self.epochs
            given.setdefault("reuse", max(1, min(base.reuse, self.epochs // 2)))
        if same_widths and (hidden := policy.network.layout.hidden):
            given["critic_hidden"] = hidden
        if self.reuse is not None:
            for field in ("memory", "critic_memory"):
                given[field] = getattr(base, field) * self.reuse // base.reuse if self.reuse > 1 else 1
        if self.gae_lambda is not None:
            given["critic_lambda"] = self.gae_lambda
        if self.entropy is not None:
            given |= {"entropy": 0.0} if continuous else {"restraint": 0.0}
        return replace(base, **given)


def along(ends: tuple[float, float], progress: float) -> float:
    return ends[0] + (ends[1] - ends[0]) * progress


def _rollout_size(steps: int) -> int:
    """A larger budget affords larger rollouts and batches, which are steadier and cheaper for each step."""
    return int(np.clip(2 ** round(math.log2(2 * math.sqrt(steps + 1))), 512, 2048))
