"""The loop of `ppo` and `dapg`: roll out, update, check, record, save."""

from statistics import fmean

from outlearn.cli.command import Result
from outlearn.cli.progress import Progress
from outlearn.cost import Cost
from outlearn.learning.ppo import PPO
from outlearn.rollout.engine import Engine
from outlearn.training.checks import Checks
from outlearn.training.curve import Curve, CurveFlags
from outlearn.training.run import Run

DEFAULT_ENVS = 8


def reinforce(run: Run, engine: Engine, learner: PPO, steps: int, flags: CurveFlags) -> Result:
    """Take exactly `steps` steps, less those that a resumed run has taken already, and write the result."""
    checks = Checks(engine, learner, steps, run.seed)
    run.restore_learner(state := learner.state | checks.state)
    done, size = run.spent.env_steps, learner.recipe.rollout_steps * engine.envs
    afresh = True  # No episode is under way.
    returns: list[float] = []
    with Curve(run, flags, steps, engine) as curve, Progress(steps, "steps", done) as progress:
        if not run.curve:
            curve.add(0, {})
        while (start := done) < steps:
            done = min(start + size, steps)
            actor = learner.explorer.actor(stochastic=True)
            rollout = engine.rollout(actor, done - start, run.next_episode if afresh else None)
            figures = learner.update(rollout.episodes, start, rollout.returns)
            done += (checked := checks.judge(done))
            afresh = bool(checked) and engine.envs == 1
            run.spent, run.next_episode = Cost(env_steps=done), max(run.next_episode, rollout.next_episode)
            returns += rollout.returns
            progress.advance(done - start, **({"return": fmean(returns)} if returns else {}))
            if curve.is_due(done):
                curve.add(done, {"train_return": fmean(returns) if returns else None, **figures})
                returns.clear()
            run.save(state)
    recent = [point["train_return"] for point in run.curve if point.get("train_return") is not None][-10:]
    return run.finish(steps=steps, train_return=fmean(recent) if recent else None)
