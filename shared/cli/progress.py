"""Progress on stderr: a bar on a terminal, and an occasional plain line anywhere else."""

import sys
import time

_SECONDS_BETWEEN_LINES = 10.0


class Progress:
    def __init__(self, total: int, unit: str, done: int = 0) -> None:
        self._total, self._unit, self._done = total, unit, done
        self._last_line = time.monotonic()
        self._bar = None
        if sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(
                total=total, initial=done, unit=f" {unit}", unit_scale=total >= 10_000, leave=False
            )

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, amount: int = 1, **figures: float | None) -> None:
        self._done += amount
        remark = ", ".join(f"{name} {value:.4g}" for name, value in figures.items() if value is not None)
        if self._bar is not None:
            self._bar.set_postfix_str(remark, refresh=False)
            self._bar.update(amount)
        elif time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            say(f"{self._done:,} of {self._total:,} {self._unit}{remark and ', '}{remark}")


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
