"""outlearn-expert"""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

from outlearn.actors.sb3_statistics import statistics_path
from outlearn.cli.command import Result, command, plain_json
from outlearn.cli.flags import flags, force_option, output_option, resume_option, seed_option
from outlearn.cli.progress import Progress
from outlearn.cost import Cost
from outlearn.envs.environment import EnvFlags, open_environment
from outlearn.files.output import claim, replacing
from outlearn.tools.expert.settings import TeacherSettings


@command("outlearn-expert")
@output_option("The SB3 zip to write. Its statistics go beside it, as NAME_vecnormalize.pkl.")
@flags(settings=TeacherSettings, env=EnvFlags)
@seed_option
@resume_option
@force_option
def main(
    output: Path, settings: TeacherSettings, env: EnvFlags, seed: int, resume: bool, force: bool
) -> Result:
    """Train a Stable-Baselines3 teacher for --env."""
    environment = open_environment(env)
    code = [*env.all_imports, (env.env or "").rpartition(":")[0]]
    with (
        claim(output, code, force=force, resume=resume) as target,
        claim(statistics_path(target.path), code, force=force) as beside,
    ):
        # Only now, as these import torch.
        from outlearn.policy.autograd import check_device
        from outlearn.tools.expert.archive import pack
        from outlearn.tools.expert.saves import Saves
        from outlearn.tools.expert.teacher import Teacher

        check_device(settings.device)
        with closing(Teacher(environment, settings, seed)) as teacher:
            model, resolved = teacher.model, asdict(teacher.settings)
            job = plain_json({**resolved, "device": None, "seed": seed, "env": environment.spec.to_json()})
            saves = Saves(target.partial, teacher, job)
            if resume and target.partial.exists():
                saves.restore()
            with Progress(teacher.steps, "steps", shown := model.num_timesteps) as progress:

                def between_rollouts() -> None:
                    nonlocal shown
                    recent = fmean(teacher.returns) if teacher.returns else None
                    progress.advance(model.num_timesteps - shown, **{"return": recent})
                    shown = model.num_timesteps
                    saves.save_if_due()

                teacher.train(between_rollouts)
            agent, statistics = pack(teacher, environment.spec)
        with target.finish() as file:  # The zip gets its name last, since Make looks only at that.
            file.write(agent)
            file.flush()
            if statistics:
                with replacing(beside.path) as other:
                    other.write(statistics)
        if not statistics:
            beside.path.unlink(missing_ok=True)  # They were those of the agent that this one replaces.
    return {
        "method": f"sb3-{settings.algo}",
        "settings": resolved,
        "training_seed": seed,
        "env": environment.spec.to_json(),
        "training_return": fmean(teacher.returns) if teacher.returns else None,
        "statistics": beside.path if statistics else None,
        "cost": Cost(env_steps=model.num_timesteps).to_json(),
    }
