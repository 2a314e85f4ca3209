"""What guide cannot model."""

from outlearn.envs.spaces import Spaces
from outlearn.errors import OutlearnError
from outlearn.policy.policy import Policy


def check_modellable(spaces: Spaces, policy: Policy) -> None:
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
