"""An SB3 agent's VecNormalize statistics: whether it needs any, which file is its own, and what it holds."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from outlearn.actors.sb3_zip import Agent
from outlearn.actors.zoo import Zoo
from outlearn.envs.spaces import shape_of
from outlearn.errors import OutlearnError
from outlearn.files.kinds import Kind, kind_of
from outlearn.files.pickles import load_plain
from outlearn.files.versions import describing_damage, naming

NO_STATISTICS = Path("none")
_WORD = r"[-_.]?vec[-_]?(?:env[-_]?)?norm(?:ali[sz](?:e|er|ation))?(?:[-_]?stats)?[-_.]?"


@dataclass(frozen=True)
class Scale:
    mean: np.ndarray
    spread: np.ndarray
    clip: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum((values - self.mean) / self.spread, -self.clip), self.clip)


@dataclass(frozen=True)
class Statistics:
    scales: Mapping[str, Scale]  # By leaf; empty if only rewards were normalised.
    last: Mapping[str, np.ndarray]  # The raw observations at the time of saving.


def statistics_path(agent_path: Path) -> Path:
    """Where `outlearn-expert` writes them."""
    return agent_path.with_name(f"{agent_path.name.removesuffix('.zip')}_vecnormalize.pkl")


def read_statistics(path: Path, agent: Agent) -> Statistics:
    with naming(path), describing_damage("VecNormalize file"), path.open("rb") as file:
        state = getattr(load_plain(file), "state", None)
        if not isinstance(state, dict) or "clip_obs" not in state:
            raise OutlearnError("this holds no VecNormalize statistics; give what VecNormalize.save wrote")
        scales = {}
        for name, moments in _by_leaf(state["obs_rms"] if state["norm_obs"] else None).items():
            mean, variance = (np.asarray(moments.state[key], np.float64) for key in ("mean", "var"))
            leaf = agent.spaces.leaves.get(name)
            if not isinstance(leaf, Box) or {mean.shape, variance.shape} != {shape_of(leaf)}:
                raise OutlearnError(
                    f"these statistics have shape {mean.shape}, which does not fit the agent's observations; "
                    "name its own with --vecnormalize"
                )
            scales[name] = Scale(mean, np.sqrt(variance + state["epsilon"]), float(state["clip_obs"]))
        return Statistics(scales, _by_leaf(state.get("old_obs")))


def find_statistics(path: Path, agent: Agent, zoo: Zoo | None, named: Path | None) -> Path | None:
    """The agent's own statistics, or None if it acts on raw observations."""
    if named == NO_STATISTICS:
        return None
    if agent.note is not None and agent.note.statistics is not None:
        return _by_digest(path, agent.note.statistics, named)
    if named is not None:
        return named
    needed = _was_normalised(agent, zoo)
    if needed is False:
        return None
    stem = path.name.removesuffix(".zip")
    own = [*([zoo.folder] if zoo and zoo.folder != path.parent else []), path.parent / stem]
    found = [file for folder in own for file in _pickles(folder) if _owner(file) == ""]
    found += [file for file in _pickles(path.parent) if _owner(file) == stem]
    if found:
        return found[0]
    unowned = [file for file in _pickles(path.parent) if _owner(file) == ""]
    for file in unowned:
        if _saved_together(file, agent) or (len(unowned) == 1 and _is_alone(path)):
            return file
    if needed and unowned:
        raise OutlearnError(
            f"{path}: it was trained with VecNormalize, and {unowned[0]} may belong to another agent in that "
            "folder; name this agent's statistics with --vecnormalize"
        )
    if needed:
        raise _missing(path, zoo.folder / "vecnormalize.pkl" if zoo else statistics_path(path))
    return None


def _was_normalised(agent: Agent, zoo: Zoo | None) -> bool | None:
    """None where nothing tells."""
    if agent.note is not None:
        return False
    if zoo is not None and zoo.normalises is not None:
        return zoo.normalises
    seen, raw = _by_leaf(agent.attribute("_last_obs")), _by_leaf(agent.attribute("_last_original_obs"))
    if agent.on_policy:  # These keep the raw observation only under VecNormalize.
        return True if raw else False if seen else None
    # The others always keep it, but normalising may show in the type or the range of the one they saw.
    for name, leaf in agent.spaces.leaves.items():
        if isinstance(leaf, Box) and name in seen and name in raw:
            inside = [((each[name] >= leaf.low) & (each[name] <= leaf.high)).all() for each in (raw, seen)]
            if seen[name].dtype != raw[name].dtype or inside == [True, False]:
                return True
    return None


def _by_digest(path: Path, digest: str, named: Path | None) -> Path:
    usual = statistics_path(path)
    for file in [named] if named else sorted(_pickles(path.parent), key=lambda file: file != usual):
        with naming(file), file.open("rb") as opened:
            if hashlib.file_digest(opened, "sha256").hexdigest() == digest:
                return file
    if named or usual.exists():
        raise OutlearnError(
            f"{named or usual}: these are not the statistics that {path} was trained with; "
            "name its own with --vecnormalize"
        )
    raise _missing(path, usual)


def _missing(path: Path, expected: Path) -> OutlearnError:
    return OutlearnError(
        f"{path}: it was trained with VecNormalize, and its statistics {expected} are missing; restore them "
        "or name them with --vecnormalize FILE (`--vecnormalize none` if only rewards were normalised)"
    )


def _pickles(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("*.pkl") if file.is_file())


def _owner(file: Path) -> str | None:
    """What remains of a name without the word: model_vecnormalize_9_steps.pkl is for model_9_steps.zip."""
    parts = re.split(_WORD, file.stem, maxsplit=1, flags=re.IGNORECASE)
    return "_".join(filter(None, parts)) if len(parts) == 2 else None


def _is_alone(path: Path) -> bool:
    others = (file for file in path.parent.glob("*.zip") if file.is_file() and not file.samefile(path))
    return not any(kind_of(file) == Kind.AGENT for file in others)


def _saved_together(file: Path, agent: Agent) -> bool:
    """Whether the file's last raw observation, normalised, is the last that the agent saw."""
    try:
        statistics = read_statistics(file, agent)
    except OutlearnError:
        return False
    seen = _by_leaf(agent.attribute("_last_obs"))
    return bool(statistics.scales) and all(
        name in seen
        and name in statistics.last
        and np.shape(statistics.last[name]) == np.shape(seen[name])
        and np.allclose(scale(statistics.last[name]), seen[name], atol=1e-5)
        for name, scale in statistics.scales.items()
    )


def _by_leaf(value: Any) -> dict[str, Any]:
    return {} if value is None else value if isinstance(value, dict) else {"": value}
