"""Teachers: real Stable-Baselines3 agents, a long recording replayed, and the teacher that we train."""

import math
import os
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import h5py
import numpy as np
from harness import ZOO_TEACHER, chosen_parts, folder, header, outside, row, tool

# Under agents/: the environment, and the mean, spread and number of returns measured without outlearn.
AGENTS = {
    "ppo/LunarLander-v2": ("LunarLander-v3", 245, 29, 300),
    "ppo/LunarLanderContinuous-v2": ("LunarLanderContinuous-v3", 270, 38, 50),
    "ppo/CartPole-v1": ("CartPole-v1", 500, 0, 50),
    "dqn/CartPole-v1": ("CartPole-v1", 500, 0, 50),
    "ppo/Pendulum-v1": ("Pendulum-v1", -164, 107, 50),
    "sac/Pendulum-v1": ("Pendulum-v1", -143, 81, 50),
    "ppo/MountainCar-v0": ("MountainCar-v0", -110, 19, 50),
    "ppo/BipedalWalker-v3": ("BipedalWalker-v3", 195, 139, 20),
    "ppo/Hopper-v3": ("Hopper-v5", 2438, 4, 20),
}
LANDER = "LunarLander-v3"


def real_agents(quick: bool) -> None:
    header("Agent", "Environment", "Episodes", "Reference", "outlearn-eval", "Standard errors apart")
    for name, (env, mean, spread, count) in AGENTS.items():
        agent, episodes = outside(f"agents/{name}_1/{name.partition('/')[2]}.zip"), 3 if quick else count
        result = tool("eval", agent, "--env", env, "--episodes", episodes)
        gap, ours = abs(result["return_mean"] - mean), result["return_std"]
        error = math.sqrt(spread**2 / count + ours**2 / episodes)
        apart = gap / error if error else math.inf if gap else 0.0
        row(name, env, episodes, f"{mean} ± {spread}", _spread_of(result), f"{apart:.1f}")


def recording(quick: bool) -> None:
    path, steps = folder("agents") / "long.h5", 4000 if quick else 400_000
    flags = ["--env", LANDER, "--expert", outside(ZOO_TEACHER), "--steps", steps, "-o", path]
    result, cpu, wall = _timed_tool("collect", *flags)
    with h5py.File(path) as file:
        names = ("observations", "actions", "rewards", "terminals")
        columns = [file[name][:] for name in names]
        seeds, lengths, finals = (file[f"episodes/{n}"][:] for n in ("seed", "length", "final_observation"))
    episodes = zip(seeds, finals, *(np.split(c, np.cumsum(lengths)[:-1]) for c in columns), strict=True)
    exact = sum(_replays(*episode) for episode in episodes)
    header("Steps", "Episodes", "Replay exactly", "CPU s", "Wall s", "File MB")
    size = f"{path.stat().st_size / 1e6:.0f}"
    row(f"{result['steps']:,}", result["episodes"], exact, f"{cpu:.0f}", f"{wall:.0f}", size)
    path.unlink()


def teachers(quick: bool) -> None:
    header("Seed", "Steps", "Return over 100 episodes", "CPU s", "Wall s")
    for seed in (0,) if quick else (0, 1):
        path = folder("agents") / f"teacher-{seed}.zip"
        flags = ["--env", LANDER, "--seed", seed, *(["--steps", "4k"] if quick else [])]
        result, cpu, wall = _timed_tool("expert", *flags, "-o", path)
        steps = f"{result['cost']['env_steps']:,}"
        row(seed, steps, _spread_of(tool("eval", path)), f"{cpu:.0f}", f"{wall:.0f}")


def _replays(seed: int, final: np.ndarray, *columns: np.ndarray) -> bool:
    """In plain Gymnasium, to the last bit."""
    with gym.make(LANDER) as env:
        seen, _ = env.reset(seed=int(seed))
        for observation, action, *outcome in zip(*columns, strict=True):
            same = np.array_equal(seen, observation)
            seen, reward, terminated, _, _ = env.step(action)
            if not same or [reward, terminated] != outcome:
                return False
    return np.array_equal(seen, final)


def _timed_tool(name: str, *arguments: object) -> tuple[dict[str, Any], float, float]:
    """The result, the CPU seconds with those of any workers, and the wall seconds."""
    used, began = sum(os.times()[2:4]), time.perf_counter()
    return tool(name, *arguments), sum(os.times()[2:4]) - used, time.perf_counter() - began


def _spread_of(result: dict[str, Any]) -> str:
    return f"{result['return_mean']:.0f} ± {result['return_std']:.0f}"


PARTS: dict[str, Callable[[bool], None]] = {"teachers": teachers, "real": real_agents, "recording": recording}

if __name__ == "__main__":
    parts, quick = chosen_parts(__doc__, PARTS)
    for part in parts:
        part(quick)
        print()
