"""Questions about DAgger: compounding errors, what the imitation loss says, and what sets two defaults."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import h5py
import numpy as np
from dagger_tasks import HEURISTIC, HOPPER, ZOO, Options, Task, main, panels
from harness import folder, header, listed, row, side_by_side, tool
from scipy.stats import spearmanr

from outlearn.files.checkpoint import read_checkpoint

ENVS = Path(__file__).with_name("dagger_envs.py")
RIDGE = Task("Ridge", f"{ENVS}:Ridge", f"{ENVS}:walker")
JOINTS = ("thigh", "leg", "foot")
# Task, labels and evaluation episodes. With the labels of dagger.py, every setting would reach the teacher.
SCARCE = [(ZOO, 100, 40), (HEURISTIC, 400, 100), (HOPPER, 300, 8)]
FIRST_TUNING_SEED = 200


def horizon(options: Options) -> None:
    """Steps spent off the ridge within a horizon T, with 1,000 labels for each method."""
    seeds, episodes = (1, 20) if options.quick else (5, 150)
    horizons = 2 ** np.arange(2, 10)
    limit = ["--max-episode-steps", horizons[-1]]

    def costs(method: str, seed: int) -> np.ndarray:
        if method == "dagger":
            policy = RIDGE.train(1000, seed, *limit)
        else:
            policy = folder("dagger") / f"ridge-clone-{seed}.safetensors"
            demos = _record(f"ridge-{seed}", RIDGE.env, RIDGE.expert, seed, "--steps", 1000, *limit)
            tool("bc", demos, "--seed", seed, "-o", policy)
        played = _record(f"ridge-{method}-{seed}", RIDGE.env, policy, seed + 1000, "--episodes", episodes)
        with h5py.File(played) as file:
            return -file["rewards"][:].reshape(episodes, -1).cumsum(axis=1).mean(axis=0)[horizons - 1]

    figure, axes = panels(1)
    header("Method", *(f"T = {each}" for each in horizons), "Exponent, 4 to 64", "Exponent, 128 to 512")
    for method in ("bc", "dagger"):
        by_seed = np.array(side_by_side(partial(costs, method), range(seeds)))
        mean = by_seed.mean(axis=0).clip(min=0.5 / (seeds * episodes))  # A logarithm cannot show none.
        slopes = [np.polyfit(np.log(horizons[s]), np.log(mean[s]), 1)[0] for s in (np.s_[:5], np.s_[5:])]
        row(method, *(f"{cost:.3g}" for cost in by_seed.mean(axis=0)), *(f"{slope:.2f}" for slope in slopes))
        [line] = axes.loglog(horizons, mean, "o-", label=method)
        axes.fill_between(horizons, by_seed.min(0), by_seed.max(0), color=line.get_color(), alpha=0.15, lw=0)
        power, style = (2, "--") if method == "bc" else (1, ":")
        ideal = mean[2] * (horizons / horizons[2]) ** power
        axes.loglog(horizons, ideal, style, color="grey", label="∝ T²" if power == 2 else "∝ T")
    axes.set(xlabel="Horizon T", ylabel="Steps off the ridge", title="Mean and range of the seeds")
    axes.legend(frameon=False)
    options.save(figure, "horizon")


def loss(options: Options) -> None:
    """Hopper: what the imitation loss on the learner's own states says about the return that it loses."""
    seeds, rounds, episodes, sizes = (1, 4, 1, [0.4]) if options.quick else (3, 20, 4, [0.1, 0.2, 0.4])
    teacher = HOPPER.score(HOPPER.expert, episodes)
    flags = ["--choose", "random", "--rounds", rounds, "--eval-every", 1, "--eval-episodes", episodes]
    paths = side_by_side(lambda seed: HOPPER.train(30 * rounds, seed, *flags), range(seeds))
    # A round's labels judge the policy that the round before it left.
    pairs = [pair for path in paths for pair in pairwise(read_checkpoint(path).curve)]
    lost = np.array([100 * (1 - before["eval_return"] / teacher) for before, _ in pairs])
    figure, axes = panels(2)
    header("Measure", "Policies", "Rank correlation with the return lost", "In the better half by it")
    for name, each in zip(("imitation_loss", "action_error"), axes, strict=True):
        values = np.array([after[name] for _, after in pairs])
        better = values <= np.median(values)
        correlations = (spearmanr(values[rows], lost[rows]).statistic for rows in (np.s_[:], better))
        row(name, len(values), *(f"{value:.2f}" for value in correlations))
        each.scatter(values, lost, s=12, color="grey", label="DAgger's rounds")
        each.set(xlabel=name, ylabel="Return lost, % of the teacher's")
    axes[0].set_xscale("symlog")

    def with_bias(joint: int, bias: float) -> tuple[float, float]:
        job = ["--env-arg", f"joint={joint}", "--env-arg", f"bias={bias}", "--episodes", episodes]
        with h5py.File(_record(f"{joint}{bias:+}", f"{ENVS}:biased_hopper", HOPPER.expert, 0, *job)) as file:
            asked, total = file["actions"][:, joint], file["rewards"][:].sum()
        error = np.abs((asked + bias).clip(-1, 1) - asked).mean() / len(JOINTS)
        return error, 100 * (1 - total / episodes / teacher)

    print()
    header("The teacher, biased", *(f"By {size}: action error, return lost" for size in sizes))
    for joint, name in enumerate(JOINTS):
        for sign, mark, style in ((1, "+", "^-"), (-1, "−", "v--")):
            points = side_by_side(partial(with_bias, joint), [sign * size for size in sizes])
            row(f"{name} {mark}", *(f"{error:.3f}, {share:.0f}%" for error, share in points))
            axes[1].plot(
                *zip(*points, strict=True), style, color=f"C{joint}", label=f"teacher, {name} {mark}"
            )
    figure.legend(*axes[1].get_legend_handles_labels(), loc="outside right center", frameon=False)
    options.save(figure, "loss")


def recency(options: Options) -> None:
    """Down-weighting old rounds: the return, as a percentage of the teacher's."""
    _compare(options, "recency", {"1": (), "0.9": ("--recency", 0.9), "0.7": ("--recency", 0.7)})


def choose(options: Options) -> None:
    """Which states to label: the return, as a percentage of the teacher's."""
    _compare(options, "choose", {"mixed": (), "random": ("--choose", "random")})


def _compare(options: Options, flag: str, variants: Mapping[str, Sequence[object]]) -> None:
    seeds = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + (1 if options.quick else 10))
    tasks = SCARCE[:1] if options.quick else SCARCE
    figure, axes = panels(len(SCARCE))
    header("Task", "Labels", *(f"`--{flag} {name}`: mean (by seed)" for name in variants))
    for (task, labels, episodes), each in zip(tasks, axes, strict=False):
        shares = [side_by_side(partial(_share, task, labels, episodes, v), seeds) for v in variants.values()]
        row(task.name, labels, *(f"**{fmean(values):.0f}** ({listed(values)})" for values in shares))
        for place, values in enumerate(shares):
            each.scatter(place + np.linspace(-0.12, 0.12, len(values)), values, s=16, color="C0")
            each.hlines(fmean(values), place - 0.3, place + 0.3, color="black")
        each.axhline(100, color="grey", linestyle=":")
        each.set_xticks(range(len(variants)), variants)
        each.set(title=f"{task.name}: {labels} labels", xlabel=f"--{flag}")
    axes[0].set_ylabel("Return, % of the teacher's")
    options.save(figure, flag)


@cache
def _share(task: Task, labels: int, episodes: int, flags: Sequence[object], seed: int) -> float:
    return 100 * task.score(task.train(labels, seed, *flags), episodes) / _teacher(task, episodes)


@cache
def _teacher(task: Task, episodes: int) -> float:
    return task.score(task.expert, episodes)


def _record(name: str, env: str, policy: object, seed: int, *flags: object) -> Path:
    path = folder("dagger") / f"played-{name}.h5"
    job = ["--env", env, "--expert", policy, "--seed", seed, "--workers", 1]
    tool("collect", *job, *flags, "--force", "-o", path)
    return path


if __name__ == "__main__":
    main(__doc__, [horizon, loss, recency, choose])
