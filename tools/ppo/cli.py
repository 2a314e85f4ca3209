"""outlearn-ppo"""

from dataclasses import asdict
from pathlib import Path

import click

from outlearn.cli.command import Result, command
from outlearn.cli.flags import Count, flags, output_option
from outlearn.cost import Bill
from outlearn.envs.environment import EnvFlags, open_environment
from outlearn.learning.ppo import PPO
from outlearn.learning.recipes import PPOSettings
from outlearn.rollout.engine import Engine, EngineFlags
from outlearn.training.curve import CurveFlags
from outlearn.training.reinforcement import DEFAULT_ENVS, reinforce
from outlearn.training.run import RunFlags, training_run
from outlearn.training.start import ModelFlags


@command("outlearn-ppo")
@click.option("--steps", type=Count(0), required=True, help="Environment steps to take, exactly.")
@output_option("The checkpoint to write.")
@flags(
    env=EnvFlags,
    model=ModelFlags,
    settings=PPOSettings,
    engine_flags=EngineFlags,
    curve=CurveFlags,
    run_flags=RunFlags,
)
def main(
    steps: int,
    output: Path,
    env: EnvFlags,
    model: ModelFlags,
    settings: PPOSettings,
    engine_flags: EngineFlags,
    curve: CurveFlags,
    run_flags: RunFlags,
) -> Result:
    """Learn from rewards with PPO, from scratch or from a checkpoint."""
    with training_run("ppo", output, [], model, run_flags) as run:
        environment = open_environment(env, run.stored_env)
        with Engine(environment, engine_flags, seed=run.seed, default_envs=DEFAULT_ENVS) as engine:
            policy = run.starting_policy(engine.spaces, "relu")
            recipe = settings.resolved(
                steps, engine.envs, policy, skilled=run.init is not None, same_widths=bool(model.hidden)
            )
            described = {"steps": steps, "envs": engine.envs, **asdict(recipe)}
            policy = run.begin(policy, engine.spec, Bill(), described)
            return reinforce(run, engine, PPO(policy, recipe, steps, run.seed), steps, curve)
