"""Outputs: claimed before any work is done, and given their name only when complete."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from outlearn.data.formats.native import holds_a_persons_recording
from outlearn.errors import OutlearnError, UsageError
from outlearn.files.journal import holds_paid_work


@dataclass(frozen=True)
class Output:
    path: Path

    @property
    def partial(self) -> Path:
        """Where unfinished work lives."""
        return self.path.with_name(self.path.name + ".partial")

    @contextmanager
    def finish(self) -> Iterator[BinaryIO]:
        """Write the complete output, and then drop the unfinished work."""
        with replacing(self.path) as file:
            yield file
        self.partial.unlink(missing_ok=True)


@contextmanager
def claim(
    path: Path,
    inputs: Iterable[Path | str | None] = (),
    *,
    force: bool = False,
    resume: bool = False,
    append: bool = False,
) -> Iterator[Output]:
    """Check that `path` may be written, and keep other runs away from it until the block ends."""
    if path.exists() and not path.is_file():
        raise OutlearnError(f"{path}: this is a folder or a device; give -o the name of a file")
    output = Output(path.resolve() if path.is_symlink() else path)
    for source in (Path(name) for name in inputs if name and Path(name).exists()):
        if any(mine.exists() and mine.samefile(source) for mine in (output.path, output.partial)):
            raise UsageError(f"{path}: writing this would destroy the input {source}; choose another output")
    with _locked(output.path):
        if not (force or append) and holds_a_persons_recording(output.path):
            raise OutlearnError(
                f"{path}: this is a person's recording; add to it with `outlearn-collect --append`, "
                "choose another output, or discard it with --force"
            )
        if not (force or resume) and holds_paid_work(output.partial):
            raise OutlearnError(
                f"{output.partial}: this holds unfinished work that an expert was paid for; "
                "continue it with --resume, or discard it with --force"
            )
        yield output


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block completes. The caller has claimed `path`."""
    scratch = path.with_name(f".{path.name}.tmp")
    try:
        with scratch.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.filename not in (None, str(scratch)):
            raise
        raise _cannot_write(path, error) from error
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """A POSIX lock, which forked workers do not inherit and which dies with this process."""
    lock = path.with_name(f".{path.name}.lock")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = lock.open("wb")
    except OSError as error:
        raise _cannot_write(path, error) from error
    with file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            ours = os.path.samestat(os.fstat(file.fileno()), lock.stat())  # Its last holder removes it.
        except (BlockingIOError, PermissionError, FileNotFoundError):
            ours = False
        if not ours:
            raise OutlearnError(f"{path}: another run is writing this; wait for it, or choose another output")
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)


def _cannot_write(path: Path, error: OSError) -> OutlearnError:
    cause = "a file is in the place of its folder" if isinstance(error, FileExistsError) else error.strerror
    return OutlearnError(f"{path}: cannot write it ({cause or error}); fix that, or choose another output")
