"""Which policy to trust. The returns of real episodes decide."""

import math
from dataclasses import dataclass, field
from statistics import fmean
from typing import Generic, Literal, TypeVar

import numpy as np

Player = TypeVar("Player")
Verdict = Literal["proven", "open", "rejected"]

_TRIAL_EPISODES = 8
_EPISODES_TO_REJECT = 3  # One mishap is better learnt from than fled from.
# In standard errors.
_CLEAR = 2.0
_BENEFIT_OF_DOUBT = 1.0
_SHORTEST_LEASH = 1 / 16


@dataclass
class Referee(Generic[Player]):
    """The `proven` policy is the one to fall back on. Those that descend from it are on trial together."""

    proven: Player
    latest: Player
    known_returns: list[float]  # Of the demonstrations. They only hint at how much returns vary.
    proof: list[float] = field(default_factory=list)  # The returns that `proven` stands on.
    trial: list[float] = field(default_factory=list)  # The last few since.
    in_doubt: bool = False  # Whether `latest` looks worse than `proven`, if not yet clearly so.
    leash: float = 1.0  # The share of the KL bound that the next round may use.

    @property
    def choice(self) -> Player:
        """The policy to hand over, if the run ended now."""
        return self.proven if self.in_doubt else self.latest

    def judge(self, player: Player, returns: list[float], vouched: bool = False) -> Verdict:
        """Take in the whole episodes that `player` has just played. Without any, it is forgotten.

        `vouched` says that it is known to beat the proven policy, whose returns may owe much to easy starts.
        """
        if not returns:
            return "open"
        self.latest, self.trial = player, (self.trial + returns)[-max(_TRIAL_EPISODES, len(returns)) :]
        self.proof = [] if vouched else self.proof
        lead = self._lead(self.trial, self.proof) if self.proof else math.inf
        own_lead = self._lead(returns, self.proof)
        self.in_doubt = lead < -_BENEFIT_OF_DOUBT or own_lead < -_CLEAR
        if lead < -_CLEAR and own_lead < -_BENEFIT_OF_DOUBT and len(self.trial) >= _EPISODES_TO_REJECT:
            self.latest, self.trial = self.proven, []
            self.leash = max(self.leash / 2, _SHORTEST_LEASH)
            return "rejected"
        if not self.in_doubt and (lead > _CLEAR or (lead >= 0 and len(self.trial) >= _TRIAL_EPISODES)):
            # Where the trial got clearly better as it went, its early returns would set the bar too low.
            self.proof = returns if self._lead(returns, self.trial[: -len(returns)]) > _CLEAR else self.trial
            self.proven, self.trial = player, []
            self.leash = min(self.leash * 2, 1.0)
            return "proven"
        return "open"

    def _lead(self, returns: list[float], others: list[float]) -> float:
        """Student's t, shrunk where few episodes tell how much returns vary."""
        if not others or not (gap := fmean(returns) - fmean(others)):
            return 0.0
        groups = [group for group in (others, returns, self.known_returns) if len(group) > 1]
        if not groups:  # One against one: enough to choose between them, but not to close the trial.
            return math.copysign((_CLEAR + _BENEFIT_OF_DOUBT) / 2, gap)
        freedom = [min(len(group) - 1, _TRIAL_EPISODES) for group in groups]
        variance = np.average([np.var(group, ddof=1) for group in groups], weights=freedom)
        error = math.sqrt(variance * (1 / len(returns) + 1 / len(others)) * (1 + 2 / sum(freedom)))
        return gap / max(error, 1e-6 * abs(gap))
