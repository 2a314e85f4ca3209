"""What a Stable-Baselines3 zip holds, read as data."""

import base64
import io
import json
import re
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

from outlearn.envs.environment import EnvSpec
from outlearn.envs.spaces import Leaf, Spaces
from outlearn.errors import OutlearnError
from outlearn.files.pickles import load_plain
from outlearn.files.tensors import read_member, read_state_dict
from outlearn.files.versions import check_version

NOTE_MEMBER = "outlearn.json"
FORMAT = "outlearn.agent"
VERSION = 1
OWN_CODE = "load it in a function of your own, and name that as file.py:name"


@dataclass(frozen=True)
class Note:
    """What `outlearn-expert` adds to a zip. Stable-Baselines3 ignores it."""

    env: EnvSpec | None
    spaces: Spaces  # The environment's. The agent's own are these made flat, and counted from 0.
    seed: int
    settings: Mapping[str, Any]
    statistics: str | None  # The SHA-256 of its VecNormalize file, if it has one.

    def to_json(self) -> dict[str, Any]:
        described = {"env": self.env and self.env.to_json(), "spaces": self.spaces.to_json()}
        return {"format": FORMAT, "version": VERSION, **vars(self), **described}

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> "Note":
        check_version(stored, FORMAT, VERSION)
        env, spaces = EnvSpec.from_json(stored["env"]), Spaces.from_json(stored["spaces"])
        return Note(env, spaces, int(stored["seed"]), dict(stored["settings"]), stored["statistics"])


@dataclass(frozen=True)
class Agent:
    algorithm: str
    data: Mapping[str, Any]  # The model's attributes. Those that are not JSON are pickles in base64.
    weights: Mapping[str, np.ndarray]
    spaces: Spaces  # As the network sees them: images have their channels first.
    order: tuple[str, ...]  # Of the leaves in the network's input.
    note: Note | None

    @property
    def on_policy(self) -> bool:
        return self.algorithm in ("ppo", "a2c", "trpo")

    def option(self, name: str, default: Any) -> Any:
        """One of the policy's keyword arguments. A class is given as its repr."""
        return (self.data.get("policy_kwargs") or {}).get(name, default)

    def attribute(self, name: str) -> Any:
        return _decode(self.data.get(name))


def read_agent(path: Path) -> Agent:
    try:
        with zipfile.ZipFile(path) as archive:
            data = json.loads(read_member(archive, "data"))
            algorithm = _algorithm(data, archive.namelist())
            weights = read_state_dict(read_member(archive, "policy.pth"))
            noted = NOTE_MEMBER in archive.namelist()
            note = Note.from_json(json.loads(read_member(archive, NOTE_MEMBER))) if noted else None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError) as error:
        raise OutlearnError(f"the agent is cut short or damaged ({error}); copy it again") from error
    observation = _space(_decode(data["observation_space"]))
    order = tuple(map(str, observation.keys())) if isinstance(observation, Dict) else ("",)
    spaces = Spaces(observation, _space(_decode(data["action_space"])))
    return Agent(algorithm, data, weights, spaces, order, note)


def class_name(text: str) -> str:
    """The dotted name in a class's repr."""
    return re.sub(r"<class '(.*)'>", r"\1", text)


def is_picture(leaf: Leaf) -> bool:
    """Stable-Baselines3's idea of an image, which it scales to [0, 1] and gives its channels first."""
    if not isinstance(leaf, Box) or leaf.dtype != np.uint8 or len(leaf.shape) != 3:
        return False
    return bool((leaf.low == 0).all() and (leaf.high == 255).all())


def _algorithm(data: Mapping[str, Any], members: list[str]) -> str:
    if "policy.pth" not in members and "parameter_list" in members:
        raise OutlearnError(f"this agent is from the TensorFlow Stable Baselines, not version 3; {OWN_CODE}")
    module = data["policy_class"]["__module__"]
    package, _, family = module.removesuffix(".policies").partition(".")
    if package != "stable_baselines3" or family not in ("common", "ppo", "a2c", "dqn", "sac", "td3"):
        origin = "sb3-contrib" if package == "sb3_contrib" else "outside Stable-Baselines3"
        raise OutlearnError(f"its policy comes from {origin} ({module}), which is not supported; {OWN_CODE}")
    if family == "td3":
        return "ddpg" if data.get("target_noise_clip") == 0 else "td3"
    if family in ("dqn", "sac"):
        return str(family)
    return "ppo" if "clip_range" in data else "trpo" if "cg_max_steps" in data else "a2c"


def _decode(value: Any) -> Any:
    if isinstance(value, dict) and ":serialized:" in value:
        return load_plain(io.BytesIO(base64.b64decode(value[":serialized:"])))
    return value


def _space(stub: Any, inside: bool = False) -> Any:
    """From the attributes of a pickled space, which are alike in gym and Gymnasium."""
    kind, state = stub.name.rpartition(".")[2], stub.state
    if kind == "Dict" and not inside:
        return Dict([(key, _space(part, inside=True)) for key, part in state["spaces"].items()])
    if kind == "Box":
        return Box(state["low"], state["high"], dtype=state["low"].dtype.type)
    if kind == "MultiBinary":
        return MultiBinary(state["n"])
    if kind in ("Discrete", "MultiDiscrete") and not np.any(state.get("start", 0)):
        return Discrete(int(state["n"])) if kind == "Discrete" else MultiDiscrete(state["nvec"])
    what = f"{kind} space that does not start at 0" if "Discrete" in kind else f"{stub.name} space"
    raise OutlearnError(f"it has a {what}, which Stable-Baselines3 does not support; {OWN_CODE}")
