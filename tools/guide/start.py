"""Where guide starts: the checkpoint given, a clone, or a new policy if there is nothing to imitate."""

from collections import deque
from dataclasses import dataclass

from outlearn.data.demos import Demos
from outlearn.data.reader import DemoFiles
from outlearn.envs.spaces import Spaces
from outlearn.errors import OutlearnError
from outlearn.learning.cloning import CloneSettings, Cloning
from outlearn.learning.screening import screen
from outlearn.policy.policy import Policy
from outlearn.training.run import Run


@dataclass(frozen=True)
class Start:
    policy: Policy
    demos: Demos | None  # The model learns from all of them, however badly they were played.
    skilled: bool  # Whether the policy has anything to lose.


def start_from(run: Run, files: DemoFiles, spaces: Spaces) -> Start:
    policy = run.starting_policy(spaces)
    _check_modellable(spaces, policy)
    demos = files.conformed(spaces, policy.observed) if files.parts else None
    if run.init:
        return Start(policy, demos, skilled=True)
    if demos and demos.episodes.labelled.any():
        screening = screen(policy, demos.episodes, CloneSettings(), run.seed, new=True)
        if not screening.all_noise:
            noise = screening.for_cloning
            deque(
                Cloning(policy, demos.episodes, CloneSettings(), run.seed, hold_out=True, noise=noise).run(),
                0,
            )
            return Start(policy, demos, skilled=True)
    return Start(run.starting_policy(spaces, "relu"), demos, skilled=False)


def _check_modellable(spaces: Spaces, policy: Policy) -> None:
    if spaces.agents:
        raise OutlearnError(
            f"the environment has a team of agents ({', '.join(spaces.agents)}), and guide models one; "
            "use outlearn-dapg or outlearn-ppo"
        )
    for name in policy.features.images:
        what = f"the observation {name!r} is an image" if name else "the observations are images"
        fix = "leave it out with --observe, or " if name else ""
        raise OutlearnError(
            f"{what} of shape {policy.features.shapes[name]}, and guide models vectors only; "
            f"{fix}use outlearn-dapg or outlearn-ppo"
        )
