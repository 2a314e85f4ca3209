"""The two kinds of sweep, each from its runs to its result."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from outlearn.cli.command import Result
from outlearn.cost import Bill, Cost
from outlearn.tools.sweep.axes import Point, Range
from outlearn.tools.sweep.cluster import Cluster
from outlearn.tools.sweep.search import best, search
from outlearn.tools.sweep.template import Template, folder_name

# Trials are scored on other episodes than `outlearn-eval` plays by default, which the confirmation uses.
_TRIAL_EVALUATION_SEED = 1


@dataclass(frozen=True)
class Sweep:
    template: Template
    cluster: Cluster
    folder: Path
    seeds: Sequence[int]

    def over_grid(self, points: Sequence[Point]) -> Result:
        return {"points": self._repeat(self.folder, points, self.seeds), **self._totals()}

    def searching(
        self, space: Mapping[str, Range | list[str]], count: int, batch: int, seed: int, fresh: Sequence[int]
    ) -> Result:
        def score(points: Sequence[Point], seed: int) -> list[float | None]:
            folder = self.folder / "trials"
            jobs = [self.template.job(folder, point, seed, _TRIAL_EVALUATION_SEED) for point in points]
            return [outcome.result.get("return_mean") for outcome in self.cluster.run(jobs)]

        trials = search(space, self.seeds, count, batch, seed, score)
        choosing = sum(sum(each.result.get("lengths", ())) for each in self.cluster.outcomes.values())
        result: dict[str, Any] = {"best": None, "confirmed": None}
        if winner := best(trials):
            result["best"] = self._scores(self.folder / "trials", winner.point, self.seeds, winner.returns)
            [result["confirmed"]] = self._repeat(self.folder / "confirmed", [winner.point], fresh)
        result["trials"] = [{"values": t.point, "state": t.state, "returns": t.returns} for t in trials]
        return result | self._totals(Cost(env_steps=choosing))

    def _repeat(self, folder: Path, points: Sequence[Point], seeds: Sequence[int]) -> list[dict[str, Any]]:
        jobs = [self.template.job(folder, point, seed) for point in points for seed in seeds]
        returns = (outcome.result.get("return_mean") for outcome in self.cluster.run(jobs))
        return [self._scores(folder, point, seeds, [next(returns) for _ in seeds]) for point in points]

    def _scores(
        self, folder: Path, point: Point, seeds: Sequence[int], returns: Sequence[float | None]
    ) -> dict[str, Any]:
        known = [value for value in returns if value is not None]
        return {
            "values": point,
            "flags": shlex.join(self.template.flags(point)),
            "folder": folder / folder_name(point),
            "seeds": seeds,
            "returns": returns,
            "return_mean": fmean(known) if known else None,
        }

    def _totals(self, extra: Cost | None = None) -> dict[str, Any]:
        outcomes, bill, failed = self.cluster.outcomes, Bill(), []
        for stem, outcome in sorted(outcomes.items()):
            if outcome.error:
                log = self.folder / stem.relative_to(self.folder.absolute()).with_suffix(".log")
                failed.append({"log": log, "error": outcome.error})
            elif "sources" in outcome.result:
                bill |= Bill.from_json(outcome.result)
            else:
                bill |= Bill({str(stem): Cost(**outcome.result.get("cost", {}))})
        return {
            "runs": len(outcomes),
            "skipped": sum(outcome.skipped for outcome in outcomes.values()),
            "failed": failed,
            "cost": (bill.total + (extra or Cost())).to_json(),
        }
