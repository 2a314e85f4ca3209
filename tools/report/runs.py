"""From checkpoints and evaluations to runs: a checkpoint and its evaluation are one run, never two."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from outlearn.cost import Bill, Cost
from outlearn.envs.environment import EnvSpec
from outlearn.errors import OutlearnError
from outlearn.files.checkpoint import read_checkpoint
from outlearn.files.kinds import Kind, kind_of
from outlearn.files.versions import describing_damage, naming

_RECENT = 10  # Points of training return that stand for the end of a run, as in the trainers' own results.


class Basis(Enum):
    """What a run's return is, from the best evidence to the worst."""

    EVALUATION = "evaluation"
    CURVE = "curve evaluation"
    TRAINING = "training returns"
    NONE = "no returns"


class Point(NamedTuple):
    position: float  # Along the run's own budget, which is what seeds have in common.
    steps: float  # Demonstrations and inherited cost included.
    labels: float
    value: float


@dataclass(frozen=True)
class Run:
    path: Path
    identity: str  # Of the policy.
    method: str
    settings: Mapping[str, Any]
    seed: int | None  # None for a policy that was not trained here, such as a script.
    env: EnvSpec | None
    bill: Bill
    stochastic: bool = False
    returns: tuple[float, ...] = ()  # Of its evaluation, with the seeds of those episodes.
    episode_seeds: tuple[int, ...] = ()
    evaluations: tuple[Point, ...] = ()  # From its curve.
    training: tuple[Point, ...] = ()

    @property
    def key(self) -> str:
        return json.dumps([self.identity, self.env and self.env.to_json(), self.stochastic], sort_keys=True)

    @property
    def steps(self) -> int:
        return self.bill.total.demo_steps + self.bill.total.env_steps

    @property
    def labels(self) -> int:
        return self.bill.total.expert_labels

    @property
    def basis(self) -> Basis:
        evidence = (self.returns, self.evaluations, self.training, True)
        return next(basis for basis, found in zip(Basis, evidence, strict=True) if found)

    @property
    def score(self) -> float | None:
        if self.returns:
            return fmean(self.returns)
        points = self.evaluations[-1:] or self.training[-_RECENT:]
        return fmean(point.value for point in points) if points else None

    @property
    def evaluated(self) -> tuple[Point, ...]:
        """Its clean evaluations, of which the last is the full one, if there is one."""
        if not self.returns:
            return self.evaluations
        end = self.evaluations[-1].position if self.evaluations else 0
        return (*self.evaluations[:-1], Point(end, self.steps, self.labels, fmean(self.returns)))


def read_runs(given: Path) -> list[Run]:
    """The run in a file, or those in a folder, without its hidden, unfinished and unrelated files."""
    if not given.is_dir():
        if run := _read_file(given):
            return [run]
        kind = kind_of(given).value
        raise OutlearnError(f"{given}: this is {kind}; give a checkpoint, or what `outlearn-eval -o` wrote")
    runs = []
    for path in sorted(given.rglob("*")):
        hidden = any(name.startswith(".") for name in path.relative_to(given).parts)
        if path.is_file() and not hidden and path.suffix != ".partial" and (run := _read_file(path)):
            runs.append(run)
    if not runs:
        raise OutlearnError(f"{given}: this folder holds no checkpoint and no evaluation; give one that does")
    return runs


def merge(files: Sequence[Run]) -> tuple[list[Run], list[str]]:
    """One run for each policy in each environment, whatever the order of the files; and remarks."""
    runs: dict[str, Run] = {}
    remarks: set[str] = set()
    for run in sorted(files, key=lambda run: (-len(run.returns), run.episode_seeds, run.returns)):
        if run.returns and runs.setdefault(run.key, run).returns != run.returns:
            remarks.add("A policy was evaluated more than once. It counts once, by its longest evaluation.")
    for run in sorted(files, key=lambda run: (-len(run.evaluations), run.evaluations)):
        if run.returns:
            continue
        known = runs.get(run.key)
        if known is None and replace(run, stochastic=True).key not in runs:
            runs[run.key] = run
        elif known and not (known.evaluations or known.training):
            runs[run.key] = replace(known, evaluations=run.evaluations, training=run.training)
    return sorted(runs.values(), key=lambda run: (run.seed or 0, run.key)), sorted(remarks)


def _read_file(path: Path) -> Run | None:
    with naming(path), describing_damage("evaluation"):
        if (kind := kind_of(path)) == Kind.OTHER and (result := _evaluation_in(path)):
            return _from_evaluation(path, result)
    return _from_checkpoint(path) if kind == Kind.CHECKPOINT else None


def _evaluation_in(path: Path) -> Mapping[str, Any] | None:
    with path.open("rb") as file:
        head = file.read(256)
        if not head.lstrip().startswith(b"{"):
            return None
        try:
            result = json.loads(head + file.read())
        except ValueError:
            if b'"policy"' in head:
                raise
            return None
    return result if {"policy", "return_mean"} <= result.keys() else None


def _from_checkpoint(path: Path) -> Run:
    checkpoint = read_checkpoint(path)
    if checkpoint.progress:
        raise OutlearnError(f"{path}: this run is unfinished; finish it with --resume, or leave it out")

    def points(name: str) -> tuple[Point, ...]:
        return tuple(
            Point(at["position"], at["demo_steps"] + at["env_steps"], at["expert_labels"], _finite(at[name]))
            for at in checkpoint.curve
            if at.get(name) is not None
        )

    with naming(path), describing_damage("checkpoint"):
        run = _described(path, checkpoint.describe())
        return replace(run, evaluations=points("eval_return"), training=points("train_return"))


def _from_evaluation(path: Path, result: Mapping[str, Any]) -> Run:
    if not result["returns"]:
        raise ValueError("it has no returns")
    return replace(
        _described(path, result),
        stochastic=bool(result["stochastic"]),
        returns=tuple(map(_finite, result["returns"])),
        episode_seeds=tuple(map(int, result["seeds"])),
    )


def _described(path: Path, about: Mapping[str, Any]) -> Run:
    method, settings, seed = str(about["method"]), dict(about["settings"]), about["training_seed"]
    if not settings and method != about["policy"]:  # A script, or an agent of which only the name is known.
        method, settings = (
            (str(about["policy"]), {}) if method == "script" else (method, {"file": about["policy"]})
        )
    if "training_env" in about:
        settings["trained_on"] = env_name(EnvSpec.from_json(about["training_env"]))
    identity = str(about.get("digest") or json.dumps([method, settings, seed, about["cost"]], sort_keys=True))
    bill = Bill.from_json(about) if "sources" in about else Bill({identity: Cost(**about["cost"])})
    seed = None if seed is None else int(seed)
    return Run(path, identity, method, settings, seed, EnvSpec.from_json(about["env"]), bill)


def env_name(env: EnvSpec | None) -> str:
    if env is None:
        return "unknown environment"
    limit = {"max_episode_steps": env.max_episode_steps} if env.max_episode_steps else {}
    details = ", ".join(f"{key}={value!r}" for key, value in sorted({**env.args, **limit}.items()))
    return f"{env.id} ({details})" if details else env.id


def _finite(value: float) -> float:
    if not (math.isfinite(value := float(value)) and abs(value) < 1e100):
        raise ValueError(f"a return is {value}")
    return value
