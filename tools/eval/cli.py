"""outlearn-eval"""

import json
from contextlib import ExitStack
from pathlib import Path

import click

from outlearn.actors.grammar import PolicyFlags, open_source
from outlearn.cli.command import Result, command, plain_json
from outlearn.cli.flags import Count, flags, force_option, output_option, seed_option
from outlearn.cli.progress import Progress
from outlearn.envs.environment import EnvFlags, open_environment
from outlearn.files.output import claim
from outlearn.rollout.engine import Engine, EngineFlags
from outlearn.rollout.evaluation import evaluate
from outlearn.tools.eval.scores import score

DEFAULT_ENVS = 32


@command("outlearn-eval")
@click.argument("policy")
@click.option("--episodes", type=Count(1), default=100, show_default=True, help="Episodes to play.")
@output_option("Also write the result to this JSON file, for outlearn-report.", required=False)
@flags(policy_flags=PolicyFlags, env=EnvFlags, engine_flags=EngineFlags)
@seed_option
@force_option
def main(
    policy: str,
    episodes: int,
    output: Path | None,
    policy_flags: PolicyFlags,
    env: EnvFlags,
    engine_flags: EngineFlags,
    seed: int,
    force: bool,
) -> Result:
    """Score POLICY, with a confidence interval and what it cost to make.

    POLICY is a checkpoint, a Stable-Baselines3 zip, file.py:name, package.module:name, random or keyboard.
    """
    source = open_source(policy, policy_flags)
    with ExitStack() as stack:
        target = output and stack.enter_context(claim(output, source.files, force=force))
        environment = open_environment(env, source.env)
        with Engine(environment, engine_flags, seed=seed, default_envs=DEFAULT_ENVS) as engine:
            actor = source.actor(engine.spaces)
            with Progress(episodes, "episodes") as progress:
                played = evaluate(engine, actor, episodes, seed, progress.advance)
        result = {
            "policy": source.name,
            "method": source.method,
            "settings": {},
            "training_seed": None,
            **source.details,
            "env": engine.spec.to_json(),
            "stochastic": policy_flags.stochastic,
            **score(played, engine.spaces.agents),
            "cost": source.cost.to_json(),
        }
        if target:
            with target.finish() as file:
                file.write(json.dumps(plain_json(result)).encode() + b"\n")
    return result
