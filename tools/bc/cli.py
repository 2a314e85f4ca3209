"""outlearn-bc"""

from dataclasses import asdict
from pathlib import Path

from outlearn.cli.command import Result, command
from outlearn.cli.flags import demos_argument, flags, output_option
from outlearn.cli.progress import Progress
from outlearn.data.reader import ReadFlags, read_demos
from outlearn.envs.environment import EnvFlags
from outlearn.learning.cloning import CloneSettings, Cloning
from outlearn.learning.screening import screen
from outlearn.training.curve import Curve, LogFlags
from outlearn.training.run import Run, RunFlags, training_run
from outlearn.training.start import ModelFlags


@command("outlearn-bc")
@demos_argument()
@output_option("The checkpoint to write.")
@flags(
    model=ModelFlags,
    settings=CloneSettings,
    env=EnvFlags,
    reading=ReadFlags,
    log=LogFlags,
    run_flags=RunFlags,
)
def main(
    demos: tuple[Path, ...],
    output: Path,
    model: ModelFlags,
    settings: CloneSettings,
    env: EnvFlags,
    reading: ReadFlags,
    log: LogFlags,
    run_flags: RunFlags,
) -> Result:
    """Clone the behaviour in DEMOS, by maximising the likelihood of the expert's actions."""
    with training_run("bc", output, demos, model, run_flags) as run:
        files = read_demos(demos, reading)
        spaces, spec = files.find_spaces(env, run.stored_env)
        policy = run.starting_policy(spaces)
        data = files.conformed(spaces, policy.observed)
        del files  # Only the checked copy of the data is needed from here on.
        screening = screen(policy, data.episodes, settings, run.seed, new=run.init is None)
        policy.critic = None  # It describes the policy as it was.
        labels = int(data.episodes.labelled.sum())
        settings = settings.resolved(labels, bool(policy.features.images))
        policy = run.begin(policy, spec, data.bill, asdict(settings))
        cloning = Cloning(
            policy, data.episodes, settings, run.seed, hold_out=True, noise=screening.for_cloning
        )
        _fit(run, cloning, log)
        latest = {name: value for point in run.curve for name, value in point.items()}
        return run.finish(
            labels=labels,
            updates=settings.updates,
            loss=latest.get("loss"),
            held_out_loss=latest.get("held_out_loss"),
            label_noise=screening.share,
            episodes_ignored=screening.ignored,
        )


def _fit(run: Run, cloning: Cloning, log: LogFlags) -> None:
    run.restore_learner(cloning.state)
    total, done = cloning.settings.updates or 0, cloning.updates
    with Curve(run, log, total) as curve, Progress(total, "updates", done) as progress:
        for figures in cloning.run():
            updates = int(figures.pop("updates"))
            progress.advance(updates - done, loss=figures["loss"])
            if curve.is_due(done := updates) or "held_out_loss" in figures:
                curve.add(done, figures)
            run.save(cloning.state)
