"""From runs to what the report says about each environment."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from outlearn.errors import OutlearnError, UsageError
from outlearn.tools.report import estimates
from outlearn.tools.report.comparisons import Comparison, compare
from outlearn.tools.report.groups import Group, chosen_settings, differences, group_runs, partition
from outlearn.tools.report.runs import Basis, Run, env_name
from outlearn.tools.report.words import count, plural, printable

TEACHER = "teacher"
_ENOUGH_SEEDS = 5
_BASES = {
    Basis.CURVE: "the return is the last --eval-every evaluation, which has few episodes",
    Basis.TRAINING: "the returns are from training, with exploration, and are not evaluations; "
    "they enter no comparison",
    Basis.NONE: "no return was ever measured, so only the cost is known",
}


@dataclass(frozen=True)
class Threshold:
    value: float
    of_teacher: bool = False  # The value is a share of the teacher's level.

    def level(self, teacher: float | None) -> float | None:
        if not self.of_teacher:
            return self.value
        return None if teacher is None else teacher - (1 - self.value) * abs(teacher)


@dataclass(frozen=True)
class Section:
    """One environment."""

    env: str
    groups: Sequence[Group]
    teacher: Group | None
    threshold: float | None
    rows: Sequence[dict[str, Any]]  # One for each group.
    comparisons: Sequence[Comparison]
    notes: Sequence[str]

    @property
    def teacher_row(self) -> dict[str, Any] | None:
        return _row(self.teacher, None) if self.teacher else None

    def to_json(self) -> dict[str, Any]:
        return {
            "env": self.env,
            "teacher": self.teacher_row,
            "threshold": self.threshold,
            "groups": self.rows,
            "comparisons": [asdict(each) for each in self.comparisons],
            "notes": self.notes,
        }


def analyse(runs: Sequence[Run], teachers: Sequence[Run], threshold: Threshold) -> list[Section]:
    taught = {teacher.key for teacher in teachers}
    learners = partition([run for run in runs if run.key not in taught], lambda run: env_name(run.env))
    if not learners:
        raise UsageError("the only run is the teacher; give checkpoints or evaluations to compare with it")
    by_env = {env_name(part[0].env): part for part in learners}
    teacher_of: dict[str, Run] = {}
    for teacher in teachers:
        if (env := env_name(teacher.env)) not in by_env:
            raise OutlearnError(
                f"{teacher.path}: this teacher was evaluated on {env}, and the runs on {', '.join(by_env)}; "
                "evaluate it there"
            )
        if teacher_of.setdefault(env, teacher).key != teacher.key:
            raise UsageError(f"{teacher.path}: {env} has a --teacher already; give this one among the FILES")
    return [_section(env, by_env[env], teacher_of.get(env), threshold) for env in sorted(by_env)]


def _section(env: str, runs: Sequence[Run], taught_by: Run | None, threshold: Threshold) -> Section:
    groups = group_runs(runs)
    teacher = Group(TEACHER, (taught_by,)) if taught_by else None
    level = threshold.level(taught_by.score if taught_by else None)
    rows = [_row(group, level) for group in groups]
    notes = list(_notes(groups, taught_by))
    return Section(printable(env), groups, teacher, level, rows, compare(groups, teacher), notes)


def _row(group: Group, threshold: float | None) -> dict[str, Any]:
    runs, scores = group.runs, group.scores
    row: dict[str, Any] = {
        "name": group.name,
        "method": runs[0].method,
        "settings": chosen_settings(runs[0]),
        "basis": group.basis.value,
        "runs": len(runs),
        "seeds": [run.seed for run in runs],
        "returns": scores,
    }
    for name, statistic in (("mean", estimates.mean), ("iqm", estimates.interquartile_mean)):
        row[name] = float(statistic(scores)) if scores else None
        row[f"{name}_ci95"] = estimates.bootstrap(scores, statistic)
    row["worst"] = min(scores, default=None)
    row |= {"held": None, "steps_to_hold": None, "labels_to_hold": None}
    if threshold is not None and runs[0].evaluated:
        starts = [estimates.held_from([point.value for point in run.evaluated], threshold) for run in runs]
        points = [
            None if start is None else run.evaluated[start] for run, start in zip(runs, starts, strict=True)
        ]
        row["held"] = sum(point is not None for point in points)
        row["steps_to_hold"] = estimates.censored_median([point and point.steps for point in points])
        row["labels_to_hold"] = estimates.censored_median([point and point.labels for point in points])
    costs = [run.bill.total.to_json() for run in runs]
    return row | {"cost": {key: fmean(cost[key] for cost in costs) for key in costs[0]}}


def _notes(groups: Sequence[Group], teacher: Run | None) -> Iterator[str]:
    """What a reader must know before trusting the table."""

    def names(chosen: Sequence[Group]) -> str:
        more = f" and {len(chosen) - 6} more" if len(chosen) > 6 else ""
        return "; ".join(group.name for group in chosen[:6]) + more

    for basis, meaning in _BASES.items():
        if chosen := [group for group in groups if group.basis == basis]:
            yield f"{names(chosen)}: {meaning}. Add the results of outlearn-eval -o."
    trained = [group for group in groups if group.scores and not group.is_fixed]
    if chosen := [group for group in trained if len(group.runs) < estimates.FEWEST_SEEDS]:
        yield f"{names(chosen)}: too few seeds to test; run {estimates.FEWEST_SEEDS} or more."
    if chosen := [group for group in trained if estimates.FEWEST_SEEDS <= len(group.runs) < _ENOUGH_SEEDS]:
        yield f"{names(chosen)}: with under {_ENOUGH_SEEDS} seeds, bootstrap intervals come out too narrow."
    if chosen := [
        g for g in trained if any(r.returns and r.bill.total.env_steps and not r.evaluations for r in g.runs)
    ]:
        yield (
            f"{names(chosen)}: only the end of training was evaluated, so a threshold may have been reached "
            "sooner. Train with --eval-every, and give the checkpoints too."
        )
    for method in partition((group.runs[0] for group in groups), lambda run: run.method):
        if unnamed := differences(method)[1]:
            yield printable(f"{method[0].method}: its groups also differ in {', '.join(unnamed)}.")
    for group in groups:
        yield from _pooling(group)
    evaluated = [run for group in groups for run in group.runs if run.returns] + (
        [teacher] if teacher else []
    )
    if len({run.episode_seeds for run in evaluated}) > 1:
        yield "The evaluations did not all play the same episodes; give each the same --episodes and --seed."


def _pooling(group: Group) -> Iterator[str]:
    for unit in ("labels", "steps"):
        sizes = [getattr(run, unit) for run in group.runs]
        if count(min(sizes)) != count(max(sizes)):
            yield f"{group.name}: its seeds cost from {count(min(sizes))} to {count(max(sizes))} {unit}."
            break
    [(seed, times)] = Counter(run.seed for run in group.runs).most_common(1)
    if times > 1 and seed is not None:
        yield (
            f"{group.name}: {plural(times, 'run')} have seed {seed}, and differ in their inputs or in the "
            "version of the code. If they are different experiments, report them separately."
        )
