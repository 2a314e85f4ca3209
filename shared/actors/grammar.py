"""POLICY: one grammar for experts and for what is evaluated."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from outlearn.actors.scripted import CodeActor, RandomActor
from outlearn.cost import Cost
from outlearn.envs.environment import EnvSpec
from outlearn.envs.spaces import Spaces
from outlearn.envs.usercode import load_callable, portable_name
from outlearn.errors import OutlearnError, UsageError
from outlearn.files.checkpoint import read_checkpoint
from outlearn.files.kinds import Kind, kind_of
from outlearn.files.versions import naming
from outlearn.rollout.actor import Actor
from outlearn.settings import setting

KEYBOARD = "keyboard"
GRAMMAR = "a checkpoint, a Stable-Baselines3 zip, file.py:name, package.module:name, random or keyboard"


@dataclass(frozen=True)
class PolicyFlags:
    stochastic: bool = setting(False, "Sample actions, instead of taking the most likely one.")
    vecnormalize: Path | None = setting(
        None,
        "An SB3 agent's VecNormalize statistics, or `none`. Default: those found beside it.",
        metavar="FILE",
    )
    wrapped: bool = setting(False, "--env already has the wrappers that an RL Zoo agent's config.yml lists.")


@dataclass(frozen=True)
class Source:
    """A POLICY that has been opened, before it has met an environment."""

    name: str  # Without folders, for files and reports.
    method: str
    actor: Callable[[Spaces], Actor]  # Refuses spaces that do not fit.
    env: EnvSpec | None = None
    cost: Cost = field(default_factory=Cost)  # Of making it. `eval` reports this; nothing inherits it.
    details: Mapping[str, Any] = field(default_factory=dict)  # Settings and training seed, where known.
    files: tuple[Path, ...] = ()  # What it was read from: never overwritten, and unchanged on --resume.
    has_memory: bool = False  # It must see every step of an episode, in order.
    human: bool = False  # It has no `actor`: `keyboard.open_keyboard` gives one, with an engine of its own.


def open_source(name: str, flags: PolicyFlags) -> Source:
    """Open a POLICY, as far as that can be done without an environment."""
    path = Path(name)
    with naming(name):
        kind = kind_of(path) if path.exists() else None
    if kind == Kind.AGENT:
        from outlearn.actors.sb3 import open_agent

        return open_agent(path, flags)
    if flags.vecnormalize:
        raise UsageError(f"--vecnormalize is for a Stable-Baselines3 zip, and {name} is not one")
    if name == "random":
        return Source(name, "random", lambda spaces: RandomActor(spaces.action))
    if name == KEYBOARD:
        from outlearn.actors.window import require_display  # Only now, as it imports pygame.

        require_display()
        return Source(name, "human", _needs_a_window, has_memory=True, human=True)
    if kind == Kind.CHECKPOINT:
        return _open_checkpoint(path, flags.stochastic)
    if kind is None and ":" in name:
        where = name.rpartition(":")[0]
        return Source(
            portable_name(name),
            "script",
            lambda spaces: CodeActor(name, spaces.action),
            files=(Path(where),) if where.endswith(".py") else (),
            has_memory=inspect.isclass(load_callable(name)),
        )
    raise OutlearnError(f"{name}: {f'this is {kind.value}' if kind else 'no such file'}; give {GRAMMAR}")


def _needs_a_window(spaces: Spaces) -> Actor:
    raise UsageError(f"{KEYBOARD} cannot be used here; record with it in outlearn-collect")


def _open_checkpoint(path: Path, stochastic: bool) -> Source:
    checkpoint = read_checkpoint(path)

    def actor(spaces: Spaces) -> Actor:
        with naming(path):
            return checkpoint.policy.fitted_to(spaces).actor(stochastic)

    details = checkpoint.describe()
    return Source(
        path.name, checkpoint.method, actor, checkpoint.env, checkpoint.bill.total, details, (path,)
    )
