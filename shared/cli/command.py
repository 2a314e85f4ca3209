"""What every command does: one result on stdout, everything else on stderr, and one line for a failure."""

import json
import math
import os
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from typing import Any, TextIO

import click

from outlearn.errors import OutlearnError, UsageError, explain

Result = Mapping[str, Any]
_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}


class _OneLineFailures(click.Command):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as after Ctrl-C.
        try:
            sys.exit(super().main(*args, **{**kwargs, "standalone_mode": False}))
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            sys.exit(2)
        except click.UsageError as error:
            failure: OutlearnError = UsageError(f"{error.format_message()} See --help.")
        except click.Abort:
            failure = OutlearnError("interrupted; --resume continues from what was saved")
        except OSError as error:
            failure = OutlearnError(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        except MemoryError:
            failure = OutlearnError("out of memory; try smaller --envs, --batch-size or --hidden")
        except Exception as error:
            if os.environ.get("OUTLEARN_DEBUG"):
                raise
            failure = explain(error, "something unforeseen (OUTLEARN_DEBUG=1 shows where)")
        print(f"{failure.trace}{self.name}: {' '.join(str(failure).split())}", file=sys.stderr)
        sys.exit(2 if isinstance(failure, UsageError) else 1)


class Toolbox(_OneLineFailures, click.Group):
    """A tool with subcommands, each made by `command` and added with `add_command`."""

    def __init__(self, name: str, help: str) -> None:
        super().__init__(name, help=help, context_settings=_SETTINGS)


def command(
    name: str, readable: Callable[[Result], str] | None = None, **options: Any
) -> Callable[[Callable[..., Result]], click.Command]:
    """Make a command of a function that returns its result. `readable` formats that for a terminal."""

    def decorate(function: Callable[..., Result]) -> click.Command:
        @wraps(function)
        def run(*args: Any, as_json: bool, **kwargs: Any) -> None:
            with _reserve_stdout() as stdout:
                result = plain_json(function(*args, **kwargs))
                as_json = as_json or not stdout.isatty()
                print(json.dumps(result) if as_json else (readable or summarise)(result), file=stdout)

        made = click.command(name, _OneLineFailures, context_settings=_SETTINGS, **options)(run)
        made.params.append(
            click.Option(
                ["--json", "as_json"], is_flag=True, help="Print the result as JSON on a terminal too."
            )
        )
        return made

    return decorate


def plain_json(value: Any) -> Any:
    """The value as strict JSON would give it back: lists, text for paths, and null for NaN."""
    if isinstance(value, Mapping):
        return {str(key): plain_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain_json(each) for each in value]
    if hasattr(value, "tolist"):
        return plain_json(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def summarise(result: Result) -> str:
    """A line for each value, leaving out long lists and settings, which --json shows."""
    rows = list(_rows(result))
    width = max(len(name) for name, _ in rows)
    return "\n".join(f"{name:<{width}}  {text}" for name, text in rows)


def _rows(result: Result, prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in result.items():
        name = prefix + key.replace("_", " ")
        if isinstance(value, Mapping):
            if key not in ("settings", "sources"):
                yield from _rows(value, "" if key == "cost" else f"{name} ")
        elif isinstance(value, list):
            if 0 < len(value) <= 4:
                yield name, ", ".join(map(_text, value))
        elif value is not None:
            yield name, _text(value)


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 100 else f"{value:.3g}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "".join(each if each.isprintable() else "?" for each in str(value))  # Files may hold escape codes.


def _reserve_stdout() -> TextIO:
    """Keep stdout for the result, and send to stderr whatever else is written there, even from C."""
    sys.stdout.flush()
    reserved = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return reserved
