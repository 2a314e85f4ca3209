"""What OUTPUT.partial holds besides the policy: the model, the referee, and every real step paid for."""

import json
from collections.abc import Mapping
from dataclasses import fields

import numpy as np

from outlearn.cost import Bill
from outlearn.files.checkpoint import Checkpoint, pack, unpack
from outlearn.tools.guide.guide import Guide
from outlearn.tools.guide.referee import Referee
from outlearn.tools.guide.states import Transitions


def state_of(guide: Guide) -> dict[str, np.ndarray]:
    arrays = _under("model", guide.model.state) | _under("data", vars(guide.data[guide.demo_rows :]))
    referee, headers = dict(vars(guide.referee)), {}
    policies = {"proven": referee.pop("proven"), "latest": referee.pop("latest"), "learner": guide.learner}
    for name, policy in policies.items():
        headers[name], weights = pack(Checkpoint(policy, "guide", None, Bill(), 0))
        arrays |= _under(name, weights)
    notes = {
        "referee": referee,
        "policies": headers,
        "fitted_rows": guide.fitted_rows,
        "lessons": guide.lessons,
    }
    return {**arrays, "notes": np.frombuffer(json.dumps(notes).encode(), np.uint8)}


def restore(guide: Guide, arrays: Mapping[str, np.ndarray]) -> None:
    """Bring a new `guide` to the saved state."""
    for name, array in guide.model.state.items():
        array[...] = arrays[f"model.{name}"]
    guide.data += Transitions(*(arrays[f"data.{field.name}"] for field in fields(Transitions)))
    notes, policies = json.loads(arrays["notes"].tobytes()), {}
    for name, header in notes["policies"].items():
        weights = {key.removeprefix(f"{name}."): arrays[key] for key in arrays if key.startswith(f"{name}.")}
        policies[name] = unpack(header, weights).policy
    guide.learner, guide.lessons = policies["learner"], notes["lessons"]
    guide.fitted_rows = notes["fitted_rows"]
    guide.referee = Referee(policies["proven"], policies["latest"], **notes["referee"])


def _under(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}
