"""From evaluation episodes to the figures that are reported."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from outlearn.data.episodes import UNKNOWN, Episodes

# Student's t at 97.5% for 1, 2, ... degrees of freedom. SciPy would double the start-up time for this.
_T_975 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)


def score(episodes: Episodes, agents: Sequence[str]) -> dict[str, Any]:
    returns = episodes.joint_returns
    spread = float(returns.std(ddof=1)) if len(returns) > 1 else 0.0
    mean = float(returns.mean())
    reach = t_quantile(len(returns) - 1) * spread / math.sqrt(len(returns)) if len(returns) > 1 else 0.0
    figures: dict[str, Any] = {
        "episodes": len(returns),
        "return_mean": mean,
        "return_std": spread,
        "return_ci95": [mean - reach, mean + reach] if len(returns) > 1 else [None, None],
    }
    if (episodes.successes != UNKNOWN).any():
        figures["success_rate"] = float((episodes.successes == 1).mean())
    if agents:
        acted = np.unique(episodes.agents)
        figures["agent_returns"] = {agents[i]: episodes.returns[episodes.agents == i].mean() for i in acted}
    first_of_each = np.flatnonzero(np.diff(episodes.joints, prepend=-1))
    return figures | {
        "returns": returns,
        "lengths": episodes.joint_lengths,
        "seeds": episodes.seeds[first_of_each],
    }


def t_quantile(freedom: int) -> float:
    """From the table, and beyond it from the Cornish-Fisher expansion, to three decimals."""
    if freedom <= len(_T_975):
        return _T_975[freedom - 1]
    return 1.959964 + 2.372272 / freedom + 2.822499 / freedom**2 + 2.555850 / freedom**3
