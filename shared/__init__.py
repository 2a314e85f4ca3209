"""Turn a few demonstrations into a policy that beats its teacher."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from outlearn.errors import OutlearnError

__all__ = ["OutlearnError", "load_policy"]


def load_policy(path: str | PathLike[str]) -> Callable[[Any], Any]:
    """Open a checkpoint as a function from one raw observation to the action that `outlearn-eval` takes."""
    from outlearn.files.checkpoint import read_checkpoint  # Late, so that tools can set up NumPy first.

    return read_checkpoint(Path(path)).policy
