"""What `info` says of demonstrations and of checkpoints."""

from typing import Any

from outlearn.data.demos import Demos
from outlearn.data.episodes import UNKNOWN
from outlearn.envs.spaces import Spaces, describe
from outlearn.files.checkpoint import Checkpoint


def describe_demos(demos: Demos) -> dict[str, Any]:
    episodes = demos.episodes
    returns, lengths, rewarded = episodes.joint_returns, episodes.joint_lengths, episodes.has_rewards.all()
    judged = episodes.successes[episodes.successes != UNKNOWN]
    arrays = {f"observations/{name}".rstrip("/"): column for name, column in episodes.observations.items()}
    arrays["actions"] = episodes.actions
    return {
        "kind": "demonstrations",
        **demos.summary(),
        **{
            f"return_{name}": getattr(returns, name)() if rewarded else None for name in ("std", "min", "max")
        },
        "length_min": lengths.min(),
        "length_max": lengths.max(),
        "success_rate": judged.mean() if judged.size else None,
        "labelled_rows": episodes.labelled.sum(),
        "env": demos.env and demos.env.to_json(),
        **_spaces(demos.spaces),
        "arrays": {name: f"{column.dtype} {column.shape}" for name, column in arrays.items()},
        "origin": list(demos.origin),
    }


def describe_checkpoint(checkpoint: Checkpoint) -> dict[str, Any]:
    policy = checkpoint.policy
    return {
        "kind": "checkpoint",
        **checkpoint.describe(),
        **_spaces(policy.spaces),
        "observed": [name for name in policy.observed if name],
        "hidden": policy.network.layout.hidden,
        "parameters": policy.network.layout.size,
        "has_value_function": policy.critic is not None,
        "finished": not checkpoint.progress,
        "curve_points": len(checkpoint.curve),
    }


def _spaces(spaces: Spaces | None) -> dict[str, Any]:
    return {
        "observation_space": spaces and describe(spaces.observation),
        "action_space": spaces and describe(spaces.action, bounds=True),
        **({"agents": spaces.agents} if spaces and spaces.agents else {}),
    }
