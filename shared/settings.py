"""Settings are frozen dataclasses with the help beside each field; `cli.flags` makes flags of them."""

from dataclasses import field
from typing import Any


def setting(
    default: Any,
    help: str,
    *,
    low: float | None = None,
    high: float | None = None,
    flag: str | None = None,
    metavar: str | None = None,
) -> Any:
    """A field that becomes `--its-name`, or `flag`. `low` and `high` are inclusive bounds."""
    metadata = {"help": help, "low": low, "high": high, "flag": flag, "metavar": metavar}
    return field(default=default, metadata=metadata)
