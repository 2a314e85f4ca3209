"""Playing the evaluation episodes: unseen on every core, or in a window, and perhaps on video."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from outlearn.actors.grammar import Source
from outlearn.actors.keymap import KeyboardFlags
from outlearn.actors.rendering import RenderingEngine, Viewer, make_rendering
from outlearn.cli.progress import Progress
from outlearn.data.episodes import Episodes, concatenate
from outlearn.envs.environment import Environment
from outlearn.envs.spaces import Spaces
from outlearn.errors import OutlearnError
from outlearn.rollout.actor import Actor
from outlearn.rollout.engine import Engine, EngineFlags
from outlearn.rollout.evaluation import evaluate
from outlearn.seeds import Purpose, episode_seed
from outlearn.settings import setting

DEFAULT_ENVS = 32


@dataclass(frozen=True)
class ViewFlags:
    video: Path | None = setting(None, "Film the first episodes, as .mp4 or .gif.", metavar="FILE")
    video_episodes: int = setting(3, "How many to film.", low=1)
    render: bool = setting(False, "Show the episodes in a window.")


@dataclass(frozen=True)
class Job:
    source: Source
    environment: Environment
    engine_flags: EngineFlags
    episodes: int
    seed: int
    cameras: Sequence[Viewer]  # For the first `filmed` episodes.
    filmed: int


def play_unseen(job: Job) -> tuple[Episodes, Spaces]:
    """Filmed episodes are played a second time, so that rendering cannot touch the scores."""
    if job.cameras and job.engine_flags.envs == 1:  # The single instance has to serve for both.
        with RenderingEngine(job.environment, job.engine_flags, job.seed) as only:
            return concatenate(_in_order(job, only, job.source.actor(only.spaces), job.episodes)), only.spaces
    if job.cameras:
        make_rendering(job.environment).close()  # To fail now, if it is going to.
    with Engine(job.environment, job.engine_flags, seed=job.seed, default_envs=DEFAULT_ENVS) as engine:
        actor = job.source.actor(engine.spaces)
        with Progress(job.episodes, "episodes") as progress:
            played = evaluate(engine, actor, job.episodes, job.seed, progress.advance)
    if job.cameras:
        with RenderingEngine(job.environment, job.engine_flags, job.seed) as studio:
            list(_in_order(job, studio, actor, min(job.filmed, job.episodes)))
    return played, engine.spaces


def play_in_window(job: Job, flags: KeyboardFlags) -> tuple[Episodes, Spaces]:
    """If the person stops early, the episodes that were finished are the result."""
    from outlearn.actors.keyboard import open_keyboard  # Only now, as these import pygame.
    from outlearn.actors.window import Quit, Window

    actor: Actor
    played: list[Episodes] = []
    with ExitStack() as stack, suppress(Quit):
        if job.source.human:
            actor = keyboard = stack.enter_context(
                open_keyboard(job.environment, job.engine_flags, flags, job.seed)
            )
            window, engine = keyboard.window, keyboard.engine
        else:
            speed = 1.0 if flags.speed is None else flags.speed
            window = stack.enter_context(Window(f"outlearn: {job.source.name}", speed))
            window.listen(*((["space"], [("space", "step")]) if speed == 0 else ([], [])))
            engine = stack.enter_context(RenderingEngine(job.environment, job.engine_flags, job.seed))
            engine.viewers.append(window.play)
            actor = job.source.actor(engine.spaces)
        window.status = f"Played 0 of {job.episodes:,} episodes."
        for episode in _in_order(job, engine, actor, job.episodes):
            played.append(episode)
            score = episode.joint_returns[0]
            window.status = (
                f"Played {len(played):,} of {job.episodes:,} episodes.  The last scored {score:.1f}."
            )
    if not played:
        raise OutlearnError("the window was closed before any episode ended, so there is no score")
    return concatenate(played), engine.spaces


def _in_order(job: Job, engine: RenderingEngine, actor: Actor, count: int) -> Iterator[Episodes]:
    others = engine.viewers
    with Progress(count, "episodes") as progress:
        for index in range(count):
            engine.viewers = [*(job.cameras if index < job.filmed else ()), *others]
            yield from engine.episodes(actor, [episode_seed(Purpose.EVALUATION, job.seed, index)], keep=False)
            progress.advance()
