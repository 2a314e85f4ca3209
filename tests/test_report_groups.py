"""Which runs the report pools, and what it concludes from them."""

from dataclasses import replace
from pathlib import Path

import pytest

from outlearn.cost import Bill, Cost
from outlearn.envs.environment import EnvSpec
from outlearn.learning.imagining import default_effort
from outlearn.tools.report.analysis import Threshold, analyse
from outlearn.tools.report.curves import evaluation_curve
from outlearn.tools.report.runs import Point, Run, merge

ENV = EnvSpec("Task-v0")


def trained(seed, score=1.0, method="ppo", settings=None, steps=1000, demos=None, env=ENV, **more):
    identity = repr((seed, score, method, settings, steps, demos))
    sources = {identity: Cost(env_steps=steps)}
    sources |= {name: Cost(size, size) for name, size in (demos or {}).items()}
    more = {"returns": (score,), "episode_seeds": (0,), **more}
    return Run(Path(identity), identity, method, settings or {}, seed, env, Bill(sources), **more)


def seeds(method, *scores, **more):
    return [trained(seed, score, method, **more) for seed, score in enumerate(scores)]


def curve(*values):
    return tuple(Point(100 * index, 50 + 100 * index, 50, value) for index, value in enumerate(values))


def section(runs, teachers=(), threshold=None):
    [only] = analyse(merge(runs)[0], teachers, threshold or Threshold(1.0, of_teacher=True))
    return only


def sizes(runs):
    return {row["name"]: row["runs"] for row in section(runs).rows}


def verdicts(*arguments):
    return {(each.higher, each.lower): each.verdict for each in section(*arguments).comparisons}


def test_each_environment_and_each_of_its_arguments_gets_a_section():
    envs = [ENV, EnvSpec("Other-v0"), EnvSpec("Task-v0", {"wind": 5}), EnvSpec("Task-v0", {}, 50)]
    sections = analyse([trained(seed, env=env) for seed, env in enumerate(envs)], [], Threshold(0))
    assert [(each.env, each.rows[0]["seeds"]) for each in sections] == [
        ("Other-v0", [1]),
        ("Task-v0", [0]),
        ("Task-v0 (max_episode_steps=50)", [3]),
        ("Task-v0 (wind=5)", [2]),
    ]


def test_settings_part_groups_and_differences_that_a_name_leaves_out_are_noted():
    runs = [trained(seed, settings={"lr": lr, "critic_lr": 2 * lr}) for seed, lr in enumerate([1, 1, 3])]
    assert sizes(runs) == {"ppo lr=1": 2, "ppo lr=3": 1}
    assert "ppo: its groups also differ in critic_lr." in section(runs).notes


def test_a_name_has_every_axis_of_a_grid():
    grid = [trained(0, settings={"lr": lr, "steps": n, "size": n}) for lr in (1, 2) for n in (1000, 5000)]
    assert set(sizes(grid)) == {f"ppo steps={n} lr={lr}" for lr in (1, 2) for n in ("1k", "5k")}


def test_ways_of_measuring_are_not_pooled_and_training_returns_enter_no_comparison():
    runs = [
        trained(0),
        trained(1, stochastic=True),
        trained(2, returns=(), evaluations=curve(1, 2)),
        trained(3, returns=(), training=curve(1, 2)),
        trained(4, returns=()),
    ]
    kinds = ("stochastic", "curve evaluation", "training returns", "no returns")
    assert set(sizes(runs)) == {"ppo", *(f"ppo ({kind})" for kind in kinds)}
    assert [set(pair) for pair in verdicts(runs)] == [{"ppo", "ppo (stochastic)"}]


def test_seeds_on_one_data_set_stay_apart_from_seeds_on_another():
    first, second, larger = (seeds("dapg", 1, 2, demos=each) for each in ({"a": 90}, {"b": 90}, {"c": 900}))
    assert sizes(first + second) == {"dapg [inputs 1]": 2, "dapg [inputs 2]": 2}
    assert sizes(first + larger) == {"dapg (90 labels)": 2, "dapg (900 labels)": 2}


def test_seeds_with_demonstrations_of_their_own_are_pooled_by_size_and_the_spread_is_noted():
    few = [trained(seed, method="dapg", demos={f"few {seed}": 100 + 10 * seed}) for seed in range(3)]
    more = [trained(seed, method="dapg", demos={f"more {seed}": 200 + 10 * seed}) for seed in range(3)]
    assert sizes(few + more) == {"dapg (110 labels)": 3, "dapg (210 labels)": 3}
    assert "dapg: its seeds cost from 100 to 120 labels." in section(few).notes


def test_a_repeated_seed_is_noted():
    assert any("2 runs have seed 0" in note for note in section([trained(0, 1), trained(0, 2)]).notes)


def test_a_policy_counts_once_by_its_longest_evaluation_and_keeps_its_curve():
    short = trained(0, 5)
    long = replace(short, returns=(1.0, 2.0), episode_seeds=(0, 1))
    checkpoint = replace(short, returns=(), episode_seeds=(), evaluations=curve(0, 9))
    for files in ([short, checkpoint, long, short], [long, checkpoint, short]):
        [run], [remark] = merge(files)
        assert [point.value for point in run.evaluated] == [0, 1.5]
        assert "more than once" in remark


def test_verdicts():
    good = seeds("good", 100, 101, 102, 103)
    assert verdicts(good + seeds("poor", 1, 2, 3)) == {("good", "poor"): "better"}
    assert verdicts(good + seeds("noisy", 0, 50, 190)) == {("good", "noisy"): "unclear"}
    assert verdicts(good + seeds("pair", 1, 2)) == {("good", "pair"): "too few seeds"}
    assert verdicts(seeds("a", 9, 9, 9) + seeds("b", 9, 9, 9)) == {("a", "b"): "tied"}


def test_a_narrow_win_does_not_survive_many_comparisons():
    pair = seeds("a", 4, 5, 6) + seeds("b", 1, 2, 3)  # p is 0.021.
    others = seeds("c", -90, 0, 90) + seeds("d", -80, 0, 80)
    assert (verdicts(pair)["a", "b"], verdicts(pair + others)["a", "b"]) == ("better", "unclear")


def test_the_teachers_own_uncertainty_counts():
    learner = seeds("dapg", 104, 105, 106)
    steady, erratic = (trained(0, method="t", returns=each) for each in ((99, 100, 101), (0, 100, 200)))
    assert verdicts(learner, [steady]) == {("dapg", "teacher"): "better"}
    assert verdicts(learner, [erratic]) == {("dapg", "teacher"): "unclear"}


def test_the_cost_to_hold_and_the_bill_include_the_demonstrations():
    curves = [(0, 10, 10, 10), (10, 0, 10, 10), (10, 10, 10, 0)]
    runs = [
        trained(seed, values[-1], steps=300, demos={"a": 50}, evaluations=curve(*values))
        for seed, values in enumerate(curves)
    ]
    made = section(runs, threshold=Threshold(10))
    [row] = made.rows
    assert (row["held"], row["steps_to_hold"], row["labels_to_hold"], row["worst"]) == (2, 250, 50, 0)
    assert row["cost"] == {"demo_steps": 50, "expert_labels": 50, "env_steps": 300}
    drawn = evaluation_curve(made.groups[0])
    assert drawn.steps.tolist() == [50, 150, 250, 350]
    assert drawn.mean == pytest.approx([20 / 3, 20 / 3, 10, 20 / 3])


def test_guides_effort_tells_groups_apart_only_where_it_was_chosen():
    def guided(seed, size, **chosen):
        settings = {"steps": 1000, **default_effort(1000 + size), **chosen}
        return trained(seed, method="guide", settings=settings, demos={f"demos-{seed}": size})

    runs = [guided(0, 2000), guided(1, 2100), guided(2, 2200, model_updates=50)]
    assert sizes(runs) == {"guide model_updates=auto": 2, "guide model_updates=50": 1}
