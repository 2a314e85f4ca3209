"""Our PPO's defaults beside Stable-Baselines3's, at equal steps, on tasks outside the table of ppo.md."""

import argparse
import json
from functools import partial

from harness import folder, header, listed, row, side_by_side, timed, tool
from speed import SB3_PPO

TASKS = ["Acrobot-v1", "Pendulum-v1", "FrozenLake8x8-v1", "HalfCheetah-v5", "Walker2d-v5", "Reacher-v5"]


def both(steps: int, episodes: int, job: tuple[str, int]) -> tuple[float, float]:
    env, seed = job
    output = folder("defaults") / f"{env}-{seed}.safetensors"
    tool("ppo", "--env", env, "--steps", steps, "--seed", seed, "--workers", 1, "-o", output)
    peer = timed(
        [*SB3_PPO, env, "--settings", "default", "--steps", steps, "--seed", seed, "--score", episodes]
    )
    ours = tool("eval", output, "--episodes", episodes, "--workers", 1)
    return ours["return_mean"], json.loads(peer.stdout)["return"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    steps, episodes, tasks = (4096, 3, TASKS[:2]) if options.quick else (51_200, 20, TASKS)
    jobs = [(env, seed) for env in tasks for seed in range(options.seeds)]
    scores = dict(zip(jobs, side_by_side(partial(both, steps, episodes), jobs), strict=True))
    header("Environment", "Steps", "outlearn", "SB3")
    for env in tasks:
        ours, theirs = zip(*(scores[env, seed] for seed in range(options.seeds)), strict=True)
        row(env, f"{steps:,}", listed(ours, 2), listed(theirs, 2))


if __name__ == "__main__":
    main()
