"""Periodic saves in OUTPUT.partial: tensors and plain values, which load with no code run."""

import pickle
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3 import SAC

from outlearn.errors import OutlearnError
from outlearn.files.jobs import check_same_job
from outlearn.files.output import replacing
from outlearn.files.versions import naming
from outlearn.tools.expert.teacher import Teacher

SECONDS_BETWEEN_SAVES = 5.0
_REPLAY_COLUMNS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")


class Saves:
    def __init__(self, path: Path, teacher: Teacher, job: Mapping[str, Any]) -> None:
        self._path, self._teacher, self._job = path, teacher, job
        self._due = time.monotonic() + SECONDS_BETWEEN_SAVES

    def save_if_due(self) -> None:
        if (start := time.monotonic()) < self._due:
            return
        model = self._teacher.model
        state = {
            "job": self._job,
            "parameters": model.get_parameters(),
            "temperature": getattr(model, "log_ent_coef", None),
            "counts": {name: np.asarray(getattr(*at)).item() for name, at in self._counts().items()},
            "arrays": {name: torch.as_tensor(array) for name, array in self._arrays().items()},
        }
        with replacing(self._path) as file:
            torch.save(state, file)
        self._due = start + max(SECONDS_BETWEEN_SAVES, 20 * (time.monotonic() - start))

    def restore(self) -> None:
        model = self._teacher.model
        with naming(self._path):
            try:
                state = torch.load(self._path, map_location="cpu", weights_only=True)
                job = dict(state["job"])
            except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError) as error:
                raise OutlearnError("this is damaged, or another tool's; start without --resume") from error
        check_same_job(self._path, job, self._job)
        model.set_parameters(state["parameters"], device=model.device)
        if isinstance(model, SAC) and model.log_ent_coef is not None:
            model.log_ent_coef.data.copy_(state["temperature"])
        for name, (owner, attribute) in self._counts().items():
            setattr(owner, attribute, state["counts"][name])
        for name, array in self._arrays().items():
            array[...] = state["arrays"][name].numpy()

    def _moments(self) -> dict[str, Any]:
        normaliser = self._teacher.normaliser
        return {"returns": normaliser.ret_rms, **_named("seen", getattr(normaliser, "obs_rms", {}))}

    def _counts(self) -> dict[str, tuple[Any, str]]:
        """Where each single number lives."""
        model = self._teacher.model
        counts: dict[str, tuple[Any, str]] = {name: (each, "count") for name, each in self._moments().items()}
        counts |= {name: (self._teacher.normaliser.ret_rms, name) for name in ("mean", "var")}
        counts |= {name: (model, name) for name in ("num_timesteps", "_n_updates")}
        if isinstance(model, SAC):
            counts |= {name: (model.replay_buffer, name) for name in ("pos", "full")}
        return {**counts, "episodes": (self._teacher, "episodes_begun")}

    def _arrays(self) -> dict[str, np.ndarray]:
        """Views of the observations' statistics, and of the filled part of SAC's replay buffer."""
        seen = {name: each for name, each in self._moments().items() if name != "returns"}
        arrays = {
            f"{name}/{key}": getattr(each, key) for name, each in seen.items() for key in ("mean", "var")
        }
        if replay := getattr(self._teacher.model, "replay_buffer", None):
            for column in _REPLAY_COLUMNS:
                parts = _named(column, getattr(replay, column))
                arrays |= {name: part[: replay.size()] for name, part in parts.items()}
        return arrays


def _named(prefix: str, value: Any) -> dict[str, Any]:
    return (
        {f"{prefix}/{key}": part for key, part in value.items()}
        if isinstance(value, dict)
        else {prefix: value}
    )
