"""Record or evaluate a Stable-Baselines3 agent on a vector environment, as a user's script would."""

import argparse
import zipfile

import numpy as np
import torch
from sb3_ppo import environments
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.policies import ActorCriticPolicy

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("env")
parser.add_argument("agent")
parser.add_argument("--steps", type=int)
parser.add_argument("--episodes", type=int)
parser.add_argument("-o")
given = parser.parse_args()

torch.set_num_threads(1)
envs = environments(given.env, min(given.episodes or 32, 32), 0)  # In one process, which is the fastest.
policy = ActorCriticPolicy(envs.observation_space, envs.action_space, lambda _: 0.0)
with zipfile.ZipFile(given.agent) as archive, archive.open("policy.pth") as weights:
    policy.load_state_dict(torch.load(weights, weights_only=True))

if given.episodes:
    print(evaluate_policy(policy, envs, given.episodes))
else:
    rows, observations = [], envs.reset()
    for _ in range(given.steps // envs.num_envs):
        actions, _ = policy.predict(observations, deterministic=True)
        following, rewards, dones, _ = envs.step(actions)
        rows.append((observations, actions, rewards, dones))
        observations = following
    np.savez(given.o, *map(np.array, zip(*rows, strict=True)))
