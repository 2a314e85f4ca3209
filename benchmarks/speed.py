"""Whole-process times beside the peers: `python speed.py [--quick] [PART ...]`. It needs a quiet machine."""

import argparse
import json
import multiprocessing
import time
from statistics import median

import gymnasium as gym
import h5py
import numpy as np
from harness import (
    PUBLISHED,
    ROOT,
    ZOO_TEACHER,
    command,
    folder,
    header,
    outside,
    row,
    side_by_side,
    timed,
    tool,
)

from outlearn.machine import cores

LANDER = "LunarLander-v3"
PEERS = ROOT / "benchmarks/peers"
SB3, IMITATION = (ROOT / f"runs/peers/{name}/bin/python" for name in ("sb3", "imitation"))
SB3_PPO = [SB3, PEERS / "sb3_ppo.py"]
# The same as "matched" in peers/sb3_ppo.py.
MATCHED = (
    f"{PUBLISHED} --envs 16 --rollout-steps 128 --batch-size 256 --gamma 0.999 --gae-lambda 0.97 --lr 2e-3 "
    "--entropy 0.005"
)
OUT = folder("speed")


def compare(job: str, ours: float, peer: str, theirs: float, unit: str = "s") -> None:
    digits = 2 if unit == "s" and ours < 2 else 1 if unit == "s" else 0
    row(job, f"{ours:.{digits}f} {unit}", peer, f"{theirs:.{digits}f} {unit}", f"{theirs / ours:.2f}")


def our_ppo(env: str, steps: int, flags: str = "", output: str = "ppo") -> list[str]:
    return command("ppo", "--env", env, "--steps", steps, *flags.split(), "-o", OUT / output)


def ppo(shrink: int) -> None:
    steps = 300_000 // shrink
    ours = timed(our_ppo(LANDER, steps, MATCHED)).seconds
    for name, library in (("SB3", "stable_baselines3"), ("SBX", "sbx")):
        theirs = timed([*SB3_PPO, LANDER, "--steps", steps, "--library", library]).seconds
        compare(f"`ppo`, LunarLander, {steps:,} steps", ours, name, theirs)


def other_tasks(shrink: int) -> None:
    own = ROOT / "benchmarks/speed_envs.py"
    for name, env, steps, flags in (
        ("CartPole", "CartPole-v1", 102_400, []),
        ("BipedalWalker", "BipedalWalker-v3", 61_440, []),
        ("Dict observations", f"{own}:in_parts", 102_400, ["--policy", "MultiInputPolicy"]),
        ("48 × 48 images", f"{own}:in_pixels", 8192, ["--policy", "CnnPolicy", "--threads", cores()]),
    ):
        steps = max(2048, steps // shrink)
        ours, theirs = timed(our_ppo(env, steps, MATCHED)), timed([*SB3_PPO, env, "--steps", steps, *flags])
        compare(f"`ppo`, {name}, {steps:,} steps", ours.seconds, "SB3", theirs.seconds)


def to_250(shrink: int, seeds: int = 5) -> None:
    """Ours tries 120k steps, then 300k, then 1M, and every try counts. Nobody is timed while being scored."""
    ours, theirs, notes = [], [], []
    for seed in range(seeds if shrink == 1 else 1):
        ours.append(0.0)
        for steps in (120_000, 300_000, 1_000_000):
            ours[-1] += timed(our_ppo(LANDER, steps // shrink, f"--seed {seed}")).seconds
            if (score := tool("eval", OUT / "ppo")["return_mean"]) >= 250:
                break
        flags = ["--settings", "zoo", "--goal", 250, "--steps", 1_000_000 // shrink, "--seed", seed]
        result = json.loads((peer := timed([*SB3_PPO, LANDER, *flags])).stdout)
        theirs.append(peer.seconds - result["untimed"])
        notes.append(f"{ours[-1]:.0f} s ({score:.0f}) against {theirs[-1]:.0f} s")
        notes[-1] += "" if result["reached"] else " (capped)"
    compare(f"To a return of 250: {'; '.join(notes)}", median(ours), "SB3, RL Zoo settings", median(theirs))


def dapg_and_bc(shrink: int) -> None:
    demos, steps, updates = OUT / "demos.h5", 200_000 // shrink, 10_000 // shrink
    tool("collect", "--env", LANDER, "--expert", outside(ZOO_TEACHER), "--episodes", 10, "-o", demos)
    with h5py.File(demos) as file:
        np.savez(OUT / "demos.npz", observations=file["observations"][:], actions=file["actions"][:])
    ours = timed(command("bc", demos, "--updates", updates, "-o", OUT / "clone"))
    theirs = timed([IMITATION, PEERS / "imitation_bc.py", OUT / "demos.npz", updates])
    compare(f"`bc`, {updates:,} updates of 256", ours.seconds, "`imitation`", theirs.seconds)
    flags = ["--init", OUT / "clone", "--steps", steps, *PUBLISHED.split(), "-o", OUT / "ppo"]
    ours, theirs = (
        timed(command("dapg", demos, *flags, "--demo-half-life", steps)),
        timed(command("ppo", *flags)),
    )
    compare(f"`dapg`, published form, {steps:,} steps", ours.seconds, "our `ppo`", theirs.seconds)


def _replay(episodes: list[tuple[int, list[int]]]) -> None:
    env = gym.make(LANDER)
    for seed, actions in episodes:
        env.reset(seed=seed)
        for action in actions:
            env.step(action)


def playing(shrink: int) -> None:
    teacher, steps, episodes = outside(ZOO_TEACHER), 400_000 // shrink, 1000 // shrink
    peer, flags = [SB3, PEERS / "sb3_play.py", LANDER, teacher], ["--env", LANDER]
    job = f"`collect`, {steps:,} steps"
    ours = timed(command("collect", *flags, "--expert", teacher, "--steps", steps, "-o", OUT / "long.h5"))
    compare(job, ours.seconds, "SB3 script", timed([*peer, "--steps", steps, "-o", OUT / "long"]).seconds)
    with h5py.File(OUT / "long.h5") as file:  # The bare environment takes the very same steps, on every core.
        actions = np.split(file["actions"][:], np.cumsum(file["episodes/length"][:-1]))
        played = list(
            zip(file["episodes/seed"][:].tolist(), (each.tolist() for each in actions), strict=True)
        )
    with multiprocessing.get_context("fork").Pool(cores()) as pool:
        began = time.perf_counter()
        pool.map(_replay, [played[core :: cores()] for core in range(cores())])
        bare = time.perf_counter() - began
    compare(job, ours.seconds, "bare environment", bare)
    job, ours = (
        f"`eval`, {episodes:,} episodes",
        timed(command("eval", teacher, *flags, "--episodes", episodes)),
    )
    compare(job, ours.seconds, "SB3 script", timed([*peer, "--episodes", episodes]).seconds)
    compare(job, ours.seconds, "bare environment", bare * sum(json.loads(ours.stdout)["lengths"]) / steps)
    small = command("eval", teacher, *flags, "--episodes", 10)
    times = [median(timed([*small, *more]).seconds for _ in range(5)) for more in ([], ["--workers", 1])]
    compare("`eval`, 10 episodes", times[0], "without workers", times[1])


def together(shrink: int) -> None:
    jobs = [our_ppo(LANDER, 60_000 // shrink, output=name) for name in ("one", "two")]
    began = time.perf_counter()
    side_by_side(timed, jobs)
    at_once = time.perf_counter() - began
    compare("Two `ppo` runs at once", at_once, "one after the other", sum(timed(job).seconds for job in jobs))


def memory(shrink: int) -> None:
    steps = 40_000 // shrink
    short, long = (timed(our_ppo(LANDER, each, MATCHED), memory=True) for each in (steps, 10 * steps))
    theirs = timed([*SB3_PPO, LANDER, "--steps", steps], memory=True)
    compare(f"`ppo`, peak memory, {steps:,} steps", short.megabytes, "SB3", theirs.megabytes, "MB")
    compare(f"`ppo`, peak memory, {10 * steps:,} steps", long.megabytes, "SB3", theirs.megabytes, "MB")


def main() -> None:
    parts = {
        each.__name__: each for each in (ppo, other_tasks, dapg_and_bc, playing, together, memory, to_250)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--quick", action="store_true", help="a tenth of the work, so start-up dominates")
    options = parser.parse_args()
    header("Job", "outlearn", "Compared with", "Theirs", "Theirs ÷ ours")
    for name in options.parts or parts:
        parts[name](10 if options.quick else 1)


if __name__ == "__main__":
    main()
