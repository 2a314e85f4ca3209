"""What OUTPUT.partial holds besides the policy: the model, the referee, and every real step paid for."""

import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from outlearn.cost import Bill
from outlearn.files.checkpoint import Checkpoint, pack, unpack
from outlearn.tools.guide.guide import Guide
from outlearn.tools.guide.referee import Referee
from outlearn.tools.guide.states import Transitions

_POLICIES = ("proven", "latest")


def state_of(guide: Guide) -> dict[str, np.ndarray]:
    arrays = _under("model", guide.model.state) | _under("data", vars(guide.data[guide.demo_rows :]))
    referee: dict[str, Any] = dict(vars(guide.referee))
    for name in _POLICIES:
        referee[name], weights = pack(Checkpoint(referee[name], "guide", None, Bill(), 0))
        arrays |= _under(name, weights)
    notes = json.dumps({"referee": referee, "fitted_rows": guide.fitted_rows})
    return {**arrays, "notes": np.frombuffer(notes.encode(), np.uint8)}


def restore(guide: Guide, arrays: Mapping[str, np.ndarray]) -> None:
    """Bring a new `guide` to the saved state."""
    for name, array in guide.model.state.items():
        array[...] = arrays[f"model.{name}"]
    guide.data += Transitions(*(arrays[f"data.{field.name}"] for field in fields(Transitions)))
    notes = json.loads(arrays["notes"].tobytes())
    referee, guide.fitted_rows = notes["referee"], notes["fitted_rows"]
    for name in _POLICIES:
        weights = {key.removeprefix(f"{name}."): arrays[key] for key in arrays if key.startswith(f"{name}.")}
        referee[name] = unpack(referee[name], weights).policy
    guide.referee = Referee(**referee)


def _under(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}
