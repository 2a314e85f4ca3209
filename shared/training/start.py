"""Where a trainer starts: a checkpoint, or a new policy."""

from dataclasses import dataclass
from pathlib import Path

from outlearn.envs.spaces import Spaces
from outlearn.errors import UsageError
from outlearn.files.checkpoint import Checkpoint
from outlearn.files.versions import naming
from outlearn.policy.policy import Policy
from outlearn.seeds import generator
from outlearn.settings import setting

DEFAULT_HIDDEN = (64, 64)


@dataclass(frozen=True)
class ModelFlags:
    init: Path | None = setting(None, "Start from this checkpoint, and inherit its cost.", metavar="CKPT")
    hidden: tuple[int, ...] | None = setting(
        None, "Widths of the hidden layers, or none for a linear policy. Default: 64,64."
    )
    observe: tuple[str, ...] = setting(
        (), "A key of Dict observations that the policy sees; repeats. Default: all.", metavar="KEY"
    )
    device: str = setting("cpu", "Where networks are trained, such as cuda. Rollouts always use the CPU.")


def starting_policy(
    flags: ModelFlags, init: Checkpoint | None, spaces: Spaces, seed: int, activation: str
) -> Policy:
    if init is None:
        hidden = DEFAULT_HIDDEN if flags.hidden is None else flags.hidden
        return Policy.new(spaces, spaces.select(flags.observe), hidden, generator(seed, "policy"), activation)
    with naming(flags.init or ""):
        policy = init.policy.fitted_to(spaces)
        if flags.hidden not in (None, hidden := policy.network.layout.hidden):
            raise UsageError(f"its hidden layers are {','.join(map(str, hidden)) or 'none'}; drop --hidden")
        if flags.observe and spaces.select(flags.observe) != policy.observed:
            raise UsageError(f"it observes {', '.join(policy.observed)}; drop --observe")
    return policy


def move_to(device: str, policy: Policy) -> None:
    if device != "cpu":
        from outlearn.policy.autograd import check_device

        check_device(device)
    policy.network.device = device
    if policy.critic is not None:
        policy.critic.network.device = device
