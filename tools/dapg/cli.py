"""outlearn-dapg"""

from dataclasses import asdict
from pathlib import Path

import click

from outlearn.cli.command import Result, command
from outlearn.cli.flags import Count, demos_argument, flags, output_option
from outlearn.data.reader import ReadFlags, read_demos
from outlearn.envs.environment import EnvFlags, open_environment
from outlearn.learning.ppo import PPO
from outlearn.learning.recipes import PPOSettings
from outlearn.rollout.engine import Engine, EngineFlags
from outlearn.tools.dapg.term import DemonstrationTerm, TermSettings
from outlearn.tools.dapg.tutor import DemonstratedValues
from outlearn.training.curve import CurveFlags
from outlearn.training.demonstrated import start_from
from outlearn.training.reinforcement import DEFAULT_ENVS, reinforce
from outlearn.training.run import RunFlags, training_run
from outlearn.training.start import ModelFlags


@command("outlearn-dapg")
@demos_argument()
@click.option("--steps", type=Count(0), required=True, help="Environment steps to take, exactly.")
@output_option("The checkpoint to write.")
@flags(
    env=EnvFlags,
    model=ModelFlags,
    term_settings=TermSettings,
    settings=PPOSettings,
    reading=ReadFlags,
    engine_flags=EngineFlags,
    curve=CurveFlags,
    run_flags=RunFlags,
)
def main(
    demos: tuple[Path, ...],
    steps: int,
    output: Path,
    env: EnvFlags,
    model: ModelFlags,
    term_settings: TermSettings,
    settings: PPOSettings,
    reading: ReadFlags,
    engine_flags: EngineFlags,
    curve: CurveFlags,
    run_flags: RunFlags,
) -> Result:
    """Improve on the behaviour in DEMOS with PPO and a demonstration term. Without --init, clone it first."""
    with training_run("dapg", output, demos, model, run_flags) as run:
        files = read_demos(demos, reading)
        environment = open_environment(env, *files.envs, run.stored_env)
        with Engine(environment, engine_flags, seed=run.seed, default_envs=DEFAULT_ENVS) as engine:
            policy = run.starting_policy(engine.spaces)
            data = files.conformed(engine.spaces, policy.observed)
            start = start_from(run, policy, data, engine.spaces)
            recipe = settings.resolved(
                steps, engine.envs, policy, skilled=start.skilled, same_widths=bool(model.hidden)
            )
            term_settings = term_settings.resolved(steps, continuous=bool(policy.log_std.size))
            described = {"steps": steps, "envs": engine.envs, **asdict(term_settings), **asdict(recipe)}
            policy = run.begin(start.policy, engine.spec, data.bill, described)
            term = DemonstrationTerm(data.episodes, start.noise, term_settings, run.seed)
            tutor = DemonstratedValues(data.episodes, start.noise, term_settings, recipe.tutoring, run.seed)
            return reinforce(run, engine, PPO(policy, recipe, steps, run.seed, term, tutor), steps, curve)
