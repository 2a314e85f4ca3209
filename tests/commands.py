"""Running the real commands, as a user would."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ENVS = HERE / "toy_envs.py"
EXPERTS = HERE / "toy_experts.py"


def argv(tool, *arguments):
    return [str(Path(sys.executable).parent / f"outlearn-{tool}"), *map(str, arguments)]


def attempt(tool, *arguments, environ=None, **options):
    options = {"capture_output": True, "text": True, "timeout": 240, **options}
    return subprocess.run(argv(tool, *arguments), env={**os.environ, **(environ or {})}, **options)


def run(tool, *arguments, **options):
    """The result of a command that must succeed."""
    done = attempt(tool, *arguments, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def refusal(tool, *arguments, status=1, **options):
    """The one line of a command that must fail."""
    done = attempt(tool, *arguments, **options)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    assert "Traceback" not in done.stderr and "unforeseen" not in done.stderr, done.stderr
    line = done.stderr.strip().splitlines()[-1]
    assert line.startswith(f"outlearn-{tool}: "), done.stderr
    return line


def outside(relative):
    """A real file from outside the project; the test is skipped unless OUTLEARN_DATA says where they are."""
    path = Path(os.environ.get("OUTLEARN_DATA") or "/nonexistent") / relative
    if not path.exists():
        pytest.skip(f"OUTLEARN_DATA does not hold {relative}")
    return path
