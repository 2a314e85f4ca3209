"""The window, under Xvfb, with real key events sent by xdotool."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import h5py
import numpy as np
import pytest
from commands import HERE, refusal

from outlearn.actors.keymap import keymap_for
from outlearn.errors import UsageError

LAMP = ["--env", f"{HERE}/drawn_envs.py:Lamp", "--env-arg", "length=3", "--key", "a=0", "--key", "B=1"]
RECORD = ["--expert", "keyboard", "-o", "demos.h5", *LAMP]
# Only Enter then ends a countdown, so that no test has to press a key within two seconds.
PATIENT = "import outlearn.tools, outlearn.actors.window as window; window.COUNTDOWN_SECONDS = 600\n"


def argv(tool, *arguments):
    script = PATIENT + f"from outlearn.tools.{tool}.cli import main; main()"
    return [sys.executable, "-c", script, *map(str, arguments)]


@pytest.fixture(scope="module")
def display():
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    options = ["-displayfd", "1", "-screen", "0", "800x800x24", "-noreset", "-nolisten", "tcp"]
    with subprocess.Popen(["Xvfb", *options], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        yield f":{int(server.stdout.readline())}"
        server.terminate()


class Session:
    """A command with a window, and a script that presses keys in it."""

    def __init__(self, display, command):
        counters = {f"COUNT_{name.upper()}": name for name in ("steps", "instances", "resets")}
        for name in counters.values():
            Path(name).write_bytes(b"")
        self.environ = {**os.environ, "DISPLAY": display, "SDL_VIDEODRIVER": "x11", **counters}
        self.process = subprocess.Popen(command, env=self.environ, stdout=subprocess.PIPE)

    def focus(self):
        mine = ["--all", "--onlyvisible", "--pid", self.process.pid, "--class", "."]
        self.xdotool("search", "--sync", *mine, "windowfocus", "--sync")

    def xdotool(self, *arguments):
        subprocess.run(["xdotool", *map(str, arguments)], env=self.environ, check=True, timeout=60)

    def press(self, keys, **counts):
        """Tap the keys, all between two steps, and wait until the environment has counted this far."""
        self.process.send_signal(signal.SIGSTOP)
        self.xdotool("key", *keys.split())
        self.process.send_signal(signal.SIGCONT)
        deadline = time.monotonic() + 60
        while any(Path(name).stat().st_size < count for name, count in counts.items()):
            assert time.monotonic() < deadline and self.process.poll() is None
            time.sleep(0.01)

    def result(self):
        output, _ = self.process.communicate(timeout=60)
        assert self.process.returncode == 0
        return json.loads(output)


@pytest.fixture
def start(display):
    sessions = []

    def begin(command):
        sessions.append(Session(display, command))
        sessions[-1].focus()
        return sessions[-1]

    yield begin
    for session in sessions:
        session.process.kill()
        session.process.wait()


def stored(name):
    with h5py.File("demos.h5") as file:
        return file[name][:].tolist()


def test_discarding_quitting_and_appending(start):
    session = start(argv("collect", *RECORD, "--speed", 0, "--episodes", 9))
    session.press("Return a b a", steps=3)
    session.press("Return b b b", steps=6)
    session.press("BackSpace Return a", steps=7)  # Takes back the finished episode...
    session.press("BackSpace Return b b a", steps=10)  # ...and this one abandons the current one.
    session.press("Return b", steps=11)
    session.press("Escape")
    assert session.result()["cost"] == {"demo_steps": 6, "expert_labels": 6, "env_steps": 0}
    assert stored("actions") == [0, 1, 0, 1, 1, 0]
    line = refusal("collect", "--expert", "random", "--episodes", 1, "-o", "demos.h5", *LAMP)
    assert "a person's recording" in line

    session = start(argv("collect", *RECORD, "--speed", 0, "--episodes", 2, "--append", "--envs", 1))
    session.press("Return a a b", steps=3)
    session.press("Return a a a", steps=6)
    session.press("Return")
    assert session.result()["episodes"] == len(set(stored("episodes/seed"))) == 4
    assert stored("actions")[6:] == [0, 0, 1, 0, 0, 0] and Path("instances").stat().st_size == 1


def test_a_killed_recording_resumes(start):
    command = argv("collect", *RECORD, "--speed", 0, "--episodes", 2, "--resume")
    session = start(command)
    session.press("Return b a b", resets=2)
    session.process.send_signal(signal.SIGKILL)
    session.process.wait()
    assert not Path("demos.h5").exists()
    session = start(command)
    session.press("Return a a b", steps=3)
    session.press("Return")
    assert session.result()["episodes"] == 2 and stored("actions") == [1, 0, 1, 0, 0, 1]


def test_in_real_time_a_quick_tap_counts_and_a_pause_holds(start):
    session = start(argv("collect", *RECORD, "--key", "none=0", "--speed", 0.5, "--episodes", 2))
    session.press("Return b", steps=3)
    session.press("Return p")
    time.sleep(1)  # Three times as long as an episode.
    assert Path("steps").stat().st_size == 3
    session.press("p equal", steps=6)
    session.press("Return")
    assert session.result()["steps"] == 6 and stored("actions") == [1, 0, 0, 0, 0, 0]


def test_the_window_outlives_each_instance_and_episodes_replay(start):
    flags = ["--env", "CartPole-v1", "--expert", "keyboard", "--speed", 5, "--episodes", 2, "-o", "demos.h5"]
    session = start(argv("collect", *flags))
    session.xdotool("keydown", "Right")
    while session.process.poll() is None:
        session.press("Return")
        time.sleep(0.1)
    session.xdotool("keyup", "Right")
    assert session.result()["episodes"] == 2 and set(stored("actions")) == {1}
    env = gym.make("CartPole-v1")
    env.reset(seed=stored("episodes/seed")[1])
    last = [env.step(1)[0] for _ in range(stored("episodes/length")[1])][-1]
    assert last.tolist() == stored("episodes/final_observation")[1]


def test_eval_scores_the_keyboard_and_shows_other_policies(start):
    session = start(argv("eval", "keyboard", *LAMP, "--speed", 0))
    session.press("Return b a b", resets=2)
    session.press("Escape")
    assert session.result()["returns"] == [2.0]
    session = start(argv("eval", "random", *LAMP, "--render", "--speed", 0, "--episodes", 1))
    for steps in (1, 2, 3):
        session.press("space", steps=steps)
    session.press("space")
    assert session.result()["lengths"] == [3]


TAKEOVER = """
import json, sys
sys.path.append(sys.argv[1])
from drawn_envs import Lamp
from outlearn.actors.keyboard import open_keyboard
from outlearn.actors.keymap import KeyboardFlags
from outlearn.actors.scripted import CodeActor
from outlearn.envs.environment import Environment, EnvSpec
from outlearn.rollout.engine import EngineFlags

flags = KeyboardFlags(("a=0", "none=0"), speed=0.5)
with open_keyboard(Environment(EnvSpec("lamp", {"length": 60}), Lamp), EngineFlags(), flags, 0) as keyboard:
    actor = keyboard.taking_over_from(CodeActor("toy_experts:one", keyboard.engine.spaces.action))
    [episode] = keyboard.engine.episodes(actor, [0])
print(json.dumps([episode.actions.tolist(), episode.labelled.tolist()]))
"""


def test_only_takeovers_are_labelled(start):
    session = start([sys.executable, "-c", PATIENT + TAKEOVER, str(HERE)])
    session.press("Return", steps=1)
    session.press("a")
    session.press("shift", steps=Path("steps").stat().st_size + 2)
    session.press("Tab" + " equal" * 10)  # And hurry to the end.
    actions, labelled = session.result()
    assert labelled == [action == 0 for action in actions]
    assert re.fullmatch("1+0+1+", "".join(map(str, actions)))


@pytest.mark.parametrize(
    "arguments", [("collect", *RECORD, "--episodes", 1), ("eval", "random", "--render", *LAMP)]
)
def test_without_a_display_it_says_so(arguments):
    assert "no display" in refusal(
        *arguments, environ={"DISPLAY": "", "WAYLAND_DISPLAY": "", "SDL_VIDEODRIVER": ""}
    )
    assert not list(Path().iterdir())


def test_every_classic_control_and_box2d_task_has_keys():
    specs = [
        s for s in gym.registry.values() if any(f in str(s.entry_point) for f in (".classic_c", ".box2d"))
    ]
    variants = [("LunarLander-v3", {"continuous": True}), ("CarRacing-v3", {"continuous": False})]
    assert len(specs) >= 10
    for name, arguments in [(spec.id, {}) for spec in specs if spec.id != "CartPole-v0"] + variants:
        space = gym.make(name, **arguments).action_space
        keymap = keymap_for(name, space, [])
        for keys in ([], *([key] for key in keymap.keys), keymap.keys):
            assert space.contains(keymap.action(keys, keymap.rest)), (name, keys)


def test_keys_combine_in_a_vector_and_must_be_legal():
    space = gym.spaces.Box(np.float32([0, -5]), np.float32([100, -1]))
    keymap = keymap_for("Arm-v0", space, ["none=50,-3", "up=100,-3", "left=50,-5"])
    assert keymap.action(["up", "left"], keymap.rest).tolist() == [100, -5]
    assert keymap.action([], np.zeros(2)).tolist() == [50, -3]
    for given in ([], ["up=100"], ["up=101,-3"], ["up"], ["up=nan,-3"]):
        with pytest.raises(UsageError, match="KEY=ACTION"):
            keymap_for("Arm-v0", space, given)
