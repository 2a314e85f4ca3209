"""A teacher's settings."""

from dataclasses import dataclass, replace
from typing import Literal

from outlearn.settings import setting

_DEFAULTS = {
    "ppo": {"steps": 500_000, "envs": 16, "hidden": (64, 64), "lr": 2e-3, "gamma": 0.999},
    "sac": {"steps": 50_000, "envs": 1, "hidden": (256, 256), "lr": 1e-3, "gamma": 0.99},
}
_LR_FOR_IMAGES = 3e-4


@dataclass(frozen=True)
class TeacherSettings:
    algo: Literal["ppo", "sac"] = setting("ppo", "SAC needs continuous actions, and takes fewer steps.")
    steps: int = setting(None, "Environment steps, at most. Default: 500k for PPO, 50k for SAC.", low=2)
    envs: int = setting(
        None, "Environments side by side. 1 builds a single instance, once. Default: 16 or 1.", low=1
    )
    hidden: tuple[int, ...] = setting(None, "Widths of the hidden layers. Default: 64,64 or 256,256.")
    lr: float = setting(None, "Learning rate at the start. Default: 2e-3 or 1e-3; 3e-4 with images.")
    gamma: float = setting(None, "Discount; PPO's rises to it from 0.99. Default: 0.999 or 0.99.", high=1)
    device: str = setting("cpu", "Where the networks are, such as cuda.")

    def resolved(self, images: bool) -> "TeacherSettings":
        defaults = _DEFAULTS[self.algo] | ({"lr": _LR_FOR_IMAGES} if images else {})
        full = replace(self, **{key: value for key, value in defaults.items() if getattr(self, key) is None})  # type: ignore[arg-type]
        return replace(full, envs=min(full.envs, full.steps // 2))  # PPO needs two steps from each.
