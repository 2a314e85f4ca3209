"""CSV as people save it."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from data_calls import read, refused
from hypothesis import given, settings
from hypothesis import strategies as st

OBSERVATIONS = np.arange(4 * 11).reshape(4, 11) / 8 - 1
CELLS = {
    "numpy": str,
    "json": lambda row: json.dumps(row.tolist()),
    "repr": lambda row: repr(row.astype(np.float32)),
    "scalars": lambda row: str(list(row)),
}


def read_text(text, **flags):
    Path("a.csv").write_text(text)
    return read("a.csv", **flags).episodes


@settings(max_examples=120)
@given(
    separator=st.sampled_from(",;\t|"),
    cells=st.sampled_from([None, "decimal commas", *CELLS]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    extras=st.sets(st.sampled_from(["bom", "title", "empty rows", "index", "repeated header", "units"])),
)
def test_every_way_of_saving_gives_the_same_steps(separator, cells, case, quoting, extras):
    order = sorted(range(11), key=str)  # obs_0, obs_1, obs_10, obs_2, ...
    names = ["observation"] if cells in CELLS else [f"obs_{index}" for index in order]
    rows = [[case(name) for name in (*names, "action", "reward", "done", "remark")]]
    for step, row in enumerate(OBSERVATIONS):
        values = [*row[order], step % 2, 0.5]
        values = [str(value).replace(".", "," if cells == "decimal commas" else ".") for value in values]
        values[:11] = [CELLS[cells](row)] if cells in CELLS else values[:11]
        rows.append([*values, case(str(step == 0)), "slow; careful, now"])
    if "index" in extras:
        rows = [[index - 1 if index else "", *row] for index, row in enumerate(rows)]
    blank = [""] * len(rows[0])
    rows[3:3] = [rows[0]] * ("repeated header" in extras) + [blank, []] * ("empty rows" in extras)
    rows[1:1] = [["m/s"] * len(blank)] * ("units" in extras)
    rows[:0] = [["Trial 3", *blank[1:]], ["Exported", "2024"], []] * ("title" in extras)
    with Path("a.csv").open("w", newline="", encoding="utf-8-sig" if "bom" in extras else "utf-8") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows(rows)
    episodes = read("a.csv").episodes
    assert np.array_equal(episodes.observations[""], OBSERVATIONS)
    assert (episodes.actions.tolist(), episodes.returns.tolist()) == ([0, 1, 0, 1], [0.5, 1.5])


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("obs,action\n[1.5, 2],0\n[3, 4],1\n", {}),
        ("obs action\n[1.5 2] 0\n[3 4] 1\n", {}),
        ("# s0 s1 a\n1.5 2 0\n3 4 1\n", {}),
        ("# obs[0],obs[1],act\n1.5,2,0\n# paused\n3,4,1\nend of log\n", {}),
        ('obs,action\n"(array([1.5, 2.], dtype=float32), {})",0\n"tensor([3., 4.])",1\n', {}),
        ("t,state_x (m),state_v (m/s),state_name,action,reward\n9:00,1.5,2,up,0,\n9:01,3,4,up,1,\n", {}),
        ("1.5,2,0\n3,4,1\n", {"obs_key": ("0,1",), "action_key": ("2",)}),
        ("0,1,2\n1.5,2,0\n3,4,1\n", {"obs_key": ("0", "1"), "action_key": ("2",)}),
        ("Joint 10;Joint 9;Key\n2;1,5;0\n4;3;1\n", {"obs_key": ("joint*",), "action_key": ("key",)}),
    ],
)
def test_other_spellings(text, flags):
    episodes = read_text(text, **flags)
    assert (episodes.observations[""].tolist(), episodes.actions.tolist()) == ([[1.5, 2], [3, 4]], [0, 1])


def test_episodes_may_have_names_and_observations_may_be_json_objects():
    cell = '"{""pos"": [1, 2], ""grip"": true}"'
    episodes = read_text(f"episode,obs,action\nmorning,{cell},0\n,{cell},0\nnoon,{cell},1\n")
    assert episodes.lengths.tolist() == [2, 1]
    assert {key: column[0].tolist() for key, column in episodes.observations.items()} == {
        "pos": [1, 2],
        "grip": 1,
    }


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("obs;action\n1,234;0\n2,500;1\n", "line 2, column obs: '1,234' could be one number or several"),
        ('obs,action\n0.5,"1,0"\n0.5,"0,1"\n', "could be one number or several"),
        ("obs,action\n1,0\n#DIV/0!,1\n", "line 3, column obs: '#DIV/0!' is not a number"),
        ("obs,action\n1,0\n2,\n", "line 3, column action: '' is empty"),
        ("obs_0,obs_1,action\n1,,0\n2,,1\n", "column obs_1: '' is empty"),
        ("obs,action\n[1 2],0\n[1 2 3],1\n", "has 3 numbers, not 2"),
        ("obs,action\n[1 ... 3],0\n", "shortened"),
        ("obs_0,obs_1,action\n1,2,0\n1,2,0\n1,5,2,0\n", "line 4 has 4 cells"),
        ("obs_0,obs_1,action\n1,2,0\n1,2,0\n1,2", "line 4 has 2 cells"),
        ("obs,obs,action\n1,2,0\n", "two columns are called obs"),
        ("obs,action_0,action_1,action_prob\n1,0,1,0.3\n", "choose with --action-key"),
        ("x,y,key\n1,2,0\n", "it holds x, y, key"),
        ("obs,action\n", "no steps"),
        ("Hello.\n", "no table of steps"),
        ("\0\1\2", "no table of steps"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(text, words):
    Path("a.csv").write_text(text)
    message = refused("info", "a.csv")
    assert message.startswith("a.csv: ") and words in message
