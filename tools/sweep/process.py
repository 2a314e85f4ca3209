"""Tools as child processes that end with their sweep, and with the worker that started them."""

import fcntl
import os
import signal
import subprocess
import sysconfig
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from shutil import which
from typing import IO

from outlearn.errors import OutlearnError

_GRACE_SECONDS = 5.0

# One worker may serve several sweeps, so these go by the name of the sweep.
_guard = threading.Lock()
_running: dict[subprocess.Popen[bytes], str] = {}
_stopped: set[str] = set()


def executable(tool: str) -> str | None:
    """The tool that was installed along with this one, or else the one on the PATH."""
    name = f"outlearn-{tool}"
    return None if os.sep in tool else which(name, path=sysconfig.get_path("scripts")) or which(name)


def call(
    sweep: str, argv: Sequence[str], folder: Path, variables: Mapping[str, str], log: IO[bytes]
) -> tuple[int, bytes]:
    """Run the tool `argv[0]` in `folder`, and give its exit status and stdout."""
    if (program := executable(argv[0])) is None:
        raise OutlearnError(f"outlearn-{argv[0]} is not installed on this worker; install outlearn there")
    theirs, ours = os.pipe()
    try:
        with _guard:
            if sweep in _stopped:
                raise OutlearnError("the sweep was stopped")
            process = subprocess.Popen(
                [program, *argv[1:]],
                cwd=folder,
                env={**os.environ, **variables},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=[theirs],
                start_new_session=True,
            )
            _running[process] = sweep
        try:
            _tether(theirs, process.pid)
            stdout, _ = process.communicate()
        finally:
            with _guard:
                del _running[process]
        return process.returncode, stdout
    finally:
        os.close(theirs)
        os.close(ours)


def stop(sweep: str) -> None:
    """End this worker's runs for the sweep, and start no more."""
    with _guard:
        _stopped.add(sweep)
        processes = [process for process, owner in _running.items() if owner == sweep]
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + _GRACE_SECONDS
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(0.0, deadline - time.monotonic()))
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _tether(pipe: int, child: int) -> None:
    """Have Linux send the child SIGTERM when the pipe's other end closes, as it does if we are killed."""
    if hasattr(fcntl, "F_SETSIG"):
        with suppress(ProcessLookupError):
            fcntl.fcntl(pipe, fcntl.F_SETOWN, child)
            fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGTERM)
            fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)
