"""`outlearn` lists the tools, and `outlearn TOOL ...` launches one, as git does."""

import sys
from importlib import import_module, metadata

_PREFIX = "outlearn-"


def main() -> None:
    package = metadata.distribution("outlearn")
    tools = {e.name.removeprefix(_PREFIX): e for e in package.entry_points if e.name.startswith(_PREFIX)}
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in tools:
        tools[name].load()(arguments, prog_name=f"outlearn {name}")
    elif name in ("--help", "-h", "help"):
        print(f"Usage: outlearn TOOL [OPTIONS]\n\n{package.metadata['Summary']}\n\nTools:")
        for name, entry in sorted(tools.items()):
            print(f"  {name:<8} {import_module(entry.module.rpartition('.')[0]).__doc__}")
    elif name == "--version":
        print(f"outlearn {package.version}")
    else:
        print(f"outlearn: no tool is called {name}; choose from {', '.join(sorted(tools))}", file=sys.stderr)
        sys.exit(2)
