"""The report for a terminal, as Markdown and as CSV. What users named stays text in each."""

import csv
import io
import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from outlearn.tools.report.analysis import Section
from outlearn.tools.report.tables import METHOD, Table, introduction, tables
from outlearn.tools.report.words import printable

_WIDTH = 100


def terminal(sections: Sequence[Section]) -> str:
    blocks = []
    for section in sections:
        blocks.append(f"{section.env}\n{introduction(section)}")
        blocks += [
            "\n".join("  ".join(row).rstrip() for row in _padded(table, str)) for table in tables(section)
        ]
        notes = [
            textwrap.fill(note, _WIDTH, initial_indent="- ", subsequent_indent="  ") for note in section.notes
        ]
        blocks += ["\n".join(notes)] if notes else []
    return "\n\n".join(blocks)


def markdown(sections: Sequence[Section], title: str) -> bytes:
    blocks = [f"# {_escaped(title)}"]
    for section in sections:
        blocks += [f"## {_escaped(section.env)}", _escaped(introduction(section))]
        for table in tables(section):
            head, *rows = _padded(table, _escaped)
            rule = ["-" * (len(cell) - 1) + ("-" if i in table.words else ":") for i, cell in enumerate(head)]
            blocks += [
                f"### {table.title}",
                "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows)),
            ]
        if section.notes:
            blocks += ["### Notes", "\n".join(f"- {_escaped(note)}" for note in section.notes)]
    return ("\n\n".join([*blocks, METHOD]) + "\n").encode()


def spreadsheet(sections: Sequence[Section]) -> bytes:
    """A line for each group and teacher, with its numbers in full."""
    lines = []
    for section in sections:
        for row in (*section.rows, *filter(None, [section.teacher_row])):
            line = {"env": section.env, **{key: row[key] for key in ("name", "method", "basis", "runs")}}
            for name in ("mean", "iqm"):
                low, high = row[f"{name}_ci95"] or (None, None)
                line |= {name: row[name], f"{name}_low": low, f"{name}_high": high}
            line |= {"worst": row["worst"], "threshold": section.threshold}
            line |= {key: row[key] for key in ("held", "steps_to_hold", "labels_to_hold")} | row["cost"]
            lines.append({key: _inert(value) for key, value in line.items()})
    text = io.StringIO()
    writer = csv.DictWriter(text, list(lines[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(lines)
    return text.getvalue().encode()


def _padded(table: Table, escape: Callable[[str], str]) -> list[list[str]]:
    rows = [
        [escape(cell) if column in table.words else cell for column, cell in enumerate(row)]
        for row in (table.heads, *table.rows)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        [
            (cell.ljust if column in table.words else cell.rjust)(widths[column])
            for column, cell in enumerate(row)
        ]
        for row in rows
    ]


def _escaped(text: str) -> str:
    """A backslash before whatever could start markup, and entities for whatever could start HTML."""
    text = re.sub(r"[\\`*_\[\]|~$#@]|:(?=//)|(?<=www)\.|^[-+]", r"\\\g<0>", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    value = printable(value)
    return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
