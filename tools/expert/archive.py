"""A trained teacher as the bytes of an ordinary SB3 zip, and of its VecNormalize statistics."""

import hashlib
import io
import json
import pickle
import re
import zipfile
from dataclasses import asdict

import torch
from gymnasium.spaces import Box
from stable_baselines3 import PPO

from outlearn.actors.sb3_zip import NOTE_MEMBER, Note
from outlearn.envs.actions import centre_and_reach
from outlearn.envs.environment import EnvSpec
from outlearn.tools.expert.teacher import Teacher
from outlearn.tools.expert.view import saved_action_space


def pack(teacher: Teacher, env: EnvSpec) -> tuple[bytes, bytes | None]:
    """The zip, and the statistics if observations were normalised. The teacher cannot train on after this."""
    model, normaliser = teacher.model, teacher.normaliser
    space = model.action_space = normaliser.action_space = saved_action_space(teacher.spaces.action)
    if isinstance(model, PPO) and isinstance(space, Box):
        _fold_units(model, space)
    model.observation_space.seed(0)  # NatureCNN has drawn from it, unseeded, and its generator is saved.
    statistics = pickle.dumps(normaliser) if normaliser.norm_obs else None
    digest = hashlib.sha256(statistics).hexdigest() if statistics else None
    note = Note(env, teacher.spaces, teacher.seed, asdict(teacher.settings), digest)
    if statistics is None and isinstance(model, PPO):
        model._last_original_obs = None  # It would tell other readers to look for statistics.
    model.save(saved := io.BytesIO(), exclude=["start_time"])
    with zipfile.ZipFile(saved) as archive:
        members = {name: archive.read(name) for name in archive.namelist() if name != "system_info.txt"}
    members["data"] = re.sub(rb" at 0x[0-9a-fA-F]+", b"", members["data"])  # Addresses, in reprs for people.
    members[NOTE_MEMBER] = json.dumps(note.to_json()).encode()
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)  # Dated 1980.
    return packed.getvalue(), statistics


@torch.no_grad()
def _fold_units(model: PPO, space: Box) -> None:
    """It learnt in units of half the range; move those into its last layer. SAC rescales by itself."""
    layer = model.policy.action_net
    assert isinstance(layer, torch.nn.Linear)
    centre, reach = (torch.as_tensor(each.ravel()).to(layer.bias) for each in centre_and_reach(space))
    layer.weight.mul_(reach[:, None])
    layer.bias.mul_(reach).add_(centre)
    model.policy.log_std.add_(reach.log())
