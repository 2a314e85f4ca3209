"""What every reader of our own formats checks first."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from outlearn.errors import OutlearnError


def check_version(metadata: Mapping[str, Any], format: str, version: int) -> None:
    if metadata["format"] != format:
        raise OutlearnError(f"its format is {metadata['format']}, not {format}")
    if metadata["version"] != version:
        raise OutlearnError(
            f"it has format version {metadata['version']}, and this outlearn reads {version}; upgrade it"
        )


@contextmanager
def describing_damage(kind: str) -> Iterator[None]:
    """Report metadata that is missing or of the wrong shape as damage to the file."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, AssertionError, RecursionError) as error:
        raise OutlearnError(f"the {kind} is damaged ({error!r}); copy it or make it again") from error


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Put the file's name in front of any failure."""
    try:
        yield
    except OutlearnError as error:
        raise type(error)(f"{path}: {error}", error.trace) from error
    except OSError as error:
        raise OutlearnError(f"{error.filename or path}: {error.strerror or error}") from error
