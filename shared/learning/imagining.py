"""How much `guide` computes by default. `report` needs this too, to tell a default from a choice."""

import math


def default_effort(real_steps: int) -> dict[str, int]:
    """For this many steps, demonstrations included."""
    root = math.sqrt(real_steps)
    return {"imagined": min(round(15_000 * root), 2_000_000), "model_updates": min(round(70 * root), 12_000)}
