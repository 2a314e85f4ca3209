"""A person at the keyboard as an actor. Importing it imports pygame."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pygame

from outlearn.actors.keymap import NO_KEY, KeyboardFlags, Keymap, keymap_for
from outlearn.actors.rendering import RenderingEngine
from outlearn.actors.window import RESERVED_KEYS, Window
from outlearn.envs.actions import make_legal
from outlearn.envs.environment import Environment
from outlearn.errors import OutlearnError, UsageError
from outlearn.rollout.actor import Actor, Choice
from outlearn.rollout.engine import EngineFlags

HANDOVER_KEY = "tab"
STEP_KEY = "return"  # At speed 0, the learner needs a key that is not a takeover.


@dataclass
class Turn:
    """The state of one episode."""

    action: np.ndarray
    learner_memory: Any
    in_control: bool
    begun: bool = False


@dataclass(frozen=True)
class Keyboard:
    """Plays in `engine`, and raises the window's `Quit` and `Discard` from there.

    With a `learner`, that acts until the person presses an action key or Tab, and again after the next Tab.
    Only the person's steps are labelled.
    """

    engine: RenderingEngine
    window: Window
    keymap: Keymap
    learner: Actor | None = None

    def taking_over_from(self, learner: Actor, discards: bool = False) -> "Keyboard":
        legend = [*self.keymap.legend, (HANDOVER_KEY, "take over, or hand back")]
        legend += [] if self.window.speed else [(STEP_KEY, "one step")]
        self.window.listen([*self.keymap.keys, HANDOVER_KEY, STEP_KEY], legend, discards)
        return replace(self, learner=learner)

    def begin(self, rng: np.random.Generator) -> Turn:
        return Turn(self.keymap.rest, self.learner and self.learner.begin(rng), self.learner is None)

    def act(self, observations: Sequence[Any], memories: Sequence[Turn]) -> Choice:
        [turn] = memories
        if not turn.begun:
            turn.begun = True
            self.window.count_down("Starting")
        self.window.wait()
        handover = self.window.was_tapped(HANDOVER_KEY)
        while self.window.was_tapped(STEP_KEY):
            pass
        fresh = self.window.has_taps  # A key that is still held after handing back does not take over again.
        keys = self.window.take_keys()
        turn.in_control = not turn.in_control if handover else turn.in_control or fresh
        if self.learner is not None:
            self.window.notice = "You are in control" if turn.in_control else "The learner is in control"
            proposed = self.learner.act(observations, [turn.learner_memory]).actions
            if not turn.in_control:
                actions = make_legal(self.keymap.space, proposed)
                turn.action = np.asarray(actions[0])
                return Choice(actions, labelled=np.array([False]))
        turn.action = self.keymap.action(keys, turn.action)
        return Choice(np.array([turn.action]))


@contextmanager
def open_keyboard(
    environment: Environment,
    engine_flags: EngineFlags,
    flags: KeyboardFlags,
    seed: int,
    discards: bool = False,
) -> Iterator[Keyboard]:
    """With `discards`, the caller handles `Discard` as well as `Quit`."""
    name = environment.spec.id
    with (
        Window(f"outlearn: {name}", 1.0) as window,
        RenderingEngine(environment, engine_flags, seed) as engine,
    ):
        if engine.spaces.agents:
            raise OutlearnError(f"{name} is a team, and the keyboard plays one agent; use another policy")
        flags = replace(flags, keys=tuple(_with_known_key(text) for text in flags.keys))
        keymap = keymap_for(name, engine.spaces.action, flags.keys)
        window.speed = keymap.speed if flags.speed is None else flags.speed
        window.listen(keymap.keys, keymap.legend, discards)
        engine.viewers.append(window.show)
        yield Keyboard(engine, window, keymap)


def _with_known_key(text: str) -> str:
    """KEY=ACTION, with the key spelt as the window will report it."""
    key, equals, action = text.rpartition("=")
    if not equals or key.strip().lower() == NO_KEY:
        return text
    try:
        key = pygame.key.name(pygame.key.key_code(key.strip().lower()))
    except ValueError:
        raise UsageError(
            f"--key {text}: no key has that name; try a letter, a digit, left or space"
        ) from None
    if key in RESERVED_KEYS:
        raise UsageError(f"--key {text}: the window uses that key itself; choose another")
    return f"{key}={action}"
