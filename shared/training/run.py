"""A training run as files see it: its claim on the output, its periodic saves, and its bill."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from outlearn.cli.command import Result, plain_json
from outlearn.cost import Bill, Cost
from outlearn.data.columns import digest
from outlearn.envs.environment import EnvSpec
from outlearn.envs.spaces import Spaces
from outlearn.errors import OutlearnError
from outlearn.files.checkpoint import Checkpoint, policy_arrays, read_checkpoint, write_checkpoint
from outlearn.files.jobs import check_same_job, fingerprints
from outlearn.files.output import Output, claim, replacing
from outlearn.policy.policy import Policy
from outlearn.settings import setting
from outlearn.training.start import ModelFlags, move_to, starting_policy

_SECONDS_BETWEEN_SAVES = 1.0
_SAVING_SHARE = 0.02  # Of the time, at most.


@dataclass(frozen=True)
class RunFlags:
    seed: int = setting(0, "Different seeds share no episodes.")
    resume: bool = setting(False, "Continue from OUTPUT.partial, if there is one.")
    force: bool = setting(False, "Discard a person's recording, or unfinished work that was paid for.")


class Run:
    """Made by `training_run`. Call `begin` once the spaces are known, `save` now and then, and `finish`."""

    def __init__(
        self, method: str, output: Output, inputs: Sequence[Path], model: ModelFlags, flags: RunFlags
    ) -> None:
        self.method, self.output, self.model, self.flags, self.seed = method, output, model, flags, flags.seed
        self.init = read_checkpoint(model.init) if model.init else None
        self._inputs = fingerprints([*inputs, model.init])
        self._next_save = 0.0
        self.saved: Checkpoint | None = None  # What is being resumed.
        self.curve: list[Mapping[str, Any]] = []
        self.spent = Cost()  # By this run, on top of what it inherits.
        self.next_episode = self.init.next_episode if self.init else 0

    @property
    def stored_env(self) -> EnvSpec | None:
        return self.init.env if self.init else None

    @property
    def cost(self) -> Cost:
        return self.inherited.total + self.spent

    def starting_policy(self, spaces: Spaces, activation: str = "tanh") -> Policy:
        """A clone generalises better with tanh; a policy that starts from rewards is quicker with ReLU."""
        return starting_policy(self.model, self.init, spaces, self.seed, activation)

    def describe(self, policy: Policy, env: EnvSpec | None, bill: Bill, settings: Mapping[str, Any]) -> None:
        """Say what is being trained, on what, and with which resolved settings."""
        self.policy, self.env = policy, env
        self.inherited = bill | self.init.bill if self.init else bill
        model = {"hidden": policy.network.layout.hidden, "observe": self.model.observe}
        self.settings = plain_json({**settings, **model, "init": self.init and self.init.method})
        job = {"tool": self.method, "seed": self.seed, "env": env and env.to_json(), "inputs": self._inputs}
        self.job = plain_json({**self.settings, **job})
        move_to(self.model.device, policy)

    def begin(self, policy: Policy, env: EnvSpec | None, bill: Bill, settings: Mapping[str, Any]) -> Policy:
        """`describe` the run. Gives the policy to train: the saved one, if this resumes a run."""
        self.describe(policy, env, bill, settings)
        if self.flags.resume and self.output.partial.exists():
            saved = read_checkpoint(self.output.partial)
            check_same_job(self.output.partial, saved.progress.get("job", {}), self.job)
            self.restore(saved)
        return self.policy

    def restore(self, saved: Checkpoint) -> None:
        self.saved, self.policy, self.curve = saved, saved.policy, list(saved.curve)
        self.spent, self.next_episode = Cost(**saved.progress["spent"]), saved.next_episode
        move_to(self.model.device, self.policy)

    def restore_learner(self, state: Mapping[str, np.ndarray]) -> None:
        """Assign what was saved, if anything was, into a learner's live arrays."""
        for name, array in state.items() if self.saved else ():
            assert self.saved is not None
            array[...] = self.saved.learner[name]

    def unfinished(self, learner: Mapping[str, np.ndarray]) -> Checkpoint:
        """The run so far, in the form that `restore` takes."""
        progress = {"job": self.job, "spent": self.spent.to_json()}
        return replace(self.checkpoint(), progress=progress, learner=learner)

    def save(self, learner: Mapping[str, np.ndarray]) -> None:
        """Write OUTPUT.partial, if it is time to. It is a checkpoint like any other."""
        if (now := time.monotonic()) >= self._next_save:
            checkpoint = self.unfinished(learner)
            with replacing(self.output.partial) as file:
                write_checkpoint(file, checkpoint)
            self._next_save = now + max(_SECONDS_BETWEEN_SAVES, (time.monotonic() - now) / _SAVING_SHARE)

    def checkpoint(self) -> Checkpoint:
        arrays = policy_arrays(self.policy)
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise OutlearnError(
                "training produced NaN; lower --lr, and check the scale of rewards and actions"
            )
        own = Bill({digest(arrays, self.job)[:16]: self.spent} if self.spent != Cost() else {})
        curve = plain_json(self.curve)
        return Checkpoint(
            self.policy,
            self.method,
            self.env,
            self.inherited | own,
            self.seed,
            self.settings,
            curve,
            self.next_episode,
        )

    def finish(self, **figures: Any) -> Result:
        checkpoint = self.checkpoint()
        with self.output.finish() as file:
            write_checkpoint(file, checkpoint)
        return {"method": self.method, **figures, "cost": checkpoint.bill.total.to_json()}


@contextmanager
def training_run(
    method: str, output: Path, inputs: Sequence[Path], model: ModelFlags, flags: RunFlags
) -> Iterator[Run]:
    with (
        claim(output, [*inputs, model.init], force=flags.force, resume=flags.resume) as claimed,
        np.errstate(over="ignore", invalid="ignore"),  # NaN is caught, and reported in one line.
    ):
        yield Run(method, claimed, inputs, model, flags)
