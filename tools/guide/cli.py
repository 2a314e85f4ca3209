"""outlearn-guide"""

from dataclasses import asdict
from pathlib import Path

import click

from outlearn.cli.command import Result, command
from outlearn.cli.flags import Count, demos_argument, flags, output_option
from outlearn.cli.progress import Progress, say
from outlearn.cost import Bill, Cost
from outlearn.data.reader import ReadFlags, read_demos
from outlearn.envs.environment import EnvFlags, open_environment
from outlearn.rollout.engine import Engine, EngineFlags
from outlearn.tools.guide.guide import Guide
from outlearn.tools.guide.modellable import check_modellable
from outlearn.tools.guide.saves import restore, state_of
from outlearn.tools.guide.settings import GuideSettings, Plan
from outlearn.tools.guide.trials import Trials
from outlearn.training.curve import Curve, CurveFlags
from outlearn.training.demonstrated import start_from
from outlearn.training.run import Run, RunFlags, training_run
from outlearn.training.start import ModelFlags


@command("outlearn-guide")
@demos_argument(required=False)
@click.option("--steps", type=Count(0), required=True, help="Real environment steps to take, exactly.")
@output_option("The checkpoint to write.")
@flags(
    env=EnvFlags,
    model=ModelFlags,
    settings=GuideSettings,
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
    settings: GuideSettings,
    reading: ReadFlags,
    engine_flags: EngineFlags,
    curve: CurveFlags,
    run_flags: RunFlags,
) -> Result:
    """Improve a policy inside a learned model of the environment, to spare real steps.

    It starts from --init, or else from a clone of DEMOS, or else from scratch.
    """
    with training_run("guide", output, demos, model, run_flags) as run:
        files = read_demos(demos, reading)
        environment = open_environment(env, *files.envs, run.stored_env)
        with Engine(environment, engine_flags, seed=run.seed, default_envs=1) as engine:
            policy, skilled = run.starting_policy(engine.spaces), run.init is not None
            check_modellable(engine.spaces, policy)
            data = files.conformed(engine.spaces, policy.observed) if demos else None
            if not skilled and data and data.episodes.labelled.any():
                start = start_from(run, policy, data, engine.spaces)
                policy, skilled = start.policy, start.skilled
            elif not skilled:
                policy = run.starting_policy(engine.spaces, "relu")
            episodes, bill = (data.episodes, data.bill) if data else (None, Bill())
            plan = settings.resolved(steps, episodes.steps if episodes else 0, skilled)
            run.begin(policy, engine.spec, bill, {"envs": engine.envs, **asdict(plan)})
            guide = Guide(policy, episodes, plan, run.seed)
            if run.saved:
                restore(guide, run.saved.learner)
            _train(run, guide, engine, plan, curve)
            return _finish(run, guide, steps)


def _train(run: Run, guide: Guide, engine: Engine, plan: Plan, flags: CurveFlags) -> None:
    trials = Trials(engine, plan.steps, plan.rounds, run.seed, run.spent.env_steps, run.next_episode)
    with Curve(run, flags, plan.steps, engine) as curve, Progress(plan.steps, "steps", trials.steps) as bar:
        if not run.curve:
            curve.add(0, {})
        while trials.left:
            figures = guide.round(trials)
            returns = {"return": figures["train_return"], "imagined": figures.get("imagined_return")}
            bar.advance(trials.steps - run.spent.env_steps, **returns)
            run.policy, run.next_episode = guide.policy, trials.next_episode
            run.spent = Cost(env_steps=trials.steps)
            curve.add(trials.steps, figures)
            run.save(state_of(guide))


def _finish(run: Run, guide: Guide, steps: int) -> Result:
    rounds = run.curve[1:]
    played = [point for point in rounds if point["train_return"] is not None]
    if not guide.changed:
        say("No new policy held up in real episodes, so the one that the run began with is kept.")
    return run.finish(
        steps=steps,
        rounds=len(rounds),
        fallbacks=sum(point["fell_back"] for point in rounds),
        changed=guide.changed,
        **{name: played[-1].get(name) if played else None for name in ("train_return", "imagined_return")},
    )
