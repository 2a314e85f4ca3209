"""Counting environment steps as they are taken, in any process, to bill a killed rollout exactly."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any


class Meter:
    """A file that grows by a byte before each step. Open it before workers are forked."""

    def __init__(self, path: Path) -> None:
        self._found = path.stat().st_size if path.exists() else None
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)

    def close(self) -> None:
        os.close(self._file)

    def reset(self) -> None:
        os.ftruncate(self._file, 0)
        self._found = 0

    def read(self) -> int | None:
        """Steps since the last reset, by this run or the one that it resumes; None if the file was lost."""
        return None if self._found is None else os.fstat(self._file).st_size

    def tick(self) -> None:
        os.write(self._file, b".")

    def watch(self, env: Any) -> Any:
        return _Metered(env, self)


@contextmanager
def open_meter(partial: Path) -> Iterator[Meter]:
    """The meter lies beside the unfinished work, for as long as there is any."""
    path = partial.with_name(f".{partial.name}.steps")
    try:
        with closing(Meter(path)) as meter:
            yield meter
    finally:
        if not partial.exists():
            path.unlink(missing_ok=True)


class _Metered:
    """Stands in for a Gymnasium or a PettingZoo environment alike."""

    def __init__(self, env: Any, meter: Meter) -> None:
        self._env, self._meter = env, meter

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def step(self, action: Any) -> Any:
        self._meter.tick()
        return self._env.step(action)
