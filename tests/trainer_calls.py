"""The trainers, called in this process, and what their checkpoints hold."""

from pathlib import Path

from data_calls import call

from outlearn.files.checkpoint import policy_arrays, read_checkpoint
from outlearn.tools.collect.cli import main as collect_command
from outlearn.tools.dapg.cli import main as dapg_command
from outlearn.tools.eval.cli import main as eval_command
from outlearn.tools.ppo.cli import main as ppo_command


def ppo(*arguments):
    return call(ppo_command, [*arguments, "--workers", 1])


def dapg(*arguments):
    return call(dapg_command, [*arguments, "--workers", 1])


def record(*arguments):
    return call(collect_command, [*arguments, "--workers", 1])


def evaluation(*arguments, episodes=10):
    return call(eval_command, [*arguments, "--episodes", episodes, "--workers", 1])


def checkpoint(path):
    return read_checkpoint(Path(path))


def weights(path):
    return {name: array.tobytes() for name, array in policy_arrays(checkpoint(path).policy).items()}
