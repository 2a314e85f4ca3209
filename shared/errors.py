"""Failures that are reported in one line."""

import importlib
import site
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType


class OutlearnError(Exception):
    """A failure whose message names the file, the cause and the fix.

    `trace` is the part of the traceback that lies in the user's own code, if any does.
    """

    def __init__(self, message: str, trace: str = "") -> None:
        super().__init__(message)
        self.trace = trace


class UsageError(OutlearnError):
    """Flags that make no sense together."""


def explain(error: BaseException, culprit: str) -> OutlearnError:
    """Describe any exception as a failure of `culprit`, in a form that can cross processes."""
    if isinstance(error, OutlearnError):
        return error
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_users(frame.filename)]
    summary = f"{type(error).__name__}: {error}".removesuffix(": ")
    trace = "Traceback (most recent call last):\n" + "".join(traceback.format_list(frames)) if frames else ""
    return OutlearnError(f"{culprit} raised {summary}", trace)


@contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """Report an exception, or a call of `sys.exit`, in someone else's code as a failure of `culprit`."""
    try:
        yield
    except OutlearnError:
        raise
    except (Exception, SystemExit) as error:
        raise explain(error, culprit) from error


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise OutlearnError(f"{error}; {install_hint(extra)}") from error


def install_hint(extra: str) -> str:
    return f'install it with `pip install ".[{extra}]"` in a clone of outlearn'


def _is_users(filename: str) -> bool:
    shared = Path(__file__).parent
    installed = [
        str(shared),
        str(shared.parent / "tools"),
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
    ]
    return filename.endswith(".py") and not any(Path(filename).is_relative_to(root) for root in installed)
