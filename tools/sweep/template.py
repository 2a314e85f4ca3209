"""The user's command, and the job that it becomes for one point and one seed."""

import hashlib
import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from outlearn.errors import UsageError
from outlearn.files.jobs import fingerprints
from outlearn.tools.sweep.axes import Point
from outlearn.tools.sweep.job import Job, Step
from outlearn.tools.sweep.process import executable

_CHECKPOINT, _AGENT = ".safetensors", ".zip"
_SUFFIXES = {"collect": ".h5", "data": ".h5", "eval": ".json", "expert": _AGENT, "report": ".html"}
_ENVIRONMENT_FLAGS = ("--env", "--env-arg", "--import", "--max-episode-steps")
_OUTPUT_FLAGS = ("--tensorboard", "--save-demos", "--video")
_PLACEHOLDER = re.compile(r"\{([A-Za-z][\w-]*)\}")
_FLAG_IN_HELP = re.compile(r"^  (?:-\w, )?(--[\w-]+)( \S)?", re.MULTILINE)


class Template:
    def __init__(self, command: Sequence[str], episodes: int) -> None:
        self.tool = command[0].removeprefix("outlearn-")
        self._arguments, self._episodes = command[1:], episodes
        if self.tool == "sweep" or (program := executable(self.tool)) is None:
            raise UsageError(f"{command[0]} is not a tool to sweep; after --, name one such as ppo or dapg")
        self._suffix = _SUFFIXES.get(self.tool, _CHECKPOINT)
        self._placeholders = {
            name
            for flag, value in _pairs(self._arguments)
            if flag not in _OUTPUT_FLAGS  # Naming an output after a value does not put the value to use.
            for name in _placeholders(value)
        }
        self._given = {flag for flag, _ in _pairs(self._arguments)}
        self._fingerprints: dict[Path, list[str]] = {}
        self._takes_value: dict[str, bool] = {}
        # The tool's help says which flags it has. It runs while the caller imports Dask.
        self._help = subprocess.Popen(
            [program, *self._arguments, "--help"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )

    def check(self, points: Iterable[Point]) -> None:
        """Refuse what would fail, or be overridden, in every run. Call this before making jobs."""
        text, complaint = self._help.communicate()
        if self._help.returncode:
            raise UsageError(complaint.strip().rpartition("\n")[2])
        self._takes_value = {flag: bool(value) for flag, value in _FLAG_IN_HELP.findall(text)}
        if self._given & {"-o", "--output"}:
            raise UsageError("the sweep names each run's output; drop -o from the command")
        if any(flag == "--seed" and "seed" not in _placeholders(v) for flag, v in _pairs(self._arguments)):
            raise UsageError("every run would be the same; drop --seed from the command, and give --seeds")
        for point in points:
            self.flags(point)
            for flag, value in _pairs(self._arguments):
                named = _placeholders(value)
                if flag in _OUTPUT_FLAGS and "run" not in named and not named >= {"seed", *point}:
                    raise UsageError(f"every run would write to {flag} {value}; put {{run}} in that name")

    def flags(self, point: Point) -> list[str]:
        """The point as flags, but for those that the tool lacks or the command has, if {name} is placed."""
        flags = []
        for name, value in point.items():
            flag = f"--{name}"
            if name in self._placeholders and (flag in self._given or flag not in self._takes_value):
                continue
            if flag not in self._takes_value:
                raise UsageError(
                    f"outlearn-{self.tool} has no {flag}; fix the name, or put {{{name}}} in the command"
                )
            if flag in self._given and flag != "--env-arg":
                raise UsageError(f"{flag} is both swept and in the command; drop one")
            if self._takes_value[flag]:
                flags += [flag, value]
            elif value.lower() not in ("true", "false"):
                raise UsageError(f"{flag} takes no value; sweep it as {name}=true,false")
            elif value.lower() == "true":
                flags.append(flag)
        return flags

    def job(self, folder: Path, point: Point, seed: int, evaluation_seed: int = 0) -> Job:
        run = Path(folder_name(point), f"seed-{seed}")
        values = {**point, "seed": str(seed), "run": str(run)}
        arguments = [_PLACEHOLDER.sub(lambda m: values.get(_dashed(m[1]), m[0]), a) for a in self._arguments]
        arguments += self.flags(point)
        stem = folder.absolute() / run
        steps = [self._first_step(arguments, seed, stem.with_suffix(self._suffix))]
        if self._suffix in (_CHECKPOINT, _AGENT):
            steps.append(self._evaluation(arguments, stem, evaluation_seed))
        imports = os.environ.get("OUTLEARN_IMPORT", "")
        named = [value for flag, value in _pairs(arguments) if flag not in _OUTPUT_FLAGS]
        inputs = self._inputs([*named, *re.split(f"[,{os.pathsep}]", imports)], stem)
        return Job(stem, tuple(steps), tuple(inputs), Path.cwd(), {"OUTLEARN_IMPORT": imports})

    def _first_step(self, arguments: Sequence[str], seed: int, output: Path) -> Step:
        offered = self._takes_value.keys() - self._given
        argv = [self.tool, *(each for each in arguments if each not in ("--force", "--resume"))]
        argv += ["--seed", str(seed)] if "--seed" in offered else []
        extras = ["--force"] if "--force" in arguments else []
        extras += ["--workers", "1"] if "--workers" in offered and "--workers" not in arguments else []
        extras += ["-o", str(output)] if "--output" in offered else []
        written = output if "--output" in offered else None
        return Step(tuple(argv), tuple(extras), written, "--resume" in self._takes_value)

    def _evaluation(self, arguments: Sequence[str], stem: Path, seed: int) -> Step:
        argv = ["eval", "--episodes", str(self._episodes), "--seed", str(seed)]
        for flag, value in _pairs(arguments):
            if flag in _ENVIRONMENT_FLAGS or (flag, value) == ("--envs", "1"):
                argv += [flag, value]
        output = stem.with_suffix(".json")
        extras = (str(stem.with_suffix(self._suffix)), "--workers", "1", "-o", str(output))
        return Step(tuple(argv), extras, output)

    def _inputs(self, arguments: Iterable[str], stem: Path) -> Iterator[str]:
        """Fingerprints of whatever the arguments name: files, folders, and the user's modules."""
        for argument in arguments:
            code = argument.rpartition(":")[0] or argument
            module = code.replace(".", os.sep) + ".py"
            for name in dict.fromkeys([argument, argument.partition("=")[2], code, module]):
                # Unlike Path.exists, this takes any text, however long.
                if os.path.exists(name) and not stem.is_relative_to(path := Path(name).absolute()):  # noqa: PTH110
                    if path not in self._fingerprints:
                        self._fingerprints[path] = fingerprints([path])
                    yield from self._fingerprints[path]


def folder_name(point: Point) -> str:
    name = ",".join(f"{name}={quote(value, safe=',', errors='replace')}" for name, value in point.items())
    return name if len(name) <= 120 else f"{name[:100]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def _placeholders(text: str) -> set[str]:
    return {_dashed(name) for name in _PLACEHOLDER.findall(text)}


def _dashed(name: str) -> str:
    return name.replace("_", "-")


def _pairs(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each value with the flag before it, if there is one, and each switch with no value."""
    flag = ""
    for argument in arguments:
        if re.match(r"--?[A-Za-z]", argument):
            if flag:
                yield flag, ""
            flag, equals, value = argument.partition("=")
            if not equals:
                continue
            argument = value
        yield flag, argument
        flag = ""
    if flag:
        yield flag, ""
