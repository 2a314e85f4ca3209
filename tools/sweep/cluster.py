"""Where the runs happen: a Dask cluster inside this process, or one that is already running."""

import asyncio
import logging
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from outlearn.cli.progress import Progress, say
from outlearn.errors import OutlearnError, require
from outlearn.tools.sweep.job import Job, Outcome, execute
from outlearn.tools.sweep.process import executable, stop

_CONNECT_SECONDS = 10
_VISIBLE_SECONDS = 3.0  # A network file system may take a moment to show a new file.
# A task only waits for a child process, so there is nothing to profile or to watch closely.
_QUIET = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


class Cluster:
    """Made by `open_cluster`. `outcomes` has every run so far, by its stem."""

    def __init__(self, client: Any, sweep: Path) -> None:
        self._client, self._sweep = client, sweep
        self.outcomes: dict[Path, Outcome] = {}

    def run(self, jobs: Sequence[Job]) -> list[Outcome]:
        """Carry out the jobs side by side. One that fails is reported, and stops no other."""
        distributed = require("distributed", "sweep")
        new = {job.stem: job for job in jobs if job.stem not in self.outcomes}
        futures = {
            self._client.submit(execute, job, self._sweep, pure=False, priority=-index): job
            for index, job in enumerate(new.values())
        }
        with Progress(len(futures), "runs") as progress:
            for future in distributed.as_completed(futures):
                job = futures[future]
                try:
                    outcome = future.result()
                except CancelledError as error:
                    raise OutlearnError("the scheduler was lost; run the same command to go on") from error
                except distributed.KilledWorker:
                    outcome = Outcome(error="every worker that tried it died")
                future.release()  # Or Dask would run it again, should its worker die with the result.
                if outcome.error:
                    say(f"{job.log}: failed: {outcome.error}")
                self.outcomes[job.stem] = outcome
                progress.advance()
        return [self.outcomes[job.stem] for job in jobs]


@contextmanager
def open_cluster(scheduler: str | None, workers: int, folder: Path, tool: str) -> Iterator[Cluster]:
    distributed = require("distributed", "sweep")
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    sweep = folder.absolute() / f".sweep-{uuid.uuid4().hex}"
    with ExitStack() as stack:
        sweep.touch()
        stack.callback(sweep.unlink, missing_ok=True)
        if scheduler is None:
            stack.enter_context(require("dask.config", "sweep").set(_QUIET))
            client = stack.enter_context(distributed.Client(stack.enter_context(_local(workers))))
        else:
            client = stack.enter_context(_connect(scheduler))
            _check_workers(client, scheduler, sweep, tool)
        try:
            yield Cluster(client, sweep)
        except BaseException:
            with suppress(Exception):  # The scheduler may be what failed.
                client.run(_stop_runs, str(sweep), on_error="ignore")
            raise


def _local(workers: int) -> Any:
    """Scheduler and worker talk in memory. Each insists on an HTTP port: on loopback, with no routes."""
    # Dask would look for a route to the internet just to name itself, and warn when there is none.
    require("distributed.comm.inproc", "sweep").global_manager._ip = "127.0.0.1"
    return require("distributed", "sweep").LocalCluster(
        n_workers=1,
        threads_per_worker=workers,
        processes=False,
        memory_limit=0,
        silence_logs=logging.CRITICAL,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address="127.0.0.1:0",
    )


def _connect(scheduler: str) -> Any:
    try:
        return require("distributed", "sweep").Client(scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise OutlearnError(
            f"{scheduler}: no Dask scheduler answers ({error}); start one, or give it as tcp://HOST:PORT"
        ) from error


def _check_workers(client: Any, scheduler: str, sweep: Path, tool: str) -> None:
    if not client.nthreads():
        say(f"waiting for a worker to join {scheduler}")
        client.wait_for_workers(1)
    for worker, lack in client.run(_lacks, sweep, Path.cwd(), tool, on_error="return").items():
        if isinstance(lack, Exception):
            lack = f"cannot run outlearn ({lack}); install the same version there"
        if lack:
            raise OutlearnError(f"the worker {worker} {lack}")


def _lacks(sweep: Path, working_directory: Path, tool: str) -> str | None:
    deadline = time.monotonic() + _VISIBLE_SECONDS
    while not sweep.exists() and time.monotonic() < deadline:
        time.sleep(0.1)
    for path, shown in ((sweep, sweep.parent), (working_directory, working_directory)):
        if not path.exists():
            return f"does not share {shown} with this machine; work in a folder that every worker mounts"
    return None if executable(tool) else f"has no outlearn-{tool}; install outlearn there"


async def _stop_runs(sweep: str) -> None:
    await asyncio.to_thread(stop, sweep)  # Waiting on the worker's event loop would silence its heartbeat.
