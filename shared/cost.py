"""The bill: what a file cost, kept by source so that a source counts once however often it re-enters."""

from collections.abc import Mapping
from dataclasses import asdict, astuple, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Cost:
    demo_steps: int = 0
    expert_labels: int = 0
    env_steps: int = 0

    def __post_init__(self) -> None:
        if not all(isinstance(count, int) and count >= 0 for count in astuple(self)):
            raise ValueError(f"{self} does not hold counts")

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))

    def to_json(self) -> dict[str, int]:
        return asdict(self)


@dataclass(frozen=True)
class Bill:
    """Costs by source. A source is a recording or a training run, named by a digest of what it produced."""

    sources: Mapping[str, Cost] = field(default_factory=dict)

    def __or__(self, other: "Bill") -> "Bill":
        return Bill({**self.sources, **other.sources})

    @property
    def total(self) -> Cost:
        return sum(self.sources.values(), Cost())

    def to_json(self) -> dict[str, Any]:
        sources = {name: cost.to_json() for name, cost in sorted(self.sources.items())}
        return {"cost": self.total.to_json(), "sources": sources}

    @staticmethod
    def from_json(metadata: Mapping[str, Any]) -> "Bill":
        return Bill({name: Cost(**cost) for name, cost in metadata["sources"].items()})
