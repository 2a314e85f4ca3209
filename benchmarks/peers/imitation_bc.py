"""`imitation`'s cloning of LunarLander demonstrations, with a 64 × 64 network: DEMOS.npz UPDATES."""

import sys
import tempfile

import gymnasium as gym
import numpy as np
import torch
from imitation.algorithms.bc import BC
from imitation.util.logger import configure
from stable_baselines3.common.policies import ActorCriticPolicy

torch.set_num_threads(1)  # The fastest choice for networks of this size.
data, updates = dict(np.load(sys.argv[1])), int(sys.argv[2])
spaces = {"observation_space": gym.spaces.Box(-np.inf, np.inf, (8,)), "action_space": gym.spaces.Discrete(4)}
rng = np.random.default_rng(0)
# Ready-made batches, which are much faster than its own loader of transitions.
batches = [
    {"obs": data["observations"][rows], "acts": data["actions"][rows]}
    for rows in rng.integers(len(data["actions"]), size=(100, 256))
]
with tempfile.TemporaryDirectory() as scratch:
    policy = ActorCriticPolicy(**spaces, lr_schedule=lambda _: 1e-3, net_arch={"pi": [64, 64], "vf": []})
    logger = configure(scratch, [])
    cloning = BC(
        **spaces, rng=rng, policy=policy, demonstrations=batches, batch_size=256, custom_logger=logger
    )
    cloning.train(n_batches=updates, progress_bar=False)
    torch.save(policy.state_dict(), f"{scratch}/policy.pth")
