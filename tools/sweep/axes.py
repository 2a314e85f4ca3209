"""What a sweep varies, as the flags spell it: seeds, grids and search ranges."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from outlearn.errors import UsageError

Point = dict[str, str]  # A value for each name, as it is typed on a command line.

MAX_RUNS = 100_000
_SCALES = ("log", "lin", "int", "logint")


@dataclass(frozen=True)
class Range:
    scale: str
    low: float
    high: float


def parse_seeds(text: str, flag: str = "--seeds") -> list[int]:
    """`0-9`, `3` or `0-2,7`. A seed given twice counts once."""
    seeds: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,18})(?:-([0-9]{1,18}))?\s*", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not 0 < len(span) <= MAX_RUNS:
            raise UsageError(f"{flag} {text}: write seeds as 0-9 or 0,3,7, and at most {MAX_RUNS:,} of them")
        seeds += span
    return list(dict.fromkeys(seeds))


def parse_grid(texts: Sequence[str]) -> list[Point]:
    """Every combination of the values. With no axes, that is one empty point."""
    axes = {name: _values("--grid", name, text) for name, text in _named("--grid", texts).items()}
    if math.prod(map(len, axes.values())) > MAX_RUNS:
        raise UsageError(f"--grid has over {MAX_RUNS:,} combinations; use --search")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def parse_space(texts: Sequence[str]) -> dict[str, Range | list[str]]:
    space: dict[str, Range | list[str]] = {}
    for name, text in _named("--search", texts).items():
        listed = text.partition(":")[0] not in _SCALES and ("," in text or ";" in text)
        space[name] = _values("--search", name, text) if listed else _range(name, text)
    return space


def _named(flag: str, texts: Sequence[str]) -> dict[str, str]:
    named: dict[str, str] = {}
    for text in texts:
        name, equals, rest = text.partition("=")
        name = name.removeprefix("--").replace("_", "-")
        if not equals or not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]*", name):
            raise UsageError(f"{flag} {text}: write it as NAME=VALUES, such as steps=20k,100k")
        if name in named or name in ("seed", "run", "output"):
            raise UsageError(f"{flag} {text}: the sweep sets {name} already; drop this one")
        named[name] = rest
    return named


def _values(flag: str, name: str, text: str) -> list[str]:
    """Commas separate values, unless semicolons do, as in `64,64;128,128`."""
    values = [value.strip() for value in text.removesuffix(";").split(";" if ";" in text else ",")]
    if not all(values):
        raise UsageError(f"{flag} {name}={text}: a value is empty; write them as {name}=A,B")
    return list(dict.fromkeys(values))


def _range(name: str, text: str) -> Range:
    scale, *ends = text.split(":")
    try:
        low, high = (float(end.lower().replace("k", "e3").replace("m", "e6")) for end in ends)
    except ValueError:
        low = high = math.nan
    if scale not in _SCALES or not (math.isfinite(high - low) and low < high):
        problem = f"write SCALE:LOW:HIGH with LOW below HIGH and a scale of {', '.join(_SCALES)}, or list A,B"
    elif scale.startswith("log") and low <= 0:
        problem = "a logarithmic range must start above 0"
    elif scale.endswith("int") and not (low.is_integer() and high.is_integer()):
        problem = "give whole numbers, or use lin or log"
    else:
        return Range(scale, low, high)
    raise UsageError(f"--search {name}={text}: {problem}")
