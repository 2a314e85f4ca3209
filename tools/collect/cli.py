"""outlearn-collect"""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from outlearn.actors.grammar import GRAMMAR, PolicyFlags, open_source
from outlearn.actors.keymap import KeyboardFlags
from outlearn.cli.command import Result, command, plain_json
from outlearn.cli.flags import Count, Number, flags, force_option, output_option, resume_option, seed_option
from outlearn.cli.progress import Progress
from outlearn.data.demos import join
from outlearn.data.episodes import Episodes
from outlearn.data.formats.native import describe_demos, write_demos
from outlearn.data.formats.recording import assemble, record_episode, recorded
from outlearn.data.reader import ReadFlags, read_demos
from outlearn.envs.environment import EnvFlags, open_environment
from outlearn.errors import OutlearnError, UsageError
from outlearn.files.jobs import check_same_job, fingerprints
from outlearn.files.journal import Journal
from outlearn.files.output import claim
from outlearn.rollout.actor import Actor
from outlearn.rollout.engine import Engine, EngineFlags
from outlearn.tools.collect.collect import Demonstrator, Plan, record

DEFAULT_ENVS = 32


@command("outlearn-collect")
@click.option("--expert", required=True, metavar="POLICY", help=f"Who acts: {GRAMMAR}.")
@click.option("--episodes", type=Count(1), help="Episodes to record.")
@click.option("--steps", type=Count(1), help="Steps to record, exactly; the last episode is cut short.")
@output_option("The demonstration file to write.")
@click.option(
    "--noise",
    type=Number(0),
    default=0.0,
    help="Disturb the executed action, and keep the expert's as its label: the chance of a random discrete "
    "action, or the standard deviation of a continuous one in half-ranges.",
)
@click.option("--append", is_flag=True, help="Add new episodes to OUTPUT.")
@flags(policy=PolicyFlags, keys=KeyboardFlags, env=EnvFlags, engine_flags=EngineFlags)
@seed_option
@resume_option
@force_option
def main(
    expert: str,
    episodes: int | None,
    steps: int | None,
    output: Path,
    noise: float,
    append: bool,
    policy: PolicyFlags,
    keys: KeyboardFlags,
    env: EnvFlags,
    engine_flags: EngineFlags,
    seed: int,
    resume: bool,
    force: bool,
) -> Result:
    """Record an expert's episodes as a demonstration file."""
    if (episodes is None) == (steps is None):
        raise UsageError("give either --episodes or --steps")
    source = open_source(expert, policy)
    with claim(output, source.files, force=force, resume=resume, append=append) as target:
        earlier = read_demos([output] if append and output.exists() else [], ReadFlags())
        environment = open_environment(env, *(earlier.envs or [source.env]))
        if any(stored not in (None, environment.spec) for stored in earlier.envs):
            raise OutlearnError(f"{output}: it was recorded in another environment; choose another output")
        with ExitStack() as stack:
            engine: Engine
            chooser: Actor
            if source.human:
                from outlearn.actors.keyboard import open_keyboard  # Only now, as these import pygame.
                from outlearn.tools.collect.by_hand import record_by_hand

                person = stack.enter_context(
                    open_keyboard(environment, engine_flags, keys, seed, discards=True)
                )
                engine, chooser = person.engine, person
            else:
                engine = stack.enter_context(
                    Engine(environment, engine_flags, seed=seed, default_envs=DEFAULT_ENVS)
                )
                chooser = source.actor(engine.spaces)
            before = [earlier.conformed(engine.spaces)] if earlier.parts else []
            actor = Demonstrator(chooser, engine.spaces.action, noise)
            plan = Plan(
                episodes, steps, seed, {seed for each in before for seed in each.episodes.seeds.tolist()}
            )
            origin = {"tool": "collect", "expert": source.name, "seed": seed, "noise": noise}
            origin |= {"stochastic": policy.stochastic, **({"human": True} if source.human else {})}
            job = {**origin, "episodes": episodes, "steps": steps, "env": engine.spec.to_json()}
            job = plain_json({**job, "inputs": fingerprints([*source.files, *earlier.paths])})
            header = {**describe_demos(engine.spaces, engine.spec, [origin]), "job": job}
            with Journal(target.partial, header, resume=resume) as journal:
                check_same_job(target.partial, journal.header["job"], job)
                fill = partial(_fill, journal, engine, actor, plan)
                if source.human:
                    record_by_hand(person.window, journal, plan, fill)
                else:
                    for _ in fill():
                        pass
                demos = replace(join([*before, assemble(header, journal.records)]), env=engine.spec)
        with target.finish() as file:
            write_demos(file, demos)
    return demos.summary()


def _fill(journal: Journal, engine: Engine, actor: Demonstrator, plan: Plan) -> Iterator[Episodes]:
    """Record what the journal lacks, and yield each episode once it is written."""
    done = {index: record.note["steps"] for index, record in recorded(journal.records).items()}
    counted = (
        (plan.episodes, "episodes", len(done))
        if plan.episodes
        else (plan.steps or 0, "steps", sum(done.values()))
    )
    with Progress(*counted) as progress:
        for index, episode in record(engine, actor, plan, done):
            record_episode(journal, index, episode)
            progress.advance(1 if plan.episodes else episode.steps)
            yield episode
