"""Where dapg and guide start: a checkpoint, a clone, or a new policy if there is nothing to imitate."""

from dataclasses import dataclass

import numpy as np

from outlearn.cli.progress import Progress
from outlearn.data.demos import Demos
from outlearn.envs.spaces import Spaces
from outlearn.learning.cloning import CloneSettings, Cloning
from outlearn.learning.screening import screen
from outlearn.policy.policy import Policy
from outlearn.seeds import generator
from outlearn.training.run import Run
from outlearn.training.start import DEFAULT_HIDDEN, move_to


@dataclass(frozen=True)
class Start:
    policy: Policy
    noise: np.ndarray  # For each episode, the share of its labels that are random.
    skilled: bool  # Whether the policy has anything to lose.


def start_from(run: Run, policy: Policy, demos: Demos, spaces: Spaces) -> Start:
    """`policy` is the run's starting policy, which is trained in place if it is to be the clone."""
    # A checkpoint may have memorised these very labels, noise and all, so a new policy is the judge.
    judge = Policy.new(spaces, policy.observed, DEFAULT_HIDDEN, generator(run.seed, "policy"))
    move_to(run.model.device, judge := judge if run.init else policy)
    screening = screen(judge, demos.episodes, CloneSettings(), run.seed, new=True)
    if run.init:
        only_cloned_noise = screening.all_noise and run.init.bill == demos.bill
        return Start(policy, screening.noise, skilled=not only_cloned_noise)
    if screening.all_noise:
        return Start(run.starting_policy(spaces, "relu"), screening.noise, skilled=False)
    cloning = Cloning(policy, demos.episodes, CloneSettings(), run.seed, hold_out=True, noise=screening.noise)
    with Progress(cloning.settings.updates or 0, "cloning updates") as progress:
        done = 0
        for figures in cloning.run():
            progress.advance(cloning.updates - done, loss=figures["loss"])
            done = cloning.updates
    return Start(policy, screening.noise, skilled=True)
