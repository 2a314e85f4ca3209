"""Numbers and names as a reader sees them."""

import math


def printable(text: str) -> str:
    """Files may hold line breaks, terminal escape codes and characters that XML forbids."""
    return "".join(each if each.isprintable() else "?" for each in text)


def count(value: float) -> str:
    """Three digits at most: 950, 12.5k, 1M."""
    value = float(f"{value:.3g}")
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"


def decimals(largest: float) -> int:
    """Enough for four digits of the largest return, so that a column's points line up."""
    return min(max(3 - math.floor(math.log10(largest)), 0), 8) if largest > 0 else 1


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
