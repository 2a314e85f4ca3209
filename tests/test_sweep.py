"""outlearn-sweep, as a command: on this machine, and on a real Dask cluster on loopback."""

import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from commands import ENVS, argv, attempt, refusal, run

from outlearn.tools.report.groups import group_runs
from outlearn.tools.report.runs import merge, read_runs

COUNTER = ["--env", f"{ENVS}:Counter"]
GATED = ["--import", ENVS, "--env", "gated.py:Gated", "--envs", 1]


@pytest.fixture
def gate():
    """An environment whose twelfth step leaves PID.waiting, and waits until the file `open` exists."""
    Path("gated.py").write_text(
        """
import os, time
from pathlib import Path
from toy_envs import Counter

class Gated(Counter):
    steps = 0

    def step(self, action):
        self.steps += 1
        while self.steps == 12 and not Path("open").exists():
            Path(f"{os.getpid()}.waiting").touch()
            time.sleep(0.05)
        return super().step(action)
"""
    )
    yield Path("open").absolute()
    Path("open").touch()


def waiting():
    return [psutil.Process(int(path.stem)) for path in Path().glob("*.waiting")]


def ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def background(command, **options):
    with psutil.Popen(list(map(str, command)), text=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def starts(folder, tool):
    """How often the tool was started for each run."""
    return [log.read_text().count(f"$ outlearn-{tool} ") for log in sorted(Path(folder).rglob("*.log"))]


def test_a_grid_leaves_ordinary_files_and_a_rerun_makes_only_what_is_missing():
    sweep = ["--seeds", "0-1", "--grid", "steps=20,40", "--episodes", 2, "-o", "runs", "--", "ppo", *COUNTER]
    sweep += ["--tensorboard", "board/{steps}/{run}"]
    first = run("sweep", *sweep)
    assert (first["runs"], first["skipped"], first["cost"]["env_steps"]) == (4, 0, 120)
    assert len(list(Path("board").glob("[24]0/steps=[24]0/seed-[01]/events.*"))) == 4
    run("ppo", *COUNTER, "--steps", 40, "--seed", 1, "-o", "by_hand")
    checkpoint = Path("runs/steps=40/seed-1.safetensors")
    assert checkpoint.read_bytes() == Path("by_hand").read_bytes()

    checkpoint.write_bytes(b"damaged")
    assert run("sweep", *sweep) == first | {"skipped": 3}
    assert starts("runs", "ppo") == [1, 1, 1, 2]
    groups = group_runs(merge(read_runs(Path("runs")))[0])
    assert [(group.name, group.scores) for group in groups] == [
        (f"ppo steps={point['values']['steps']}", point["returns"]) for point in first["points"]
    ]


def test_a_failed_run_stops_no_other_and_a_changed_input_is_run_again():
    Path("a.py").write_text("def act(observation):\n    raise RuntimeError('no fuel')\n")
    for name in "bc":
        Path(f"{name}.py").write_text("def act(observation):\n    return 1\n")
    sweep = ["--seeds", 0, "--grid", "pilot=a,b,c", "--workers", 1, "-o", "runs", "--"]
    sweep += ["eval", "{pilot}.py:act", *COUNTER, "--episodes", 1]
    done = attempt("sweep", *sweep)
    result = json.loads(done.stdout)
    assert [point["returns"] for point in result["points"]] == [[None], [5], [5]]
    [failure] = result["failed"]
    assert "no fuel" in failure["error"] and "Traceback" in Path(failure["log"]).read_text()
    assert done.returncode == 1 and "1 of 3 runs failed" in done.stderr.splitlines()[-1]

    for name in "ab":
        Path(f"{name}.py").write_text("def act(observation):\n    return 0\n")
    result = run("sweep", *sweep)
    assert ([point["returns"] for point in result["points"]], result["skipped"]) == ([[0], [0], [5]], 1)


def test_a_search_prunes_confirms_on_fresh_seeds_bills_everything_and_is_not_repeated():
    sweep = ["--seeds", "0-1", "--search", "max-episode-steps=int:2:400", "--trials", 4, "--confirm-seeds", 7]
    sweep += ["--episodes", 1, "-o", "runs", "--", "ppo", "--env", f"{ENVS}:Constant", "--steps", 10]
    result = run("sweep", *sweep)
    # The return is the time limit.
    trials = sorted(
        (int(t["values"]["max-episode-steps"]), t["state"], t["returns"]) for t in result["trials"]
    )
    a, b, c, d = (limit for limit, _, _ in trials)
    assert trials == [
        (a, "pruned", [a]),
        (b, "pruned", [b]),
        (c, "complete", [c, c]),
        (d, "complete", [d, d]),
    ]
    assert result["best"]["flags"] == f"--max-episode-steps {d}"
    assert (result["confirmed"]["seeds"], result["confirmed"]["returns"]) == ([7], [d])
    assert (result["runs"], result["cost"]["env_steps"]) == (7, 7 * 10 + a + b + 2 * c + 2 * d)
    tried, confirmed = (
        json.loads(Path(result[stage]["folder"], f"seed-{seed}.json").read_text())
        for stage, seed in (("best", 0), ("confirmed", 7))
    )
    assert confirmed["training_seed"] == 7 and confirmed["seeds"] != tried["seeds"]
    assert run("sweep", *sweep) == result | {"skipped": 7}
    assert starts("runs", "ppo") == starts("runs", "eval") == [1] * 7


@pytest.mark.parametrize("signal", ["terminate", "kill"])
def test_a_local_sweep_listens_only_on_loopback_and_its_runs_end_with_it_and_resume(signal, gate):
    sweep = ["--seeds", "0-1", "--workers", 2, "-o", "runs", "--", "collect", "--expert", "random", *GATED]
    sweep += ["--episodes", 4]
    with background(argv("sweep", *sweep), stderr=subprocess.PIPE) as process:
        until(lambda: len(waiting()) == 2)  # Side by side.
        tools = waiting()
        sockets = [each for member in (process, *tools) for each in member.net_connections("inet")]
        assert {each.laddr.ip for each in sockets} <= {"127.0.0.1"}
        if signal == "terminate":
            assert "another sweep is writing here" in refusal("sweep", *sweep)
        getattr(process, signal)()
        complaint = process.communicate()[1]
    until(lambda: all(map(ended, tools)))
    assert not list(Path("runs").glob("*.h5"))
    if signal == "terminate":
        assert complaint == "outlearn-sweep: interrupted; run the same command to go on from here\n"
    else:
        gate.touch()
        result = run("sweep", *sweep, environ={"COUNT_STEPS": "steps"})
        assert result["cost"]["demo_steps"] == 2 * 20
        assert Path("steps").stat().st_size == 2 * 10  # Each had finished two episodes of five steps.


@pytest.fixture
def cluster():
    """The address of a `dask scheduler`, its process, and two `dask worker` processes in another folder."""
    dask = Path(sys.executable).parent / "dask"
    file, elsewhere = Path("scheduler.json").absolute(), Path("elsewhere").absolute()
    elsewhere.mkdir()
    flags = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    flags += ["--scheduler-file", file]
    worker = [dask, "worker", *flags, "--nthreads", 1, "--no-nanny", "--local-directory", elsewhere]
    with ExitStack() as stack:
        scheduler = stack.enter_context(background([dask, "scheduler", *flags, "--port", 0]))
        log = elsewhere / "log"
        stderr = stack.enter_context(log.open("a"))
        workers = [stack.enter_context(background(worker, cwd=elsewhere, stderr=stderr)) for _ in range(2)]
        until(lambda: log.read_text().count("Registered to") == 2)
        yield json.loads(file.read_text())["address"], scheduler, workers


def test_on_a_cluster_every_result_arrives_once_though_a_worker_is_killed(cluster, gate):
    address, scheduler, workers = cluster
    command = ["--episodes", 1, "--", "ppo", *GATED, "--steps", 20]
    # Each process has a /proc/self of its own, so the workers do not see this folder.
    unshared = refusal("sweep", "--scheduler", address, "-o", "/proc/self/cwd/private", *command)
    assert "does not share" in unshared and not list(Path("private").glob("*.log"))

    sweep = argv("sweep", "--scheduler", address, "--seeds", "0-2", "-o", "runs", *command)
    with background(sweep, stdout=subprocess.PIPE) as process:
        until(lambda: len(waiting()) == 2)
        [orphan] = [tool for tool in waiting() if tool.ppid() == workers[0].pid]
        workers[0].kill()
        until(lambda: ended(orphan))
        gate.touch()
        result = json.loads(process.communicate(timeout=200)[0])
    assert (process.returncode, result["runs"], result["failed"]) == (0, 3, [])
    assert result["cost"]["env_steps"] == 3 * 20
    evaluations = [json.loads(path.read_text()) for path in sorted(Path("runs").glob("*.json"))]
    assert [each["training_seed"] for each in evaluations] == [0, 1, 2]
    assert [each["return_mean"] for each in evaluations] == result["points"][0]["returns"]
    assert (sorted(starts("runs", "ppo")), starts("runs", "eval")) == ([1, 1, 2], [1] * 3)

    for path in (gate, *Path().glob("*.waiting")):
        path.unlink()
    sweep = argv("sweep", "--scheduler", address, "--seeds", 4, "-o", "runs", *command)
    with background(sweep, stderr=subprocess.PIPE) as process:
        until(waiting)
        scheduler.kill()
        assert "the scheduler was lost" in process.communicate(timeout=200)[1].splitlines()[-1]


def test_a_scheduler_that_does_not_answer_gets_one_line():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert "no Dask scheduler answers" in refusal("sweep", "--scheduler", address, "-o", "r", "--", "ppo")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-- nothing", "is not a tool to sweep"),
        ("--seeds 0 --search lr=log:1e-4:1 -- ppo", "at least two --seeds"),
        ("--search lr=log:1e-4:1 --confirm-seeds 4-5 -- ppo", "must be fresh"),
    ],
)
def test_what_would_spoil_every_run_is_refused_before_any(arguments, message):
    assert message in refusal("sweep", "-o", "runs", *arguments.split(), status=2)
    assert not Path("runs").exists()
