"""Actors that are code: a user's function or class, and random play."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from outlearn.envs.actions import illegal_rows, make_legal, random_action
from outlearn.envs.spaces import Leaf, describe, shape_of
from outlearn.envs.usercode import load_callable
from outlearn.errors import OutlearnError, blaming
from outlearn.rollout.actor import Choice
from outlearn.rollout.lanes import snapshot


@dataclass(frozen=True)
class CodeActor:
    """A function of one observation, or a class with one instance for each episode, called the same way."""

    name: str
    space: Leaf

    def __reduce__(self) -> tuple[Any, ...]:
        return CodeActor, (self.name, self.space)  # A worker imports the code for itself.

    @cached_property
    def _code(self) -> Any:
        return load_callable(self.name)

    def begin(self, rng: np.random.Generator) -> Any:
        if not inspect.isclass(self._code):
            return self._code
        with blaming(f"the policy {self.name}"):
            instance = self._code()
        if not callable(instance):
            raise OutlearnError(f"{self.name}: give the class a method __call__(self, observation)")
        return instance

    def act(self, observations: Sequence[Any], memories: Sequence[Any]) -> Choice:
        with blaming(f"the policy {self.name}"):
            answers = [
                snapshot(ask(snapshot(each))) for ask, each in zip(memories, observations, strict=True)
            ]
        if (actions := self._legal(answers)) is None:
            wrong = next((answer for answer in answers if self._legal([answer]) is None), None)
            if wrong is None and all(answer is not None for answer in answers):  # Each is legal; shapes vary.
                return Choice(np.concatenate([self._legal([answer]) for answer in answers]))
            raise OutlearnError(
                f"the policy {self.name} returned {' '.join(repr(wrong).split())[:200]}, "
                f"which is not in {describe(self.space, bounds=True)}; make it return one legal action"
            )
        return Choice(actions)

    def _legal(self, answers: Sequence[Any]) -> np.ndarray | None:
        try:
            values = np.array(answers).reshape(len(answers), *shape_of(self.space))
        except (ValueError, TypeError, RuntimeError):
            return None
        if values.dtype.kind not in "biuf" or illegal_rows(self.space, values).any():
            return None
        return make_legal(self.space, values)


@dataclass(frozen=True)
class RandomActor:
    space: Leaf

    def begin(self, rng: np.random.Generator) -> np.random.Generator:
        return rng

    def act(self, observations: Sequence[Any], memories: Sequence[np.random.Generator]) -> Choice:
        return Choice(make_legal(self.space, np.array([random_action(self.space, rng) for rng in memories])))
