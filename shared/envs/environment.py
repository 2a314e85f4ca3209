"""From flags, and from what a file remembers, to an environment."""

import ast
import json
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import gymnasium as gym

from outlearn.envs.spaces import Spaces, describe
from outlearn.envs.usercode import import_code, load_callable, portable_name
from outlearn.errors import OutlearnError, UsageError, blaming
from outlearn.settings import setting

# A retired version gets our own one-line error; an old one that still runs was asked for on purpose.
warnings.filterwarnings("ignore", ".*The environment .* is out of date", DeprecationWarning)


@dataclass(frozen=True)
class EnvFlags:
    env: str | None = setting(
        None,
        "Gymnasium id, or file.py:name or package.module:name of a function that builds the environment. "
        "Default: the one that the input files name.",
        metavar="ID",
    )
    env_args: tuple[str, ...] = setting(
        (), "Argument for the environment; repeats.", flag="--env-arg", metavar="KEY=VALUE"
    )
    max_episode_steps: int | None = setting(None, "Time limit of an episode.", low=1)
    imports: tuple[str, ...] = setting(
        (),
        "Module or file that registers or builds your environment; repeats. Also OUTLEARN_IMPORT.",
        flag="--import",
        metavar="MODULE_OR_FILE",
    )

    @property
    def all_imports(self) -> list[str]:
        listed = os.environ.get("OUTLEARN_IMPORT", "").replace(os.pathsep, ",").split(",")
        return [*self.imports, *(name.strip() for name in listed if name.strip())]


@dataclass(frozen=True)
class EnvSpec:
    """An environment as files remember it: plain data, which names code but cannot cause it to run."""

    id: str
    args: Mapping[str, Any] = field(default_factory=dict)
    max_episode_steps: int | None = None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_json(stored: Mapping[str, Any] | None) -> "EnvSpec | None":
        if stored is None:
            return None
        limit = stored["max_episode_steps"]
        return EnvSpec(str(stored["id"]), dict(stored["args"]), None if limit is None else int(limit))


@dataclass(frozen=True)
class Environment:
    """Builds instances of one environment. With no `factory`, it is in Gymnasium's registry."""

    spec: EnvSpec
    factory: Callable[..., Any] | None = None

    def make(self, **extra_args: Any) -> Any:
        """A new Gymnasium environment, or PettingZoo parallel environment."""
        name, limit = self.spec.id, self.spec.max_episode_steps
        arguments = {**self.spec.args, **extra_args}
        with blaming(f"building environment {name}"):
            if self.factory is None:
                return _make_registered(name, limit, arguments)
            env = self.factory(**arguments)
        if isinstance(env, gym.Env):
            return env if limit is None else gym.wrappers.TimeLimit(env, limit)
        if not is_team(env) or hasattr(env, "agent_iter"):
            raise OutlearnError(
                f"{name} returned {type(env).__name__}; it must return one Gymnasium environment "
                "or one PettingZoo parallel environment"
            )
        return env

    def spaces(self) -> Spaces:
        """Build one instance only to read its spaces."""
        env = self.make()
        try:
            return spaces_of(env)
        finally:
            env.close()


def is_team(env: Any) -> bool:
    return not isinstance(env, gym.Env) and hasattr(env, "possible_agents")


def spaces_of(env: Any) -> Spaces:
    if not is_team(env):
        return Spaces(env.observation_space, env.action_space)
    first, *others = env.possible_agents
    for agent in others:
        for kind, space in (("observation", env.observation_space), ("action", env.action_space)):
            if space(agent) != space(first):
                raise OutlearnError(
                    f"agents share one policy, but the {kind} spaces of {first} ({describe(space(first))}) "
                    f"and {agent} ({describe(space(agent))}) differ; pad them to one shape in a wrapper"
                )
    agents = tuple(str(agent) for agent in env.possible_agents)
    return Spaces(env.observation_space(first), env.action_space(first), agents)


def choose_spec(flags: EnvFlags, *stored: EnvSpec | None) -> EnvSpec | None:
    """Naming the environment that the inputs store, or none, keeps its settings; another drops them."""
    specs = [spec for spec in stored if spec]
    name = _stored_name(flags.env) if flags.env else _agreed("--env", [spec.id for spec in specs])
    if name is None:
        if flags.env_args or flags.max_episode_steps:
            raise UsageError("--env-arg and --max-episode-steps need an environment; name it with --env")
        return None
    specs = [spec for spec in specs if spec.id == name]
    arguments = dict(_parse_argument(text) for text in flags.env_args)
    for key in {key for spec in specs for key in spec.args} - set(arguments):
        arguments[key] = _agreed(f"--env-arg {key}", [spec.args[key] for spec in specs if key in spec.args])
    limits = [spec.max_episode_steps for spec in specs if spec.max_episode_steps]
    limit = flags.max_episode_steps or _agreed("--max-episode-steps", limits)
    return EnvSpec(name, dict(sorted(arguments.items())), limit)


def open_environment(flags: EnvFlags, *stored: EnvSpec | None) -> Environment:
    """Import the code that the user named, and no other, and find the environment in it."""
    imports = flags.all_imports
    for name in imports:
        import_code(name)
    spec = choose_spec(flags, *stored)
    if spec is None:
        raise UsageError("no input says which environment to use; name it with --env")
    if flags.env is None and not imports:
        _refuse_stored_paths(spec, given=dict(_parse_argument(text) for text in flags.env_args))
    if ":" not in spec.id:
        return Environment(spec)
    if flags.env is not None:
        return Environment(spec, load_callable(flags.env))
    where, _, attribute = spec.id.rpartition(":")
    for name in imports:
        if _module_name(name) == _module_name(where):
            return Environment(spec, load_callable(f"{name}:{attribute}"))
    raise OutlearnError(
        f"the input names the environment {spec.id}, and a file is never allowed to run code; "
        f"if you trust it, add --import {where}"
    )


def _agreed(flag: str, values: Sequence[Any]) -> Any:
    if others := [value for value in values if value != values[0]]:
        raise OutlearnError(f"the inputs disagree on {flag} ({values[0]} and {others[0]}); give it to choose")
    return values[0] if values else None


def _stored_name(name: str) -> str:
    """`module:Id-v0` is stored as its id, once the module has registered it; a function keeps its module."""
    where, colon, rest = name.rpartition(":")
    if not colon or (rest.isidentifier() and hasattr(import_code(where), rest)):
        return portable_name(name) if colon else name
    import_code(where)
    if rest.isidentifier() and rest not in {spec.name for spec in gym.registry.values()}:
        raise OutlearnError(f"{where} defines no function, and registers no environment, called {rest}")
    return rest


def _module_name(name: str) -> str:
    return Path(name).stem if name.endswith(".py") else name.rpartition(".")[2]


def _make_registered(name: str, limit: int | None, arguments: Mapping[str, Any]) -> gym.Env[Any, Any]:
    try:
        return gym.make(name, max_episode_steps=limit, disable_env_checker=True, **arguments)
    except gym.error.UnregisteredEnv as error:
        raise OutlearnError(
            f"unknown environment {name}: {error} If your code or a package registers it, add --import"
        ) from error
    except gym.error.Error as error:
        raise OutlearnError(f"cannot build environment {name}: {error}") from error


def _parse_argument(text: str) -> tuple[str, Any]:
    """`KEY=VALUE`, where the value is a Python or JSON literal, or else text."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key.isidentifier():
        raise UsageError(f"--env-arg {text}: write it as KEY=VALUE")
    if value.lower() in ("true", "false", "null"):
        return key, json.loads(value.lower())
    for parse in (ast.literal_eval, json.loads):
        try:
            return key, json.loads(json.dumps(parse(value)))  # As later stages will read it from a file.
        except (ValueError, SyntaxError, TypeError):
            continue
    return key, value


def _refuse_stored_paths(spec: EnvSpec, given: Mapping[str, Any]) -> None:
    """A stored argument such as MuJoCo's `xml_file` could make the environment open a file or module."""

    def points_outside(value: Any) -> bool:
        if isinstance(value, str):
            return any(mark in value for mark in "/\\:.") or os.path.isfile(value)  # noqa: PTH113
        parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        return any(points_outside(part) for part in parts)

    for key, value in spec.args.items():
        if key not in given and points_outside(value):
            raise OutlearnError(
                f"the input gives {spec.id} the argument {key}={value}, which may name another file; "
                f"if you trust it, add --env {spec.id}"
            )
