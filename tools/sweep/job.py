"""One run, as a worker carries it out: the tool, then its evaluation, each skipped if it is finished."""

import fcntl
import json
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from outlearn.errors import OutlearnError
from outlearn.files.jobs import fingerprints
from outlearn.tools.sweep.process import call


@dataclass(frozen=True)
class Step:
    argv: tuple[str, ...]  # The tool and the arguments that decide its result.
    extras: tuple[str, ...]  # Arguments that do not, such as where to write.
    output: Path | None
    resumable: bool = False


@dataclass(frozen=True)
class Job:
    stem: Path  # Absolute; its files are this with a suffix.
    steps: tuple[Step, ...]
    inputs: tuple[str, ...]  # Fingerprints of the files that the command names.
    folder: Path  # The working directory.
    variables: Mapping[str, str]

    @property
    def log(self) -> Path:
        return self.stem.with_suffix(".log")


@dataclass(frozen=True)
class Outcome:
    result: Mapping[str, Any] = field(default_factory=dict)  # Of the last step.
    skipped: bool = False
    error: str | None = None


def execute(job: Job, sweep: Path) -> Outcome:
    """`sweep` is the file that stands for the running sweep, which a worker must be able to see."""
    try:
        if not sweep.exists():
            raise OutlearnError(f"this worker does not see {sweep.parent}; give it the shared file system")
        job.stem.parent.mkdir(parents=True, exist_ok=True)
        with _exclusive(job.log) as log:
            return _take_steps(job, str(sweep), log)
    except (OutlearnError, OSError) as error:
        return Outcome(error=str(error))


def _take_steps(job: Job, sweep: str, log: IO[bytes]) -> Outcome:
    inputs, skipped = list(job.inputs), True
    for index, step in enumerate(job.steps):
        receipt = job.stem.with_name(f".{job.stem.name}.{index}.receipt")
        asked = {"argv": list(step.argv), "inputs": inputs, "variables": dict(job.variables)}
        record = _read_receipt(receipt)
        same = record.get("asked") == asked
        if not (same and "result" in record and record.get("made") == fingerprints([step.output])):
            receipt.write_text(json.dumps({"asked": asked}))
            argv = [*step.argv, *step.extras, *(["--resume"] if same and step.resumable else [])]
            result = _run_tool(argv, job, sweep, log)
            record = {"asked": asked, "result": result, "made": fingerprints([step.output])}
            if index == 0 and len(job.steps) > 1 and (stale := job.steps[1].output):
                stale.unlink(missing_ok=True)  # It describes the policy that was just replaced.
            receipt.write_text(json.dumps(record))
            skipped = False
        inputs = [*inputs, *record["made"]]
    return Outcome(record["result"], skipped)


def _read_receipt(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}  # A receipt that is missing or half written vouches for nothing.


def _run_tool(argv: list[str], job: Job, sweep: str, log: IO[bytes]) -> dict[str, Any]:
    log.write(f"$ outlearn-{shlex.join(argv)}\n".encode(errors="replace"))
    status, stdout = call(sweep, argv, job.folder, job.variables, log)
    if status < 0:
        raise OutlearnError(f"outlearn-{argv[0]} was killed by signal {-status}")
    try:
        if status == 0:
            return dict(json.loads(stdout))
    except (ValueError, TypeError):
        pass
    last = job.log.read_text(errors="replace").rstrip().rpartition("\n")[2]
    raise OutlearnError(
        last if last.startswith("outlearn-") else f"it ended with status {status} and no result"
    )


@contextmanager
def _exclusive(path: Path) -> Iterator[IO[bytes]]:
    """Open a run's log, once no other attempt at the run is alive.

    Dask starts a lost worker's task again while the first attempt's tool may live on. That tool has the log
    as its stderr, so it keeps this lock until it ends.
    """
    with path.open("ab", buffering=0) as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        try:
            yield log
        finally:
            fcntl.flock(log, fcntl.LOCK_UN)
