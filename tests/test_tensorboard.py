"""--tensorboard streams the curve that the checkpoint keeps."""

import subprocess
import time
from pathlib import Path

import pytest
from commands import ENVS, EXPERTS, argv, run
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from outlearn.files.checkpoint import read_checkpoint

COUNTER = ["--env", f"{ENVS}:Counter", "--workers", 1]
EXPERT = ["--expert", f"{EXPERTS}:one"]
PPO = ["--steps", 240, "--rollout-steps", 10, "--eval-every", 100]


def streamed(folder):
    events = EventAccumulator(folder, size_guidance={"tensors": 0}).Reload()
    return {
        (tag, event.step): float(make_ndarray(event.tensor_proto))
        for tag in events.Tags()["tensors"]
        for event in events.Tensors(tag)
    }


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    path = tmp_path_factory.mktemp("demos") / "demos.h5"
    run("collect", *COUNTER, *EXPERT, "--episodes", 4, "-o", path)
    return path


@pytest.mark.parametrize("tool", ["bc", "dagger", "ppo", "dapg"])
def test_tensorboard_reads_back_the_checkpoints_curve(tool, demos):
    arguments = {
        "bc": [demos, "--updates", 120],
        "dagger": [*COUNTER, *EXPERT, "--labels", 12, "--rounds", 3, "--updates", 5, "--eval-every", 4],
        "ppo": [*COUNTER, *PPO],
        "dapg": [demos, *COUNTER, *PPO],
    }[tool]
    run(tool, *arguments, "--tensorboard", "board", "-o", "p")
    checkpoint = read_checkpoint(Path("p"))
    not_figures = {"position", *checkpoint.bill.total.to_json()}
    kept = {
        (name, point["position"]): value
        for point in checkpoint.curve
        for name, value in point.items()
        if value is not None and name not in not_figures
    }
    assert sum(name == ("loss" if tool == "bc" else "eval_return") for name, _ in kept) >= 3
    assert streamed("board") == pytest.approx(kept, rel=1e-6)


def test_points_arrive_while_the_run_is_going():
    Path("board").mkdir()
    endless = argv("ppo", *COUNTER, "--env-arg", "delay=0.01", "--steps", "1M", "--eval-every", "1M")
    with subprocess.Popen([*endless, "--eval-episodes", "1", "--tensorboard", "board", "-o", "p"]) as process:
        try:
            deadline = time.monotonic() + 200
            while ("eval_return", 0) not in streamed("board"):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
        finally:
            process.kill()
    assert not Path("p").exists()
