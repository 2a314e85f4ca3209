"""`imitation`'s DAgger on LunarLander, with its default settings. Install imitation.txt to run it.

With --share it scores the learner after each round, and stops at that share of the teacher. Without, it only
trains, so that the same rounds can be timed.
"""

import argparse
import json
import sys
import tempfile
import zipfile
from contextlib import redirect_stdout
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from imitation.algorithms.bc import BC
from imitation.algorithms.dagger import SimpleDAggerTrainer
from imitation.util.logger import configure
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import DummyVecEnv

ENV = "LunarLander-v2"  # The only version in the Gymnasium that imitation allows.


class Counting(gym.Wrapper):
    steps = 0

    def step(self, action: int) -> tuple:
        self.steps += 1
        return super().step(action)


def load_teacher(path: Path, env: gym.Env) -> ActorCriticPolicy:
    """From the weights alone, since the rest of the zip is pickled."""
    policy = ActorCriticPolicy(env.observation_space, env.action_space, lambda _: 0.0)
    with zipfile.ZipFile(path) as archive, archive.open("policy.pth") as weights:
        policy.load_state_dict(torch.load(weights, weights_only=True))
    return policy


def score(policy: ActorCriticPolicy, episodes: int) -> float:
    envs = [gym.make(ENV) for _ in range(episodes)]
    live, total = {env: env.reset(seed=10**6 + index)[0] for index, env in enumerate(envs)}, 0.0
    while live:
        actions, _ = policy.predict(np.array(list(live.values())), deterministic=True)
        for env, action in zip(list(live), actions, strict=True):
            live[env], reward, terminated, truncated, _ = env.step(action)
            total += reward
            if terminated or truncated:
                del live[env]
    return total / episodes


def train(given: argparse.Namespace, scratch: str) -> dict[str, float | None]:
    set_random_seed(given.seed)
    env, rng, logger = Counting(gym.make(ENV)), np.random.default_rng(given.seed), configure(scratch, [])
    venv = DummyVecEnv([lambda: env])
    venv.seed(given.seed)
    teacher = load_teacher(given.teacher, env)
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    cloning = BC(**spaces, rng=rng, custom_logger=logger)
    trainer = SimpleDAggerTrainer(
        venv=venv,
        scratch_dir=scratch,
        expert_policy=teacher,
        bc_trainer=cloning,
        rng=rng,
        custom_logger=logger,
    )
    reference, share = given.share and score(teacher, given.episodes), None
    while trainer.round_num < given.rounds and (share is None or share < given.share):
        # One round. By default it would also play episodes just to log them, which is not the method's cost.
        trainer.train(1, bc_train_kwargs={"log_rollouts_venv": None, "progress_bar": False})
        if given.share:
            with torch.random.fork_rng():
                share = score(trainer.policy, given.episodes) / reference
    return {"rounds": trainer.round_num, "labels": env.steps, "share": share}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("teacher", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, required=True, help="at most")
    parser.add_argument("--share", type=float)
    parser.add_argument("--episodes", type=int, default=50)
    torch.set_num_threads(1)  # The fastest choice for networks of this size.
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
        result = train(given, scratch)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
