"""Importing code that the user has named. Nothing read from a file is ever passed to this module."""

import importlib
import importlib.util
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from outlearn.errors import OutlearnError, blaming, install_hint

_EXTRAS = {"mpe2": "multiagent", "pettingzoo": "multiagent", "gymnasium_robotics": "robotics"}


def import_code(name: str) -> ModuleType:
    """Import `file.py`, or `package.module` from the installed packages or the working directory."""
    if name.endswith(".py"):
        if not Path(name).is_file():
            raise OutlearnError(f"{name}: no such file")
        return _import_file(Path(name).resolve())
    _search_in(Path.cwd())
    with blaming(f"importing {name}"):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            extra = _EXTRAS.get(error.name or "")
            fix = install_hint(extra) if extra else "install it, or name its .py file"
            raise OutlearnError(f"{name}: no such module; {fix}") from error


def load_callable(name: str) -> Any:
    """The function or class that `file.py:name` or `package.module:name` refers to."""
    where, _, attribute = name.rpartition(":")
    found = getattr(import_code(where), attribute, None)
    if not callable(found):
        raise OutlearnError(f"{where} defines no function or class called {attribute}")
    return found


def portable_name(name: str) -> str:
    """A name without its folders, so that outputs do not depend on where their inputs lay."""
    where, colon, attribute = name.rpartition(":")
    return f"{Path(where).name}:{attribute}" if colon else Path(name).name


@cache
def _import_file(path: Path) -> ModuleType:
    _search_in(path.parent)
    taken = sys.modules.get(path.stem)
    if taken is not None and getattr(taken, "__file__", None) == str(path):
        return taken  # Another of the user's files has imported it already.
    # Under its own name where that is free, so that an entry point such as "my_env:MyEnv" finds this module.
    name = path.stem if taken is None else f"{path.stem}_{len(sys.modules)}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with blaming(f"importing {path.name}"):
        spec.loader.exec_module(module)
    return module


def _search_in(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
