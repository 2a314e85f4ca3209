"""Which runs are seeds of one experiment, and what to call each experiment."""

import json
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any

from outlearn.learning.cloning import CloneSettings
from outlearn.learning.imagining import default_effort
from outlearn.tools.report.runs import Basis, Run
from outlearn.tools.report.words import count, printable

# Seeds with demonstrations of their own differ a little in cost. A wider gap than this is another budget.
_GAP = 3.0
_GAP_WHERE_A_SEED_RECURS = 1.2
_NAMED_FIRST = ("init", "steps", "labels")  # The defaults of many other settings follow from these.


@dataclass(frozen=True)
class Group:
    name: str
    runs: tuple[Run, ...]

    @property
    def basis(self) -> Basis:
        return self.runs[0].basis

    @property
    def scores(self) -> list[float]:
        return [run.score for run in self.runs if run.score is not None]

    @property
    def is_fixed(self) -> bool:
        """A script or the like has no training seeds: only its episodes vary."""
        return len(self.runs) == 1 and self.runs[0].seed is None


def chosen_settings(run: Run) -> dict[str, Any]:
    """Some defaults follow the amount of data, so seeds with their own data differ in those alone."""
    settings = dict(run.settings)
    if run.method == "bc":
        default = CloneSettings(epochs=settings.get("epochs"), batch_size=settings.get("batch_size"))
        if settings.get("updates") in (default.resolved(run.labels, each).updates for each in (False, True)):
            settings["updates"] = "auto"
    if run.method == "guide":
        effort = default_effort(settings.get("steps", 0) + run.bill.total.demo_steps)
        settings |= {name: "auto" for name, amount in effort.items() if settings.get(name) == amount}
    return settings


def group_runs(runs: Iterable[Run]) -> list[Group]:
    """Group the runs of one environment. Each name says how its group differs from others of its method."""
    groups = []
    for method in partition(runs, lambda run: run.method):
        families = partition(method, _recipe)
        telling, _ = differences([family[0] for family in families])
        for family in families:
            parts = [part for same in _by_shared_inputs(family) for part in _by_budget(same)]
            groups += [Group(_name(part, telling, parts), tuple(part)) for part in parts]
    groups.sort(key=lambda group: (group.runs[0].method, _mean_cost(group.runs), group.name))
    names, seen = Counter(group.name for group in groups), Counter[str]()
    for index, group in enumerate(groups):
        if names[group.name] > 1:
            seen[group.name] += 1
            groups[index] = Group(f"{group.name} [inputs {seen[group.name]}]", group.runs)
    return groups


def partition(runs: Iterable[Run], key: Callable[[Run], Hashable]) -> list[list[Run]]:
    parts: dict[Hashable, list[Run]] = {}
    for run in runs:
        parts.setdefault(key(run), []).append(run)
    return list(parts.values())


def _recipe(run: Run) -> str:
    return json.dumps([chosen_settings(run), run.stochastic, run.basis.name], sort_keys=True)


def _by_shared_inputs(runs: Sequence[Run]) -> list[list[Run]]:
    """Seeds that share demonstrations, or a starting checkpoint, stay apart from those that share others."""
    uses = Counter(source for run in runs for source in run.bill.sources)
    return partition(runs, lambda run: frozenset(source for source in run.bill.sources if uses[source] > 1))


def _by_budget(runs: Sequence[Run]) -> Iterator[Sequence[Run]]:
    cuts = []
    for size in (lambda run: run.steps, lambda run: run.labels):
        ordered = sorted(runs, key=size)
        for index, (lower, upper) in enumerate(pairwise(ordered), 1):
            below, above = ordered[:index], ordered[index:]
            gap = (size(upper) + 1) / (size(lower) + 1)
            recurs = len({run.seed for run in runs}) > 1 and {r.seed for r in below} & {r.seed for r in above}
            if gap > (_GAP_WHERE_A_SEED_RECURS if recurs else _GAP):
                cuts.append((gap, below))
    if not cuts:
        yield runs
        return
    below = max(cuts, key=lambda cut: cut[0])[1]
    for part in partition(runs, lambda run: any(run is each for each in below)):
        yield from _by_budget(part)


def differences(runs: Sequence[Run]) -> tuple[list[str], list[str]]:
    """The settings that are enough to tell these runs apart, and the others in which they differ."""
    settings = [chosen_settings(run) for run in runs]

    def variety(keys: Sequence[str]) -> int:
        return len({json.dumps([each.get(key) for key in keys], sort_keys=True) for each in settings})

    telling: list[str] = []
    others: list[str] = []
    # Of two that vary together, such as lr and critic_lr, the shorter is the flag.
    for key in sorted(set().union(*settings), key=lambda key: (key not in _NAMED_FIRST, len(key), key)):
        if variety([key]) > 1:
            (telling if variety([*telling, key]) > variety(telling) else others).append(key)
    return telling, sorted(others)


def _name(runs: Sequence[Run], telling: Sequence[str], siblings: Sequence[Sequence[Run]]) -> str:
    first, settings = runs[0], chosen_settings(runs[0])
    words = [first.method, *(f"{key}={setting_text(settings.get(key))}" for key in telling)]
    costs = [_mean_cost(each) for each in siblings]
    for axis, unit in ((1, "labels"), (0, "steps")):
        if len({count(cost[axis]) for cost in costs}) > 1:
            words.append(f"({count(_mean_cost(runs)[axis])} {unit})")
            break
    words += ["(stochastic)"] if first.stochastic else []
    words += [f"({first.basis.value})"] if first.basis != Basis.EVALUATION else []
    return printable(" ".join(words))


def setting_text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(setting_text, value)) or "none"
    if isinstance(value, int) and value >= 1000 and value % 1000 == 0:
        return f"{value // 1000}k"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _mean_cost(runs: Sequence[Run]) -> tuple[float, float]:
    return fmean(run.steps for run in runs), fmean(run.labels for run in runs)
