"""outlearn-report, as a command."""

import base64
import csv
import json
import os
import subprocess
import sys
from contextlib import suppress
from html.parser import HTMLParser
from pathlib import Path
from statistics import fmean
from xml.etree import ElementTree

import pytest
from commands import ENVS, EXPERTS, argv, refusal, run
from markdown_it import MarkdownIt
from matplotlib.image import imread

from outlearn.errors import OutlearnError
from outlearn.tools.report.runs import read_runs

COUNTER = ["--env", f"{ENVS}:Counter", "--workers", 1]
NAMES = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    '=HYPERLINK("a","b")',
    "-2+3",
    "a|b *c* [d](e) `f` &amp;",
    r"$\frac{$",
]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.cells, self._in_cell = set(), [], [], False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        if tag == "td":
            self._in_cell = True
            self.cells.append("")

    def handle_endtag(self, tag):
        self._in_cell &= tag != "td"

    def handle_data(self, text):
        if self._in_cell:
            self.cells[-1] += text


def texts_of(svg):
    return {each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")}


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    path = tmp_path_factory.mktemp("teacher") / "teacher.json"
    run("eval", f"{EXPERTS}:one", *COUNTER, "--episodes", 3, "-o", path)
    return path


@pytest.fixture
def evaluation(teacher):
    """Writes a real evaluation with some of its entries changed."""

    def write(path, **changes):
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(json.dumps(json.loads(teacher.read_text()) | changes))
        return path

    return write


def test_real_runs_are_joined_with_their_evaluations_and_written_in_every_format(teacher):
    means = []
    for seed in range(2):
        flags = ["--steps", 200, "--eval-every", 100, "--rollout-steps", 10, "--seed", seed]
        run("ppo", *COUNTER, *flags, "-o", f"runs/{seed}")
        means.append(run("eval", f"runs/{seed}", *COUNTER, "--episodes", 3, "-o", f"runs/{seed}.json"))
    Path("runs/notes.txt").write_text("{not a result")
    outputs = [each for suffix in ("html", "md", "csv", "svg", "png") for each in ("-o", f"r.{suffix}")]
    result = run("report", "runs", "runs/0.json", "--teacher", teacher, "--threshold", "0%", *outputs)
    [section] = result["environments"]
    [row] = section["groups"]
    assert (row["name"], row["seeds"], result["cost"]["env_steps"]) == ("ppo", [0, 1], 400)
    assert row["mean"] == fmean(each["return_mean"] for each in means)
    assert (row["held"], row["steps_to_hold"]) == (2, 0)  # Only the checkpoints' curves know this.
    assert (section["teacher"]["mean"], section["comparisons"][0]["verdict"]) == (5, "too few seeds")

    page = Page(Path("r.html").read_text())
    assert {"ppo", "teacher", "too few seeds to say"} <= set(page.cells)
    assert [link.partition(",")[0] for link in page.links] == ["data:image/svg+xml;base64"] * 3
    assert "Expert labels" in texts_of(base64.b64decode(page.links[1].partition(",")[2]))
    assert Page(MarkdownIt().enable("table").render(Path("r.md").read_text())).cells == page.cells
    lines = csv.DictReader(Path("r.csv").read_text().splitlines())
    assert [(line["name"], float(line["mean"])) for line in lines] == [("ppo", row["mean"]), ("teacher", 5)]
    assert {"Environment steps, demonstrations included", "teacher"} <= texts_of(Path("r.svg").read_bytes())
    pixels = (imread("r.png")[..., :3] * 255).round()
    assert (pixels == (0x00, 0x72, 0xB2)).all(axis=-1).sum() > 200  # The first method's colour.


def test_clones_of_data_sets_of_their_own_are_one_group_unless_their_updates_were_chosen():
    for seed, steps in enumerate((20, 30)):
        run("collect", *COUNTER, "--expert", f"{EXPERTS}:one", "--steps", steps, "-o", f"{seed}.h5")
        run("bc", f"{seed}.h5", "--epochs", 2, "--batch-size", 5, "--seed", seed, "-o", f"runs/{seed}")
    run("bc", "1.h5", "--epochs", 2, "--batch-size", 5, "--updates", 3, "--seed", 2, "-o", "runs/2")
    groups = run("report", "runs")["environments"][0]["groups"]
    assert {row["settings"]["updates"]: row["seeds"] for row in groups} == {"auto": [0, 1], 3: [2]}


def test_names_stay_text(evaluation):
    env = {"id": "@<b>env</b>", "args": {}, "max_episode_steps": None}
    for index, name in enumerate([*NAMES, "two\nlines\x1b[2J"]):
        evaluation(f"runs/{index}.json", method=name, settings={"<i>": "<u>"}, env=env)
    outputs = [each for suffix in ("html", "md", "csv", "svg") for each in ("-o", f"r.{suffix}")]
    ours, theirs = os.openpty()
    with subprocess.Popen(argv("report", "runs", "--title", "</title><em>", *outputs), stdout=theirs):
        os.close(theirs)
        shown = b""
        with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):  # Its end, on Linux.
            while chunk := terminal.read(4096):
                shown += chunk
    names = {*NAMES, "two?lines?[2J"}
    assert b"Worst seed" in shown and b"two?lines?[2J" in shown and b"\x1b" not in shown
    for html in (Path("r.html").read_text(), MarkdownIt().enable("table").render(Path("r.md").read_text())):
        page = Page(html)
        assert names <= set(page.cells)
        assert not page.tags & {"script", "a", "b", "i", "u", "em", "code"}
        assert all(link.startswith("data:") for link in page.links)
    assert names <= texts_of(Path("r.svg").read_bytes())
    lines = list(csv.DictReader(Path("r.csv").read_text().splitlines()))
    assert {line["name"] for line in lines} == {f"'{name}" if name[0] in "=-" else name for name in names}
    assert {line["env"] for line in lines} == {"'@<b>env</b>"}


def test_bad_input_gets_one_line_and_no_output(evaluation, teacher):
    good = evaluation("good.json", method="ppo")
    elsewhere = evaluation("elsewhere.json", env={"id": "Other-v0", "args": {}, "max_episode_steps": None})
    Path("cut.json").write_text(teacher.read_text()[:100])
    Path("empty").mkdir()
    for path, message in [
        ("missing.json", "missing.json: No such file"),
        (evaluation("nan.json", returns=[float("nan")]), "a return is nan"),
        (EXPERTS, "give a checkpoint"),
        ("empty", "holds no checkpoint"),
    ]:
        with pytest.raises(OutlearnError, match=message):
            read_runs(Path(path))
    for arguments, status, message in [
        (["cut.json"], 1, "cut.json: the evaluation is damaged"),
        ([good, "--teacher", elsewhere], 1, "evaluated on Other-v0"),
        ([good, "--threshold", "95%"], 2, "add --teacher"),
        ([good, "-o", "r.doc"], 2, "the suffix picks the format"),
    ]:
        assert message in refusal("report", *arguments, "-o", "r.html", status=status)
    assert not Path("r.html").exists()


@pytest.mark.parametrize("tool", ["report", "sweep"])
def test_without_its_extra_a_tool_gives_help_and_the_install_command(tool, teacher):
    absent = ["torch", "matplotlib", "scipy", "jinja2", "dask", "distributed", "optuna"]
    script = f"import sys; sys.modules.update(dict.fromkeys({absent})); import outlearn.tools.{tool}.cli as c"

    def call(*arguments):
        command = [sys.executable, "-c", f"{script}; c.main()", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    assert "--output" in call("--help").stdout
    failed = call("-o", "r.html", teacher if tool == "report" else "eval")
    [line] = failed.stderr.splitlines()
    assert failed.returncode == 1 and f'pip install ".[{tool}]"' in line
