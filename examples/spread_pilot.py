"""A scripted teacher for `mpe2.simple_spread_v4`: `--expert examples/spread_pilot.py:act`.

Each agent works out, from its own observation, the same cheapest assignment of agents to landmarks, and
steers to its own landmark while braking.
"""

from itertools import permutations

import numpy as np

STAY, LEFT, RIGHT, DOWN, UP = range(5)
BRAKING = 0.3
CLOSE_ENOUGH = 0.05


def act(observation: np.ndarray) -> int:
    agents = len(observation) // 6
    velocity, _, *relative = observation.reshape(-1, 2)  # Landmarks, then other agents, seen from this one.
    landmarks = np.array(relative[:agents])
    positions = np.array([np.zeros(2), *relative[agents : 2 * agents - 1]])
    distances = np.linalg.norm(positions[:, None] - landmarks, axis=2).tolist()
    assignment = min(
        permutations(range(agents)),
        key=lambda targets: sum(distances[agent][target] for agent, target in enumerate(targets)),
    )
    x, y = landmarks[assignment[0]] - BRAKING * velocity
    if max(abs(x), abs(y)) < CLOSE_ENOUGH:
        return STAY
    if abs(x) > abs(y):
        return RIGHT if x > 0 else LEFT
    return UP if y > 0 else DOWN
