"""Numbers in text: one in each cell, or an array as NumPy, torch, Python or JSON prints it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from outlearn.errors import OutlearnError

_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_WRAPPING = re.compile(r"\b(dtype|device)=[\w.:']+|\bshape=\([\d, ]*\)|\b[a-z][\w.]*\(|\{\}|[\[\](),;]")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_WITH_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_WITH_POINT = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")


def uses_decimal_commas(rows: Sequence[Sequence[str]]) -> bool:
    """True if some cell can only be read that way, as 0,5 can and 1,234 cannot, and none has a point."""
    found = False
    for cell in (cell for row in rows for cell in row):
        if _WITH_POINT.fullmatch(cell):
            return False
        found = found or bool(_WITH_COMMA.fullmatch(cell) and not _GROUPED.fullmatch(cell))
    return found


def is_numeric(cell: str) -> bool:
    try:
        return bool(_numbers(cell))
    except ValueError:
        return False


@dataclass(frozen=True)
class TextColumn:
    """Parsed when first used, so that a column of remarks is no fault."""

    name: str
    text: Sequence[str]
    lines: Sequence[int]
    decimal_commas: bool
    dtype = np.dtype(np.float64)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._values.shape

    @property
    def is_prose(self) -> bool:
        return any(self.text) and not any(map(is_numeric, self.text))

    def __len__(self) -> int:
        return len(self.text)

    def __getitem__(self, index: Any) -> np.ndarray:
        return self._values[index]

    @cached_property
    def _values(self) -> np.ndarray:
        try:
            return np.array([float(cell) for cell in self.text])
        except ValueError:
            rows = [self._parse(row) for row in range(len(self))]
        for row, numbers in enumerate(rows):
            if len(numbers) != len(rows[0]):
                self._refuse(
                    row, f"has {len(numbers)} numbers, not {len(rows[0])} as in line {self.lines[0]}"
                )
        return np.array(rows)[:, 0] if len(rows[0]) == 1 else np.array(rows)

    def _parse(self, row: int) -> list[float]:
        cell = self.text[row]
        if self.decimal_commas and _WITH_COMMA.fullmatch(cell):
            return [float(cell.replace(",", "."))]
        if "," in cell and re.fullmatch(r"[-+]?[\d.]+(,\d+)+(\.\d+)?", cell) and cell.count(".") < 2:
            self._refuse(row, "could be one number or several; write 1234.5, or [1, 234.5]")
        if "..." in cell:
            self._refuse(row, "was shortened when it was printed; save it again with .tolist()")
        try:
            numbers = _numbers(cell)
        except ValueError:
            self._refuse(row, "is not a number; correct it, or remove the line")
        return numbers or self._refuse(row, "is empty; fill it in, or remove the line")

    def _refuse(self, row: int, problem: str) -> NoReturn:
        raise OutlearnError(f"line {self.lines[row]}, column {self.name}: {self.text[row][:60]!r} {problem}")


def _numbers(cell: str) -> list[float]:
    cell = cell.lower().replace("−", "-")
    if re.fullmatch(r"\(\s*[\d.]+\s*\)", cell):  # An accountant's negative number, and no tuple.
        raise ValueError(cell)
    return [_WORDS[word] if word in _WORDS else float(word) for word in _WRAPPING.sub(" ", cell).split()]
