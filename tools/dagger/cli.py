"""outlearn-dagger"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from outlearn.actors.grammar import GRAMMAR, PolicyFlags, open_source
from outlearn.actors.keymap import KeyboardFlags
from outlearn.cli.command import Result, command
from outlearn.cli.flags import Count, demos_argument, flags, output_option
from outlearn.cli.progress import Progress, say
from outlearn.cost import Bill
from outlearn.data.demos import Demos, join
from outlearn.data.formats.native import write_demos
from outlearn.data.reader import ReadFlags, read_demos
from outlearn.envs.environment import EnvFlags, open_environment
from outlearn.errors import OutlearnError, UsageError
from outlearn.files.output import Output, claim
from outlearn.rollout.engine import Engine, EngineFlags
from outlearn.tools.dagger.aggregate import whole_episodes
from outlearn.tools.dagger.dagger import Figures, dagger
from outlearn.tools.dagger.expert import Expert
from outlearn.tools.dagger.explorer import Explorer, open_engines
from outlearn.tools.dagger.learner import DEMONSTRATED, Learner
from outlearn.tools.dagger.ledger import Ledger, open_ledger
from outlearn.tools.dagger.meter import open_meter
from outlearn.tools.dagger.settings import DaggerSettings, Plan
from outlearn.training.curve import Curve, CurveFlags
from outlearn.training.run import Run, RunFlags, training_run
from outlearn.training.start import ModelFlags


@command("outlearn-dagger")
@demos_argument(required=False)
@click.option("--expert", required=True, metavar="POLICY", help=f"Who labels: {GRAMMAR}.")
@click.option(
    "--labels", type=Count(1), required=True, help="Calls to the expert, at most; the steps it drives count."
)
@output_option("The checkpoint to write.")
@click.option(
    "--save-demos",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Also write DEMOS and this run's episodes, with their labels, as a demonstration file.",
)
@flags(
    settings=DaggerSettings,
    model=ModelFlags,
    policy_flags=PolicyFlags,
    keys=KeyboardFlags,
    env=EnvFlags,
    engine_flags=EngineFlags,
    reading=ReadFlags,
    curve=CurveFlags,
    run_flags=RunFlags,
)
def main(
    demos: tuple[Path, ...],
    expert: str,
    labels: int,
    output: Path,
    save_demos: Path | None,
    settings: DaggerSettings,
    model: ModelFlags,
    policy_flags: PolicyFlags,
    keys: KeyboardFlags,
    env: EnvFlags,
    engine_flags: EngineFlags,
    reading: ReadFlags,
    curve: CurveFlags,
    run_flags: RunFlags,
) -> Result:
    """Let the learner act, ask the expert what it would have done, and refit: DAgger on a label budget."""
    if save_demos and save_demos.resolve() in (output.resolve(), Path(f"{output}.partial").resolve()):
        raise UsageError(f"--save-demos {save_demos}: -o writes that file; choose another name")
    source = open_source(expert, policy_flags)
    if source.human:
        settings.check_for_a_person()
        if not save_demos:
            say("Your takeovers will train the policy; to keep them as well, add --save-demos FILE.")
    inputs = [*demos, *source.files]
    with training_run("dagger", output, inputs, model, run_flags) as run, ExitStack() as stack:
        saved = save_demos and stack.enter_context(
            claim(save_demos, [*inputs, model.init], force=run_flags.force)
        )
        files = read_demos(demos, reading)
        stored = [*files.envs, run.stored_env]
        environment = open_environment(env, *(stored if any(stored) else [source.env]))
        meter = stack.enter_context(open_meter(run.output.partial))
        engine: Engine
        local: Engine
        if source.human:
            from outlearn.actors.keyboard import open_keyboard  # Only now, as these import pygame.
            from outlearn.tools.dagger.takeovers import takeovers

            keyboard = stack.enter_context(open_keyboard(environment, EngineFlags(envs=1), keys, run.seed))
            engine = local = keyboard.engine
        else:
            engine, local = stack.enter_context(open_engines(environment, engine_flags, run.seed, meter))
            actor = source.actor(engine.spaces)
        spaces = engine.spaces
        policy = replace(run.starting_policy(spaces), critic=None)  # A critic describes the policy as it was.
        given = [files.conformed(spaces, None if saved else policy.observed)] if demos else []
        del files
        plan = Plan.of(settings, labels, len(spaces.agents), engine.time_limit, bool(demos or run.init))
        origin = {"expert": source.name, "stochastic": policy_flags.stochastic}
        origin |= {"human": True} if source.human else {}
        budgets = {"labels": labels, "steps": plan.steps, "envs": [engine.envs, local.envs]}
        bill = given[0].bill if given else Bill()
        run.describe(policy, engine.spec, bill, {**asdict(plan.settings), **origin, **budgets})

        with open_ledger(run, meter, spaces) as ledger:
            learner = _begin(run, ledger, plan, given)
            if source.human:
                rounds = takeovers(learner, keyboard, ledger, meter, plan)
            else:
                teacher = Expert(actor, source.has_memory, spaces, ledger, plan.labels, run.seed)
                rounds = dagger(learner, teacher, Explorer(engine, local, teacher, plan), plan, run.seed)
            with Curve(run, curve, plan.labels, engine) as points:
                _follow(rounds, run, ledger, points, plan)
            if not (len(learner.rounds) or run.init):
                raise OutlearnError(f"{output}: the expert gave no label, so there is nothing to learn from")
            kept = _keep_best_round(run, ledger)

        if saved:
            _save_aggregate(saved, given, run, ledger, engine, origin)
        latest = {name: value for point in run.curve for name, value in point.items() if value is not None}
        figures = {name: latest.get(name) for name in ("train_return", "imitation_loss", "action_error")}
        return run.finish(
            labels=ledger.calls, steps=ledger.steps, rounds=len(ledger.rounds), kept_round=kept, **figures
        )


def _begin(run: Run, ledger: Ledger, plan: Plan, given: list[Demos]) -> Learner:
    """The learner as the last finished round left it, or else as --init or a clone of DEMOS."""
    if ledger.rounds:
        run.restore(ledger.checkpoint(-1))
    learner = Learner(run.policy, plan.settings, run.seed, fresh=run.init is None)
    for each in given:
        learner.add(each.episodes, DEMONSTRATED)
    if not (ledger.rounds or run.init):
        learner.refit(DEMONSTRATED, last=True)
    return learner


def _follow(rounds: Iterator[Figures], run: Run, ledger: Ledger, curve: Curve, plan: Plan) -> None:
    """Play the rounds, and save and show each as it ends."""
    with Progress(plan.labels, "labels", shown := ledger.calls) as progress:
        for figures in rounds:
            run.spent, run.next_episode = ledger.spent, ledger.next_episode
            curve.add(ledger.calls, figures)
            ledger.end_round(run.unfinished({}))
            progress.advance(ledger.calls - shown, **{"return": figures["train_return"]})
            shown = ledger.calls


def _save_aggregate(
    target: Output, given: list[Demos], run: Run, ledger: Ledger, engine: Engine, origin: Mapping[str, Any]
) -> None:
    """It carries the checkpoint's own bill, so that the two count once when they meet again."""
    entry = {"tool": "dagger", **origin, "seed": run.seed}
    own = [Demos(whole_episodes(ledger.legs), engine.spaces, None, Bill(), [entry])] if ledger.legs else []
    if parts := [*given, *own]:
        with target.finish() as file:
            write_demos(file, replace(join(parts), env=engine.spec, bill=run.checkpoint().bill))


def _keep_best_round(run: Run, ledger: Ledger) -> int:
    """Go back to the policy with the best validation return, if any was measured. The later wins a tie."""
    scores = [
        (point["validation_return"], point["round"]) for point in run.curve if "validation_return" in point
    ]
    if not scores:
        return len(ledger.rounds)
    best = int(max(scores)[1])
    run.policy = ledger.checkpoint(best - 1).policy
    return best
