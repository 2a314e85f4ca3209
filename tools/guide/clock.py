"""Time limits that an environment reports as terminations, as many hand-written ones do.

Nothing in the state explains such an ending, so a model blames whatever the policy happened to be doing. PPO
then learns to avoid that, or to seek it, in place of the task.
"""

from dataclasses import replace

import numpy as np

from outlearn.tools.guide.states import Transitions

_FEWEST_TIMEOUTS = 3
_LATE = 0.75  # Of the longest episode. Real endings spread over many lengths, and a clock's pile up at one.


def without_hidden_clock(data: Transitions) -> Transitions:
    """The data as it would be if timeouts had been reported as truncations.

    A verdict that came from a coincidence is undone by the first episode that lasts longer.
    """
    longest = data.ages.max()
    timeouts = data.ended & (data.ages == longest)
    late = data.ended & ~timeouts & (data.ages >= int(_LATE * longest))
    if timeouts.sum() < max(_FEWEST_TIMEOUTS, 2 * late.sum() + 1):
        return data
    # The state may show the time, or a goal may be the same distance away in every episode.
    last = data.states[timeouts]
    alike = np.all((last.min(axis=0) <= data.states) & (data.states <= last.max(axis=0)), axis=1)
    if (alike & ~data.ended).sum() <= timeouts.sum():
        return data
    return replace(data, ended=data.ended & ~timeouts)[data.followed | ~timeouts]
