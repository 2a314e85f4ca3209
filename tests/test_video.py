"""outlearn-eval --video"""

from pathlib import Path

import numpy as np
import pytest
from commands import ENVS, HERE, refusal, run

imageio_ffmpeg = pytest.importorskip("imageio_ffmpeg")
LAMP = ["random", "--env", f"{HERE}/drawn_envs.py:Lamp"]


def brightness(path):
    _, *frames = imageio_ffmpeg.read_frames(path)
    return [np.median(np.frombuffer(frame, np.uint8)) for frame in frames]


@pytest.mark.parametrize(("name", "envs", "instances"), [("film.mp4", 2, None), ("film.gif", 1, 1)])
def test_the_first_episodes_are_filmed_whole(name, envs, instances):
    flags = ["--video", name, "--video-episodes", 2, "--episodes", 4, "--envs", envs]
    assert run("eval", *LAMP, *flags, environ={"COUNT_INSTANCES": "built"})["episodes"] == 4
    np.testing.assert_allclose(brightness(name), [0, 40, 80, 120, 160, 200] * 2, atol=8)
    assert instances in (None, Path("built").stat().st_size)
    assert sorted(path.name for path in Path().iterdir()) == ["built", name]


def test_filming_changes_no_score():
    flags = ["random", "--env", "LunarLander-v3", "--episodes", 3, "--max-episode-steps", 12]
    assert run("eval", *flags, "--video", "film.mp4") == run("eval", *flags)


def test_a_failure_leaves_the_earlier_video():
    Path("film.mp4").write_text("earlier")
    fault = ["--env-arg", "fault=nan", "--env-arg", "fault_at=8", "--envs", 1]
    assert "NaN" in refusal("eval", *LAMP, *fault, "--video", "film.mp4", environ={"COUNT_STEPS": "steps"})
    assert "cannot be shown" in refusal("eval", "random", "--env", f"{ENVS}:Counter", "--video", "film.mp4")
    assert ".mp4 or .gif" in refusal("eval", *LAMP, "--video", "film.avi", status=2)
    assert Path("film.mp4").read_text() == "earlier" and len(list(Path().iterdir())) == 2
