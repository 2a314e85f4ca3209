"""Bad input and bad luck: one clear line, no hang, no stray process, and nothing lost."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from commands import ENVS, EXPERTS, argv, attempt, refusal, run

COUNTER = ["--env", f"{ENVS}:Counter"]
SLOW = [*COUNTER, "--env-arg", "delay=0.01"]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    flags = ["--env", "CartPole-v1", "--expert", "random", "--episodes", 2]
    run("collect", *flags, "-o", folder / "demos.h5")
    run("bc", folder / "demos.h5", "--updates", 5, "-o", folder / "bc.safetensors")
    for name in ("demos.h5", "bc.safetensors"):
        data = (folder / name).read_bytes()
        (folder / f"cut-{name}").write_bytes(data[: len(data) // 2])
    return folder


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def start(tool, *arguments):
    return subprocess.Popen(argv(tool, *arguments), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize(
    ("command", "words", "status"),
    [
        ("bc nothing.h5", "nothing.h5: No such file", 1),
        ("bc cut-demos.h5", "cut-demos.h5: the HDF5 file is cut short", 1),
        ("bc bc.safetensors", "bc.safetensors: this is a checkpoint", 1),
        ("bc demos.h5 --init demos.h5", "demos.h5: this is an HDF5 file", 1),
        ("bc demos.h5 --env Acrobot-v1", "Box(4,), not Box(6,)", 1),
        ("bc demos.h5 --observe arm", "--observe arm: no such key", 1),
        ("bc demos.h5 --init bc.safetensors --hidden 8", "hidden layers are 64,64", 2),
        ("bc demos.h5 --lr 1e38", "NaN", 1),
        (
            "dapg demos.h5 --steps 1k --init cut-bc.safetensors",
            "cut-bc.safetensors: the checkpoint is cut",
            1,
        ),
        ("eval demos.h5", "demos.h5: this is an HDF5 file", 1),
        ("eval bc.safetensors --env MountainCar-v0", "bc.safetensors: its spaces do not fit", 1),
        ("eval random", "name it with --env", 2),
        ("ppo --steps 1k --env LunarLander-v2", "LunarLander-v3", 1),
        ("ppo --steps 1k --env Nowhere-v0", "unknown environment Nowhere-v0", 1),
        ("ppo --steps 1k --env CartPole-v1 --env-arg wings=2", "wings", 1),
        ("ppo --steps many --env CartPole-v1", "100k", 2),
        ("ppo --steps 5k --env CartPole-v1 --lr 1e38", "NaN", 1),
        (f"ppo --steps 1k --env {ENVS}:Sides --env-arg observations=text", "Text observations", 1),
        (f"ppo --steps 1k --env {ENVS}:Sides --env-arg actions=dict", "Dict actions", 1),
        (f"collect --env CartPole-v1 --episodes 2 --expert {EXPERTS}:illegal", "returned 7", 1),
        (f"collect --env CartPole-v1 --episodes 2 --expert {EXPERTS}:absent", "called absent", 1),
        ("collect --env CartPole-v1 --expert random", "--episodes or --steps", 2),
    ],
)
def test_bad_input_gets_one_line_and_leaves_the_earlier_output(made, command, words, status):
    shutil.copytree(made, ".", dirs_exist_ok=True)
    Path("out").write_text("earlier")
    assert words in refusal(*command.split(), "-o", "out", status=status)
    assert Path("out").read_text() == "earlier"
    assert not list(Path().glob(".out*"))


def test_no_tool_overwrites_its_input_or_starts_without_a_place_to_write(made):
    shutil.copytree(made, ".", dirs_exist_ok=True)
    Path("link.h5").symlink_to("demos.h5")
    assert "destroy the input" in refusal("bc", "demos.h5", "-o", "link.h5", status=2)
    flags = [*COUNTER, "--steps", "1M", "-o", "demos.h5/out"]
    assert "cannot write" in refusal("ppo", *flags, environ={"COUNT_INSTANCES": "built"})
    assert not Path("built").exists()


def test_a_fault_in_the_users_code_shows_only_their_part_of_the_traceback():
    done = attempt("collect", *COUNTER, "--expert", f"{EXPERTS}:broken", "--episodes", 4, "-o", "d.h5")
    assert done.returncode == 1 and done.stderr.count('File "') == 1 and "in broken" in done.stderr
    assert "toy_experts.py:broken raised IndexError" in done.stderr.splitlines()[-1]
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("fault", "words"), [("SIGKILL", "worker died (signal 9"), ("nan", "reward that is NaN")]
)
def test_a_worker_that_dies_or_gives_nan_is_reported(fault, words):
    flags = [*COUNTER, "--env-arg", f"fault={fault}", "--env-arg", "fault_at=30", "--workers", 2]
    assert words in refusal("ppo", *flags, "--steps", "5k", "-o", "out", environ={"COUNT_STEPS": "steps"})


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_second_run_is_kept_out_and_no_worker_outlives_the_first(how):
    flags = [*SLOW, "--expert", "random", "--episodes", "1M", "--workers", 2, "--envs", 2, "-o", "d.h5"]
    with start("collect", *flags) as first:
        wait_for(Path("d.h5.partial").exists)
        workers = psutil.Process(first.pid).children()
        assert "another run is writing" in refusal("collect", *flags, "--force")
        first.send_signal(how)
        _, stderr = first.communicate(timeout=60)  # The workers hold these pipes too.
    assert len(workers) == 2 and not Path("d.h5").exists()
    assert how == signal.SIGKILL or (first.returncode == 1 and "interrupted" in stderr.splitlines()[-1])


def test_a_full_disk_loses_no_finished_episode():
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))

    flags = [*COUNTER, "--expert", "random", "--episodes", 9, "--envs", 1]
    assert "cannot write it" in refusal("collect", *flags, "-o", "d.h5", preexec_fn=small_disk)
    run("collect", *flags, "--resume", "-o", "d.h5", environ={"COUNT_STEPS": "steps"})
    run("collect", *flags, "-o", "unbroken.h5")
    assert Path("steps").stat().st_size <= 35
    assert Path("d.h5").read_bytes() == Path("unbroken.h5").read_bytes()


def test_a_file_cannot_make_a_tool_run_code_or_open_another_file():
    Path("mine.py").write_text(
        "import gymnasium, pathlib\npathlib.Path('ran').touch()\n"
        "def make(): return gymnasium.make('CartPole-v1')\n"
    )
    run("ppo", "--env", "mine.py:make", "--steps", 0, "-o", "p")
    Path("ran").unlink()
    assert "add --import mine.py" in refusal("eval", "p")
    assert not Path("ran").exists()
    assert (
        run("eval", "p", "--episodes", 1, environ={"OUTLEARN_IMPORT": "mine.py"})["env"]["id"]
        == "mine.py:make"
    )
    run("ppo", "--env", "CartPole-v1", "--env-arg", "render_mode=../secret", "--steps", 0, "-o", "p")
    assert "may name another file" in refusal("eval", "p")


def test_help_and_usage_errors_do_not_import_torch():
    listing = subprocess.run(
        [Path(sys.executable).parent / "outlearn"], capture_output=True, text=True
    ).stdout
    tools = [line.split()[0] for line in listing.partition("Tools:\n")[2].splitlines()]
    assert {"collect", "bc", "dagger", "ppo", "dapg", "eval", "expert", "data"} <= set(tools)
    script = "import sys\n" + "".join(f"import outlearn.tools.{tool}.cli\n" for tool in tools)
    assert subprocess.run([sys.executable, "-c", script + "sys.exit('torch' in sys.modules)"]).returncode == 0


def test_a_terminal_gets_a_readable_summary():
    ours, theirs = os.openpty()
    subprocess.run(argv("eval", "random", *COUNTER, "--episodes", 2), stdout=theirs, check=True)
    assert "return mean" in os.read(ours, 4096).decode()
