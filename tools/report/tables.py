"""The report's tables as cells of plain text, which each format then escapes and lays out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from outlearn.tools.report.analysis import TEACHER, Section
from outlearn.tools.report.comparisons import BETTER, TIED, TOO_FEW, UNCLEAR
from outlearn.tools.report.words import count, decimals, plural, printable

MISSING = "-"
METHOD = (
    "Intervals are 95% bootstrap intervals over seeds, and IQM is the mean of the middle half of the seeds. "
    "Steps include the demonstrations and all inherited cost; the bill is that of an average seed. "
    "A seed holds the threshold from the first evaluation after which none falls below it. The cost to hold "
    "is the median over all seeds, so it is missing unless most of them hold. "
    "Comparisons are Welch's t-tests at 5%; Holm's correction for their number applies to p and the verdict, "
    "and not to the interval of the difference."
)
_ALL_PAIRS_UP_TO = 28
_VERDICTS = {
    BETTER: "beats it",
    UNCLEAR: "too uncertain to say",
    TIED: "tied on every seed",
    TOO_FEW: "too few seeds to say",
}


@dataclass(frozen=True)
class Table:
    title: str
    heads: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: Sequence[int] = (0,)  # The columns that are not numbers.


def returns_text(section: Section, value: float | None, interval: Sequence[float] | None = None) -> str:
    groups = [*section.groups, *filter(None, [section.teacher])]
    places = decimals(max((abs(score) for group in groups for score in group.scores), default=0))
    if value is None:
        return MISSING
    around = f" [{interval[0]:z.{places}f}, {interval[1]:z.{places}f}]" if interval else ""
    return f"{value:z.{places}f}{around}"


def introduction(section: Section) -> str:
    sentences = [f"{plural(sum(len(group.runs) for group in section.groups), 'run')}."]
    if section.teacher:
        [run] = section.teacher.runs
        level, episodes = returns_text(section, run.score), plural(len(run.returns), "episode")
        sentences.append(f"The teacher, {printable(run.method)}, scores {level} over {episodes}.")
    if section.threshold is not None:
        sentences.append(f"The threshold is {returns_text(section, section.threshold)}.")
    return " ".join(sentences)


def tables(section: Section) -> list[Table]:
    made = [_returns(section), _costs(section), _comparisons(section)]
    return [table for table in made if table.rows]


def _returns(section: Section) -> Table:
    rows = [
        [
            row["name"],
            str(row["runs"]),
            returns_text(section, row["mean"], row["mean_ci95"]),
            returns_text(section, row["iqm"], row["iqm_ci95"]),
            returns_text(section, row["worst"]),
        ]
        for row in section.rows
    ]
    if section.teacher:
        rows.append([TEACHER, MISSING, returns_text(section, section.teacher.scores[0]), MISSING, MISSING])
    return Table("Return", ["Method", "Seeds", "Mean", "IQM", "Worst seed"], rows)


def _costs(section: Section) -> Table:
    def cells(row: Mapping[str, Any]) -> list[str]:
        bill = [
            row["name"],
            *(count(row["cost"][key]) for key in ("demo_steps", "env_steps", "expert_labels")),
        ]
        if section.threshold is None:
            return bill
        held = MISSING if row["held"] is None else f"{row['held']} of {row['runs']}"
        to_hold = (row["steps_to_hold"], row["labels_to_hold"])
        return [*bill, held, *(MISSING if cost is None else count(cost) for cost in to_hold)]

    heads = ["Method", "Demo steps", "Other steps", "Labels"]
    heads += [] if section.threshold is None else ["Seeds that hold", "Steps to hold", "Labels to hold"]
    return Table("Cost", heads, [cells(row) for row in section.rows])


def _comparisons(section: Section) -> Table:
    shown, title = section.comparisons, "Comparisons"
    if len(shown) > _ALL_PAIRS_UP_TO:
        title += f" with the best, corrected for all {len(shown):,} pairs"
        shown = [each for each in shown if each.higher == shown[0].higher]
    rows = [
        [
            each.higher,
            each.lower,
            _VERDICTS[each.verdict],
            returns_text(section, each.difference, each.ci95),
            MISSING if (p := each.p_adjusted) is None else "<0.001" if p < 0.001 else f"{p:.3f}",
        ]
        for each in shown
    ]
    return Table(title, ["Method", "Against", "Verdict", "Difference", "Holm p"], rows, words=(0, 1, 2))
