"""PPO from Stable-Baselines3 or SBX, as a careful user would run it. Prints one line of JSON."""

import argparse
import importlib
import json
import sys
import time
from pathlib import Path

import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

ENVS = {"matched": 16, "zoo": 16, "default": 1}
SETTINGS = {
    "matched": {"n_steps": 128, "batch_size": 256, "n_epochs": 8, "gamma": 0.999, "gae_lambda": 0.97}
    | {"ent_coef": 0.005, "learning_rate": 2e-3},
    # RL Zoo's for LunarLander.
    "zoo": {"n_steps": 1024, "batch_size": 64, "n_epochs": 4, "gamma": 0.999, "gae_lambda": 0.98}
    | {"ent_coef": 0.01},
    "default": {},
}


def environments(name: str, count: int, seed: int) -> VecEnv:
    if ".py:" in name:
        path, _, factory = name.partition(":")
        sys.path.insert(0, str(Path(path).parent))
        return make_vec_env(getattr(importlib.import_module(Path(path).stem), factory), count, seed)
    # The default render mode would make LunarLander simulate its exhaust, several times slower.
    return make_vec_env(name, count, seed, env_kwargs={"render_mode": None})


def score(model: object, name: str, episodes: int) -> float:
    return float(evaluate_policy(model, environments(name, min(episodes, 20), 10**6), episodes)[0])


class StopAt(BaseCallback):
    """Stops at a return of `goal` over 100 episodes, looking every 100k steps. Looking is not to be timed."""

    def __init__(self, name: str, goal: float) -> None:
        super().__init__()
        self.name, self.goal, self.looked, self.untimed, self.reached = name, goal, 0, 0.0, False

    def _on_step(self) -> bool:
        if self.num_timesteps // 100_000 > self.looked:
            began, self.looked = time.perf_counter(), self.looked + 1
            promising = sum(each["r"] for each in self.model.ep_info_buffer) > 100 * self.goal / 2
            self.reached = promising and score(self.model, self.name, 100) >= self.goal
            self.untimed += time.perf_counter() - began
        return not self.reached


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env")
    parser.add_argument("--library", default="stable_baselines3", choices=["stable_baselines3", "sbx"])
    parser.add_argument("--settings", default="matched", choices=SETTINGS)
    parser.add_argument("--policy", default="MlpPolicy")
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1, help="one is the fastest for dense networks")
    parser.add_argument("--goal", type=float)
    parser.add_argument("--score", type=int, help="episodes to evaluate at the end")
    given = parser.parse_args()
    torch.set_num_threads(given.threads)
    envs, settings = environments(given.env, ENVS[given.settings], given.seed), SETTINGS[given.settings]
    if given.settings == "matched":
        envs = VecNormalize(envs, norm_obs=given.threads == 1, gamma=settings["gamma"])
        settings = {**settings, "learning_rate": lambda left, first=settings["learning_rate"]: first * left}
    model = importlib.import_module(given.library).PPO(given.policy, envs, seed=given.seed, **settings)
    stop = StopAt(given.env, given.goal) if given.goal else None
    model.learn(given.steps, callback=stop)
    result = {"steps": model.num_timesteps, "return": given.score and score(model, given.env, given.score)}
    print(json.dumps(result | ({"untimed": stop.untimed, "reached": stop.reached} if stop else {})))


if __name__ == "__main__":
    main()
