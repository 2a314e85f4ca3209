"""outlearn-data export: to Minari, and to a program that needs only torch."""

import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from commands import outside
from data_calls import collect, collect_sides, data, read
from toy_envs import ACTIONS, OBSERVATIONS

import outlearn
from outlearn.cost import Bill
from outlearn.envs.spaces import Spaces
from outlearn.files.checkpoint import Checkpoint, write_checkpoint
from outlearn.policy.policy import Policy

KINDS = [
    ("offset", "box"),
    ("matrix", "unbounded"),
    ("discrete", "offset"),
    ("multidiscrete", "multibinary"),
    ("multibinary", "multidiscrete"),
    ("tuple", "discrete"),
    ("dict", "box"),
    ("rgba", "box"),
    ("frames", "unbounded"),
]


def load_with_minari(name, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path.cwd()))
    return pytest.importorskip("minari").load_dataset(name)


@pytest.mark.parametrize("kinds", KINDS)
def test_minari_loads_an_export_and_it_comes_back_byte_for_byte(kinds, monkeypatch):
    collect_sides("a.h5", *kinds, "--noise", 0.5)
    data("export", "a.h5", "-o", "sides-v0")
    data("convert", "sides-v0", "-o", "b.h5")
    assert Path("a.h5").read_bytes() == Path("b.h5").read_bytes()
    ours, theirs = read("a.h5"), load_with_minari("sides-v0", monkeypatch)
    assert (theirs.observation_space, theirs.action_space) == (ours.spaces.observation, ours.spaces.action)
    assert np.array_equal(theirs[1].actions, ours.episodes.actions[10:])
    for leaf, path in ours.spaces.paths.items():
        column = theirs[1].observations
        for key in path:
            column = column[key]
        assert np.array_equal(column[:-1], ours.episodes.observations[leaf][10:])
        assert np.array_equal(column[-1], ours.episodes.final_observations[leaf][1])


def test_minari_recovers_the_environment_and_its_settings(monkeypatch):
    collect("a.h5", "--env-arg", "g=3", "--max-episode-steps", 7, env="Pendulum-v1")
    for _ in range(2):  # The second replaces the first, as Make would have it.
        assert data("export", "a.h5", "-o", "swing")["dataset_id"] == "swing-v0"
    dataset = load_with_minari("swing", monkeypatch)
    env = dataset.recover_environment()
    assert (env.unwrapped.g, env.spec.max_episode_steps, dataset.spec.total_steps) == (3, 7, 21)


def test_a_foreign_file_keeps_its_source_through_minari():
    path = outside("demos/sb2_expert_cartpole.npz")
    data("export", path, "--env", "CartPole-v1", "-o", "pole-v0")
    assert read("pole-v0").bill == read(path).bill


def test_an_export_that_was_changed_is_a_new_source():
    collect("a.h5")
    data("export", "a.h5", "-o", "pole-v0")
    with h5py.File("pole-v0/data/main_data.hdf5", "a") as file:
        file["episode_0/observations"][0] = 0
    assert read("pole-v0").bill != read("a.h5").bill


def export_policy(observations, actions, observe=()):
    """A policy with random weights, and observations to try it on."""
    rng = np.random.default_rng(0)
    (seen, draw), (does, _) = OBSERVATIONS[observations], ACTIONS[actions]
    spaces, samples = Spaces(seen, does), [draw(index % 2, rng) for index in range(12)]
    policy = Policy.new(spaces, spaces.select(observe), (16,), rng)
    policy.features.observe(spaces.stack(samples))
    policy.network.layers[-1][0][:] *= 150
    with Path("p.safetensors").open("wb") as file:
        write_checkpoint(file, Checkpoint(policy, "bc", None, Bill(), 0))
    data("export", "p.safetensors", "-o", "p.pt2")
    return outlearn.load_policy("p.safetensors"), samples


@pytest.mark.parametrize("kinds", KINDS)
def test_the_program_acts_as_the_policy_does(kinds):
    import torch
    from torch.utils._pytree import tree_map

    policy, samples = export_policy(*kinds)
    program = torch.export.load("p.pt2").module()
    actions = np.array([program(tree_map(torch.as_tensor, each)).numpy() for each in samples])
    np.testing.assert_allclose(actions, [policy(each) for each in samples], rtol=1e-4, atol=1e-3)
    assert actions.dtype == policy.spaces.action.dtype and len(np.unique(actions, axis=0)) > 1


def test_the_program_runs_without_outlearn_on_the_keys_that_the_policy_sees():
    policy, samples = export_policy("dict", "offset", observe=["static", "hint"])
    assert str(Path(outlearn.__file__).parent).encode() not in Path("p.pt2").read_bytes()
    given = ", ".join(f"{key}=torch.tensor({samples[0][key].tolist()})" for key in ("static", "hint"))
    code = f"""import sys, torch
sys.modules["outlearn"] = None
print(int(torch.export.load("p.pt2").module()(dict({given}))))"""
    assert int(subprocess.check_output([sys.executable, "-c", code])) == policy(samples[0])
