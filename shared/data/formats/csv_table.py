"""CSV as scripts and spreadsheets save it: finding the separator, the header and the rows."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from outlearn.data.demos import Demos
from outlearn.data.formats.csv_cells import TextColumn, is_numeric, uses_decimal_commas
from outlearn.data.formats.flags import ReadFlags
from outlearn.data.formats.names import ACTIONS, REWARDS
from outlearn.data.formats.steps import read_steps, undeclared
from outlearn.data.formats.table import plain
from outlearn.errors import OutlearnError

_SEPARATORS = "\t;|, "  # In this order, because commas and spaces also occur inside cells.
_SAMPLE_ROWS = 60
_NO_TABLE = (
    "this is no table of steps; give HDF5, a Minari dataset, .npz, or CSV in UTF-8 with a header and rows"
)

Row = tuple[int, list[str]]  # The line on which it ends, and its cells.


def read_csv(path: Path, flags: ReadFlags) -> Demos:
    with path.open("rb") as file:
        if b"\0" in file.read(4096):
            raise OutlearnError(_NO_TABLE)
    text = path.read_text("utf-8-sig", errors="replace")
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    layouts = [(separator, *found) for separator in _SEPARATORS if (found := _header(text, separator))]
    if not layouts:
        raise OutlearnError(_NO_TABLE)
    separator, first_line, header = next((each for each in layouts if _names_actions(each[2])), layouts[0])
    lines: list[int] = []
    rows: list[list[str]] = []
    width = max(index for index, name in enumerate(header) if name) + 1
    for line, cells in _rows(text, separator):
        if line >= first_line and cells != header and not _is_remark(cells, width, first=not rows):
            if len(cells) < width or any(cells[len(header) :]):
                raise OutlearnError(
                    f"line {line} has {len(cells)} cells, but the header has {width}; correct or remove it"
                )
            lines.append(line)
            rows.append(cells[:width])
    if not rows:
        raise OutlearnError("it has a header but no steps; record some")
    decimal_commas = uses_decimal_commas(rows)
    table: dict[str, TextColumn] = {}
    for name, column in zip(header, zip(*rows, strict=True), strict=False):
        for key, part in _parts(name, column) if name and (any(column) or plain(name) not in REWARDS) else ():
            if key in table:
                raise OutlearnError(f"two columns are called {key}; rename one")
            table[key] = TextColumn(key, part, lines, decimal_commas)
    return undeclared(read_steps(table, flags), "CSV")


def _rows(text: str, separator: str) -> Iterator[Row]:
    """Every row that is not empty. An array that was written without quotes is put together again."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t")
    for pieces in reader:
        cells: list[str] = []
        depth = 0
        for piece in pieces:
            if depth > 0:
                cells[-1] += separator + piece
            else:
                cells.append(piece)
            if depth > 0 or piece.lstrip().startswith(("[", "(", "array(", "tensor(")):
                depth = max(0, depth + sum(map(piece.count, "[(")) - sum(map(piece.count, "])")))
        if any(cells := [cell.strip() for cell in cells]):
            yield reader.line_num, cells


def _header(text: str, separator: str) -> Row | None:
    """The first line of steps and the names of the columns, which are their numbers if there is no header."""
    sample = list(islice(_rows(text, separator), _SAMPLE_ROWS))
    filled = [sum(map(bool, cells)) for _, cells in sample]
    usual = Counter(reversed(filled)).most_common(1)[0][0] if sample else 0
    # A title fills fewer cells than a step does, and the header leaves at most an index unnamed.
    full = [row for row, count in zip(sample, filled, strict=True) if count >= max(2, usual - 1)]
    if usual < 2 or (len(full) < 2 and not _names_actions(full[0][1])):
        return None
    named = (row for row in sample if sum(map(bool, row[1])) > 1 and _names_actions(row[1]))
    line, cells = next((row for row in named if row in full), full[0])
    numbers = [str(index) for index in range(len(cells))]
    below = next((row[1] for row in sample if row[0] > line), cells)
    kinds = [[is_numeric(cell) for cell in row] for row in (cells, below)]
    if kinds[0] == kinds[1] and any(kinds[0]) and cells != numbers:
        return line, numbers
    cells = cells[1:] if cells[0] == "#" and len(cells) > len(below) else cells  # As `numpy.savetxt` has it.
    return line + 1, [cells[0].lstrip("# "), *cells[1:]]


def _is_remark(cells: Sequence[str], width: int, first: bool) -> bool:
    """A comment, a line of words alone, or the units under the header."""
    if cells[0].startswith("#") and len(cells) < width:
        return True
    return (first or not any(cells[1:])) and not any(is_numeric(cell) for cell in cells)


def _names_actions(cells: Sequence[str]) -> bool:
    return any(plain(cell).rstrip("_0123456789") in ACTIONS for cell in cells)


def _parts(name: str, cells: Sequence[str]) -> list[tuple[str, Sequence[str]]]:
    """A column of JSON objects is one column for each key."""
    if cells[0].startswith('{"'):
        try:
            objects = [json.loads(cell) for cell in cells]
            inner = {key: [json.dumps(each[key]) for each in objects] for key in objects[0]}
            return [part for key, column in inner.items() for part in _parts(f"{name}/{key}", column)]
        except (ValueError, KeyError, TypeError, RecursionError):
            pass  # It is refused, with its line, if it is used.
    return [(name, cells)]
