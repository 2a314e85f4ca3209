"""A small team whose right answers are known."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Relay(ParallelEnv):
    """Each agent sees its own side, and earns 1 for naming it. They leave after 2, 4 and 6 steps."""

    possible_agents = ("first", "second", "third")

    def __init__(self, odd_one=False):
        self.odd_one = odd_one

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,), np.float32)

    def action_space(self, agent):
        return spaces.Discrete(3 if self.odd_one and agent == "third" else 2)

    def reset(self, seed=None, options=None):
        self.rng, self.steps, self.agents = np.random.default_rng(seed), 0, list(self.possible_agents)
        return self.show(), {}

    def show(self):
        self.sides = {agent: self.rng.integers(2, size=1).astype(np.float32) for agent in self.agents}
        return self.sides

    def step(self, actions):
        assert list(actions) == self.agents
        rewards = {agent: float(actions[agent] == self.sides[agent][0]) for agent in self.agents}
        self.steps += 1
        over = {agent: self.steps == 2 + 2 * self.possible_agents.index(agent) for agent in self.agents}
        observations = self.show()
        self.agents = [agent for agent in self.agents if not over[agent]]
        return observations, rewards, over, dict.fromkeys(over, False), {}


def name_the_side(observation):
    return int(observation[0])
