"""The loop of `ppo` and `dapg`: roll out, update, record, save."""

from statistics import fmean

from outlearn.cli.command import Result
from outlearn.cli.progress import Progress
from outlearn.cost import Cost
from outlearn.learning.ppo import PPO
from outlearn.rollout.engine import Engine
from outlearn.training.curve import Curve, CurveFlags
from outlearn.training.run import Run

DEFAULT_ENVS = 8


def reinforce(run: Run, engine: Engine, learner: PPO, steps: int, flags: CurveFlags) -> Result:
    """Take exactly `steps` steps, less those that a resumed run has taken already, and write the result."""
    run.restore_learner(learner.state)
    done, first_episode = run.spent.env_steps, run.next_episode
    size = learner.recipe.rollout_steps * engine.envs
    returns: list[float] = []
    with Curve(run, flags, steps, engine) as curve, Progress(steps, "steps", done) as progress:
        if not run.curve:
            curve.add(0, {})
        for index, start in enumerate(range(done, steps, size)):
            done = min(start + size, steps)
            actor = learner.explorer.actor(stochastic=True)
            rollout = engine.rollout(actor, done - start, None if index else first_episode)
            figures = learner.update(rollout.episodes, start, rollout.returns)
            run.spent, run.next_episode = Cost(env_steps=done), max(run.next_episode, rollout.next_episode)
            returns += rollout.returns
            progress.advance(done - start, **({"return": fmean(returns)} if returns else {}))
            if curve.is_due(done):
                curve.add(done, {"train_return": fmean(returns) if returns else None, **figures})
                returns.clear()
            run.save(learner.state)
    recent = [point["train_return"] for point in run.curve if point.get("train_return") is not None][-10:]
    return run.finish(steps=steps, train_return=fmean(recent) if recent else None)
