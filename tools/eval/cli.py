"""outlearn-eval"""

import json
from contextlib import ExitStack
from pathlib import Path

import click

from outlearn.actors.grammar import PolicyFlags, open_source
from outlearn.actors.keymap import KeyboardFlags
from outlearn.cli.command import Result, command, plain_json
from outlearn.cli.flags import Count, flags, force_option, output_option, seed_option
from outlearn.envs.environment import EnvFlags, open_environment
from outlearn.errors import UsageError
from outlearn.files.output import claim
from outlearn.rollout.engine import EngineFlags
from outlearn.tools.eval.play import Job, ViewFlags, play_in_window, play_unseen
from outlearn.tools.eval.scores import score
from outlearn.tools.eval.video import filming


@command("outlearn-eval")
@click.argument("policy")
@click.option("--episodes", type=Count(1), default=100, show_default=True, help="Episodes to play.")
@output_option("Also write the result to this JSON file, for outlearn-report.", required=False)
@flags(policy_flags=PolicyFlags, view=ViewFlags, keys=KeyboardFlags, env=EnvFlags, engine_flags=EngineFlags)
@seed_option
@force_option
def main(
    policy: str,
    episodes: int,
    output: Path | None,
    policy_flags: PolicyFlags,
    view: ViewFlags,
    keys: KeyboardFlags,
    env: EnvFlags,
    engine_flags: EngineFlags,
    seed: int,
    force: bool,
) -> Result:
    """Score POLICY, with a confidence interval and what it cost to make.

    POLICY is a checkpoint, a Stable-Baselines3 zip, file.py:name, package.module:name, random or keyboard.
    """
    if output and view.video and output.resolve() == view.video.resolve():
        raise UsageError("-o and --video name the same file; give each its own")
    source = open_source(policy, policy_flags)
    with ExitStack() as stack:
        target = output and stack.enter_context(claim(output, source.files, force=force))
        environment = open_environment(env, source.env)
        cameras = [stack.enter_context(filming(view.video, source.files, force)).add] if view.video else []
        job = Job(source, environment, engine_flags, episodes, seed, cameras, view.video_episodes)
        played, spaces = play_in_window(job, keys) if view.render or source.human else play_unseen(job)
        result = {
            "policy": source.name,
            "method": source.method,
            "settings": {},
            "training_seed": None,
            **source.details,
            "env": environment.spec.to_json(),
            **(
                {"training_env": source.env.to_json()}
                if source.env and source.env != environment.spec
                else {}
            ),
            "stochastic": policy_flags.stochastic,
            **score(played, spaces.agents),
            "cost": source.cost.to_json(),
        }
        if target:
            with target.finish() as file:
                file.write(json.dumps(plain_json(result)).encode() + b"\n")
    return result
