"""Playing episodes where they can be seen."""

import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from outlearn.data.episodes import Episodes
from outlearn.envs.environment import Environment
from outlearn.errors import OutlearnError, blaming
from outlearn.rollout.actor import Actor, Choice
from outlearn.rollout.engine import Engine, EngineFlags
from outlearn.rollout.stepper import Rollout

Viewer = Callable[[np.ndarray, float], None]  # Takes an RGB frame, and the frames in a second of real time.
_DEFAULT_FPS = 30


class RenderingEngine(Engine):
    """One episode at a time, in this process. The viewers get a frame before each step, and after the last.

    Each episode has a new instance, as in any engine, unless the flags ask for a single one.
    """

    def __init__(self, environment: Environment, flags: EngineFlags, seed: int) -> None:
        self.viewers: list[Viewer] = []
        self._environment = environment
        own = EngineFlags(envs=1 if flags.envs == 1 else 2, workers=1)
        super().__init__(environment, own, seed=seed, default_envs=2, make_env=self._make)

    def episodes(
        self, actor: Actor, seeds: Sequence[int], *, limit: int | None = None, keep: bool = True
    ) -> Iterator[Episodes]:
        for seed in seeds:
            for episode in super().episodes(_Shown(actor, self._show), [seed], limit=limit, keep=keep):
                self._show()
                yield episode

    def rollout(self, actor: Actor, steps: int, first_episode: int | None = None) -> Rollout:
        assert self.envs == 1, "a rollout would step both instances, and only one is shown"
        return super().rollout(_Shown(actor, self._show), steps, first_episode)

    def _make(self) -> Any:
        self._env = make_rendering(self._environment)
        return self._env

    def _show(self) -> None:
        if not self.viewers:
            return
        with blaming(f"rendering {self.spec.id}"):
            frame = np.asarray(self._env.render())
        if frame.ndim != 3 or frame.shape[2] not in (3, 4):
            raise OutlearnError(
                f"{self.spec.id} rendered no picture; make its render() return a (height, width, 3) array"
            )
        fps = getattr(self._env, "metadata", {}).get("render_fps") or _DEFAULT_FPS
        for viewer in self.viewers:
            viewer(np.ascontiguousarray(frame[:, :, :3], np.uint8), fps)


def make_rendering(environment: Environment) -> Any:
    """An instance that draws into arrays. A function that takes no `render_mode` must set that itself."""
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")  # Else pygame complains where there is no sound card.
    parameters = inspect.signature(environment.factory).parameters.values() if environment.factory else None
    asks = parameters is None or any(p.name == "render_mode" or p.kind == p.VAR_KEYWORD for p in parameters)
    env = environment.make(render_mode="rgb_array") if asks else environment.make()
    if not asks and getattr(env, "render_mode", None) != "rgb_array":
        env.close()
        raise OutlearnError(
            f"{environment.spec.id} cannot be shown; let it take render_mode='rgb_array', and draw"
        )
    return env


@dataclass(frozen=True)
class _Shown:
    actor: Actor
    show: Callable[[], None]

    def begin(self, rng: np.random.Generator) -> Any:
        return self.actor.begin(rng)

    def act(self, observations: Sequence[Any], memories: Sequence[Any]) -> Choice:
        self.show()
        return self.actor.act(observations, memories)
