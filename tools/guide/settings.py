"""Guide's settings. Defaults follow from the amount of data and the starting policy, never the task."""

from dataclasses import asdict, dataclass, replace

from outlearn.learning.imagining import default_effort
from outlearn.learning.recipes import MIN_HORIZON
from outlearn.settings import setting


@dataclass(frozen=True)
class Plan:
    """The settings, resolved. Pairs hold a value at the start and at the end of the run."""

    steps: int
    rounds: int
    imagined: int
    model_updates: int
    members: int
    horizon: int
    kl: float
    caution: float
    gamma: float
    limited: bool  # Whether 1 / (1 − γ) is held within the time limit.
    lr: float
    entropy: tuple[float, float]  # In imagination, as a share of the largest possible.
    std: tuple[float, float]  # The same for continuous actions, in half-ranges. Less for over 2 components.
    exploring: float  # The share of the budget in which real actions are sampled.
    vouching: bool  # Whether the model has a say in which policy is proven. It is blind to rare failures.

    def discount(self, time_limit: float) -> float:
        """Values that are mostly about the time after the limit would drown what happens before it."""
        return min(self.gamma, 1 - 1 / max(MIN_HORIZON, time_limit)) if self.limited else self.gamma


@dataclass(frozen=True)
class GuideSettings:
    rounds: int | None = setting(
        None, "At most this many rounds. Default: one for each 200 steps, from 4 to 20.", low=1
    )
    imagined: int | None = setting(
        None, "Imagined steps over the whole run. Default: chosen from the amount of data.", low=1
    )
    model_updates: int | None = setting(None, "Gradient steps of each network of the model, likewise.", low=1)
    members: int = setting(3, "Networks in the ensemble.", low=2)
    horizon: int = setting(600, "The longest imagined episode.", low=1)
    kl: float = setting(1.0, "How far one lesson in the model may move the policy.", low=1e-4)
    caution: float | None = setting(
        None, "How much doubtful steps and bad endings are feared. Default: 1, or 0 from scratch."
    )
    gamma: float | None = setting(
        None, "Discount. Default: 0.999, or 0.99 from scratch; less under a short time limit.", high=1
    )
    lr: float = setting(2e-3, "The policy's learning rate, falling to 0 in each lesson.")

    def resolved(self, steps: int, demo_steps: int, skilled: bool) -> Plan:
        effort = default_effort(steps + demo_steps)
        plan = Plan(
            steps=steps, rounds=min(max(steps // 200, 4), 20),
            imagined=effort["imagined"], model_updates=effort["model_updates"],
            members=self.members, horizon=self.horizon, kl=self.kl, caution=1.0,
            gamma=0.999, limited=self.gamma is None,
            lr=self.lr, entropy=(0.55, 0.4), std=(0.6, 0.6), exploring=0.0, vouching=False,
        )  # fmt: skip
        if not skilled:  # With nothing to lose, what the model does not know is worth a visit.
            plan = replace(
                plan, caution=0.0, gamma=0.99, entropy=(0.7, 0.5), std=(0.6, 0.3),
                exploring=0.3, vouching=True,
            )  # fmt: skip
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return replace(plan, **given)
