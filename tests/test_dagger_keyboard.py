"""A person's takeovers, under Xvfb, with key events sent by xdotool."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from commands import EXPERTS, HERE, refusal, run
from test_keyboard import argv, display, start  # noqa: F401  (Two are fixtures.)

from outlearn import load_policy
from outlearn.files.checkpoint import read_checkpoint

LAMP = ["--env", f"{HERE}/drawn_envs.py:Lamp", "--env-arg", "length=4"]
PERSON = ["--expert", "keyboard", *LAMP, "--key", "a=0", "--key", "b=1", "--speed", 0, "-o", "p"]
SAVED = [*PERSON, "--save-demos", "d.h5"]


@pytest.fixture
def play(start):  # noqa: F811
    """Start a command; gives its session, and a function that presses one key for each step."""

    def begin(*arguments):
        session = start(argv("dagger", *arguments))

        def episode(keys):
            session.press("Return")  # Ends the countdown.
            for key in keys.split():
                session.press(key, steps=Path("steps").stat().st_size + 1)

        return session, episode

    return begin


def stored(name):
    with h5py.File("d.h5") as file:
        return file[name][:].astype(int).tolist()


def test_the_learner_flies_and_only_takeovers_are_labels(play):
    run("dagger", *LAMP, "--expert", f"{EXPERTS}:one", "--labels", 4, "--rounds", 1, "-o", "ones")
    session, episode = play(*SAVED, "--init", "ones", "--labels", 3)
    episode("Return a a Tab")  # The learner's step, two of the person's, and a handover.
    episode("Return Return Return Return")
    episode("b")  # The last label: the run ends in mid-episode.
    result = session.result()
    assert (result["labels"], result["steps"], result["rounds"]) == (3, 9, 3)
    assert result["cost"] == {"demo_steps": 0, "expert_labels": 4 + 3, "env_steps": 4 + 9}
    assert stored("labelled") == [0, 1, 1, 0, 0, 0, 0, 0, 1] and stored("episodes/length") == [4, 4, 1]
    assert stored("actions")[:4] == [1, 0, 0, 1] and stored("actions")[5:7] == [0, 0]  # It has learnt.
    assert [load_policy("p")(np.float32([step])) for step in range(3)] == [1, 0, 0]
    assert [point["train_return"] for point in read_checkpoint(Path("p")).curve][::2] == [2, None]
    overwrite = ["--expert", "random", *LAMP, "--labels", 1, "-o", "q", "--save-demos", "d.h5"]
    assert "a person's recording" in refusal("dagger", *overwrite)


def test_the_person_leads_at_first_and_loses_nothing_to_a_kill_or_to_escape(play):
    session, episode = play(*SAVED, "--labels", 50, "--resume")
    episode("Return b a b")  # With nothing to clone from, even the first step is the person's.
    episode("Return b")
    session.process.kill()
    session.process.wait()
    session, episode = play(*SAVED, "--labels", 50, "--resume")
    episode("a")
    session.press("Escape")
    assert session.result()["cost"] == {"demo_steps": 0, "expert_labels": 6, "env_steps": 7}
    assert np.compress(stored("labelled"), stored("actions")).tolist() == [0, 1, 0, 1, 1, 0]


def test_a_session_without_a_label_writes_nothing(play):
    session, _ = play(*SAVED, "--labels", 5)
    session.press("Escape")
    assert session.process.wait(60) == 1
    assert sorted(path.name for path in Path().iterdir()) == ["instances", "resets", "steps"]


def test_a_learner_that_needs_no_takeover_is_still_saved_and_billed(play):
    run("collect", *LAMP, "--expert", f"{EXPERTS}:one", "--episodes", 1, "--workers", 1, "-o", "ones.h5")
    session, episode = play("ones.h5", *SAVED, "--labels", 5, "--steps", 2)
    episode("Return Return")
    assert session.result()["cost"] == {"demo_steps": 4, "expert_labels": 4, "env_steps": 2}
    assert stored("labelled") == [1, 1, 1, 1, 0, 0] and stored("actions") == [1] * 6


def test_flags_that_a_person_has_no_use_for_are_refused(display):  # noqa: F811
    environ = {"DISPLAY": display, "SDL_VIDEODRIVER": "x11"}
    assert "drop it" in refusal("dagger", *PERSON, "--labels", 5, "--keep-best", 2, status=2, environ=environ)
