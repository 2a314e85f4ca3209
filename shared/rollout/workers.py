"""Steppers in worker processes. A worker that fails or dies is reported, and none outlives its parent."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from outlearn.errors import OutlearnError, explain
from outlearn.rollout.stepper import Stepper

_GRACE_SECONDS = 2.0  # For a worker to close its environments before it is killed.


class InProcess:
    """One stepper, in this process."""

    def __init__(self, build: Callable[[], Stepper]) -> None:
        self._stepper = build()

    def call(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        return ((0, item) for item in getattr(self._stepper, method)(*arguments[0]))

    def close(self) -> None:
        self._stepper.close()


class Workers:
    """Forked before any environment exists, so that none inherits a graphics context or a socket."""

    def __init__(self, builders: Sequence[Callable[[], Stepper]]) -> None:
        context = multiprocessing.get_context("fork")
        self._pipes: list[Connection] = []
        self._processes = []
        self._busy: set[int] = set()
        for build in builders:
            ours, theirs = context.Pipe()
            self._pipes.append(ours)
            self._processes.append(context.Process(target=_serve, args=(build, theirs, self._pipes)))
            self._processes[-1].start()
            theirs.close()

    def call(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        """Run a stepper's generator in the first workers, and yield (worker, item) as items arrive."""
        assert not self._busy, "the last call was not read to its end"
        for worker, each in enumerate(arguments):
            self._busy.add(worker)
            with suppress(OSError):  # A worker that has ended is noticed below, where its reason can be read.
                self._pipes[worker].send((method, each))
        while self._busy:
            # The timeout is for a dead worker whose pipe is held open by a child of its own.
            ready = wait([self._pipes[worker] for worker in self._busy], timeout=1.0)
            for worker in sorted(self._busy):
                pipe = self._pipes[worker]
                if pipe in ready or (not ready and not self._processes[worker].is_alive()):
                    item = self._receive(worker)
                    if item is None:
                        self._busy.remove(worker)
                    else:
                        yield worker, item

    def close(self) -> None:
        for pipe in self._pipes:
            pipe.close()
        for worker in self._busy:
            self._processes[worker].terminate()
        for process in self._processes:
            process.join(_GRACE_SECONDS)
            process.kill()
            process.join()

    def _receive(self, worker: int) -> Any:
        process, pipe = self._processes[worker], self._pipes[worker]
        try:
            if not process.is_alive() and not pipe.poll():
                raise EOFError
            item = pipe.recv()
        except (EOFError, OSError):
            process.join(_GRACE_SECONDS)
            code = process.exitcode or 0
            cause = f"signal {-code}, {signal.strsignal(-code)}" if code < 0 else f"exit status {code}"
            raise OutlearnError(
                f"a rollout worker died ({cause}); if it did not run out of memory, "
                "look for a crash in the environment or expert, with --workers 1"
            ) from None
        if isinstance(item, OutlearnError):
            raise item
        return item


def _serve(build: Callable[[], Stepper], pipe: Connection, parents_ends: Sequence[Connection]) -> None:
    for end in parents_ends:
        end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the parent handles it.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        with closing(build()) as stepper:
            while True:
                try:
                    method, arguments = pipe.recv()
                except (EOFError, ConnectionError):
                    return
                for item in getattr(stepper, method)(*arguments):
                    pipe.send(item)
                pipe.send(None)
    except Exception as error:
        with suppress(OSError):
            pipe.send(explain(error, "a rollout worker"))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
