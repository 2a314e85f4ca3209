"""Environments that can be shown."""

import numpy as np
from toy_envs import Counter, tally


class Lamp(Counter):
    """Each frame is brighter than the last. Its sides are odd, which video encoders dislike."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012

    def __init__(self, render_mode=None, **arguments):
        super().__init__(**arguments)
        self.render_mode = render_mode

    def reset(self, **arguments):
        tally("COUNT_RESETS")
        return super().reset(**arguments)

    def render(self):
        return np.full((33, 45, 3), 40 * self.buffer[0] % 256, np.uint8)
