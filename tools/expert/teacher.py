"""Setting up Stable-Baselines3's PPO or SAC, and training it within a budget of steps."""

import math
import warnings
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Dict
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from outlearn.envs.environment import Environment, spaces_of
from outlearn.envs.spaces import Spaces, describe, width
from outlearn.errors import OutlearnError
from outlearn.seeds import Purpose, episode_seed, generator
from outlearn.tools.expert.settings import TeacherSettings
from outlearn.tools.expert.view import View, is_for_cnn

ROLLOUT_STEPS = 2048  # Over all environments.
BATCH_SIZE = 256
FIRST_GAMMA = 0.99  # A short horizon learns the first skills faster; a long one finishes the task.
FIRST_ENTROPY_WEIGHT = 0.01
REPLAY_BYTES = 2**31


class Teacher:
    def __init__(self, environment: Environment, settings: TeacherSettings, seed: int) -> None:
        self.seed = seed
        self.episodes_begun = 0
        self.returns: deque[float] = deque(maxlen=100)  # Of the latest training episodes.
        first = environment.make()
        try:
            self.spaces = spaces_of(first)
            _check(self.spaces, settings, environment.spec.id)
        except OutlearnError:
            first.close()
            raise
        images = any(is_for_cnn(leaf) for leaf in self.spaces.leaves.values())
        self.settings = settings = settings.resolved(images)
        instances = [first, *(environment.make() for _ in range(settings.envs - 1))]
        views = [View(env, self.spaces, self._next_seed) for env in instances]
        self.normaliser = _normaliser(views, settings)
        is_dict = isinstance(views[0].observation_space, Dict)
        shared = {
            "policy": "MultiInputPolicy" if is_dict else "CnnPolicy" if images else "MlpPolicy",
            "env": self.normaliser,
            "gamma": settings.gamma,
            "seed": int(generator(seed, "teacher").integers(2**31)),
            "device": settings.device,
        }
        torch.distributions.Distribution.set_default_validate_args(False)  # `_Watch` checks for less.
        self.model: PPO | SAC
        if settings.algo == "ppo":
            self.model, self.steps = _ppo(settings, shared)
        else:
            self.model, self.steps = _sac(settings, shared, self.spaces)
        self.model.set_logger(Logger(None, []))

    def train(self, between_rollouts: Callable[[], object]) -> None:
        """Take the steps that remain. `between_rollouts` is called when all steps so far have been learnt."""
        left = self.steps - self.model.num_timesteps
        self.model.learn(left, _Watch(self, between_rollouts), log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
        _check_weights(self.model)

    def close(self) -> None:
        self.normaliser.close()

    def _next_seed(self) -> int:
        self.episodes_begun += 1
        return episode_seed(Purpose.TRAINING, self.seed, self.episodes_begun - 1)


class _Watch(BaseCallback):
    def __init__(self, teacher: Teacher, between_rollouts: Callable[[], object]) -> None:
        super().__init__()
        self._teacher, self._between_rollouts = teacher, between_rollouts

    def _on_rollout_start(self) -> None:
        model, last_gamma = self._teacher.model, self._teacher.settings.gamma
        _check_weights(model)
        self._between_rollouts()
        if isinstance(model, PPO):
            done = model.num_timesteps / self._teacher.steps
            gamma = 1 - (1 - min(FIRST_GAMMA, last_gamma)) ** (1 - done) * (1 - last_gamma) ** done
            model.gamma = model.rollout_buffer.gamma = gamma
            if not isinstance(model.action_space, Box):
                model.ent_coef = FIRST_ENTROPY_WEIGHT * (1 - done)

    def _on_step(self) -> bool:
        normaliser = self._teacher.normaliser
        seen = normaliser.old_obs.values() if isinstance(normaliser.old_obs, dict) else [normaliser.old_obs]
        if not all(
            each.dtype.kind != "f" or np.isfinite(each).all() for each in [normaliser.old_reward, *seen]
        ):
            raise OutlearnError("the environment gave a reward or observation that is NaN or infinite")
        self._teacher.returns.extend(info["return"] for info in self.locals["infos"] if "return" in info)
        return True


def _ppo(settings: TeacherSettings, shared: dict[str, Any]) -> tuple[PPO, int]:
    """Rollouts are shortened until a whole number of them fits the budget."""
    rollouts = max(1, min(math.ceil(settings.steps / ROLLOUT_STEPS), settings.steps // (2 * settings.envs)))
    length = settings.steps // (rollouts * settings.envs)
    size = length * settings.envs
    warnings.filterwarnings("ignore", "You have specified a mini-batch size")
    warnings.filterwarnings("ignore", "You are trying to run PPO on the GPU")
    model = PPO(
        **shared,
        n_steps=length,
        batch_size=math.ceil(size / math.ceil(size / BATCH_SIZE)),
        n_epochs=8,
        gae_lambda=0.97,
        learning_rate=LinearSchedule(settings.lr, 0.0, 1.0),
        policy_kwargs={
            "net_arch": list(settings.hidden),
            "log_std_init": -0.5,
            "optimizer_kwargs": {"eps": 1e-5, "fused": True},
        },
    )
    return model, rollouts * size


def _sac(settings: TeacherSettings, shared: dict[str, Any], spaces: Spaces) -> tuple[SAC, int]:
    """One update for each step."""
    row_bytes = 2 * sum(width(leaf) * np.dtype(leaf.dtype).itemsize for leaf in spaces.leaves.values())
    model = SAC(
        **shared,
        buffer_size=min(settings.steps, 1_000_000, max(REPLAY_BYTES // row_bytes, settings.envs)),
        learning_starts=min(1000, settings.steps // 10),
        learning_rate=settings.lr,
        gradient_steps=-1,
        policy_kwargs={"net_arch": list(settings.hidden), "optimizer_kwargs": {"fused": True}},
    )
    return model, settings.steps - settings.steps % settings.envs


def _normaliser(views: list[View], settings: TeacherSettings) -> VecNormalize:
    space = views[0].observation_space
    leaves: dict[str, Any] = dict(space) if isinstance(space, Dict) else {"": space}
    keys = [name for name, leaf in leaves.items() if isinstance(leaf, Box) and not is_for_cnn(leaf)]
    normaliser = VecNormalize(
        DummyVecEnv([lambda view=view: view for view in views]),  # type: ignore[misc]
        norm_obs=bool(keys),
        norm_obs_keys=keys if isinstance(space, Dict) else None,
        norm_reward=settings.algo == "ppo",
        gamma=FIRST_GAMMA,
    )
    if keys:  # SB3's prior, a mean of 0, would swamp the spread of a value such as 1000 ± 0.01.
        statistics = normaliser.obs_rms
        for each in statistics.values() if isinstance(statistics, dict) else [statistics]:
            each.count = 1e-12
    return normaliser


def _check(spaces: Spaces, settings: TeacherSettings, name: str) -> None:
    if spaces.agents:
        raise OutlearnError(
            f"{name} is a team of {len(spaces.agents)} agents, and Stable-Baselines3 trains one; "
            "train a teacher with outlearn-ppo"
        )
    if settings.algo == "sac" and not (isinstance(spaces.action, Box) and spaces.action.is_bounded()):
        raise OutlearnError(
            f"SAC needs continuous actions with bounds, and {name} has {describe(spaces.action, True)}; "
            "use --algo ppo"
        )


def _check_weights(model: PPO | SAC) -> None:
    if not torch.stack([weights.detach().sum() for weights in model.policy.parameters()]).sum().isfinite():
        raise OutlearnError("training diverged to NaN; lower --lr, or check the scale of the rewards")
