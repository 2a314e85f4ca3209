"""Calling commands in this process, flags and all, which is many times quicker than starting them."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from commands import ENVS

from outlearn.cli.command import plain_json
from outlearn.data.columns import digest
from outlearn.data.reader import ReadFlags, read_demos
from outlearn.errors import OutlearnError
from outlearn.tools.bc.cli import main as bc_command
from outlearn.tools.collect.cli import main as collect_command
from outlearn.tools.data.cli import main as toolbox


def call(command, arguments):
    values = command.make_context(command.name, [str(each) for each in arguments]).params
    del values["as_json"]
    return plain_json(command.callback.__wrapped__(**values))


def data(name, *arguments):
    return call(toolbox.commands[name], arguments)


def bc(*arguments):
    return call(bc_command, arguments)


def refused(name, *arguments):
    with pytest.raises(OutlearnError) as caught:
        data(name, *arguments)
    return str(caught.value)


def collect(output, *arguments, env="CartPole-v1", episodes=3):
    fixed = ["--env", env, "--expert", "random", "--episodes", episodes, "--workers", 1, "-o", output]
    return call(collect_command, [*fixed, *arguments])


def collect_sides(output, observations, actions, *arguments):
    kinds = ["--env-arg", f"observations={observations}", "--env-arg", f"actions={actions}"]
    return collect(output, *kinds, *arguments, env=f"{ENVS}:Sides", episodes=2)


def read(path, **flags):
    return read_demos([Path(path)], ReadFlags(**flags)).parts[0]


def content(demos):
    return digest(demos.episodes.to_columns())


def write_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[name] = array
    return path


def steps(count=10):
    """The least that is demonstrations, in CartPole's spaces."""
    observations = np.random.default_rng(count).normal(size=(count, 4)).astype(np.float32)
    return {"observations": observations, "actions": np.arange(count) % 2}
