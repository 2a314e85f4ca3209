"""What a sweep varies, and how a search decides, with formulas in place of training runs."""

import math

import pytest

from outlearn.errors import UsageError
from outlearn.tools.sweep.axes import Range, parse_grid, parse_seeds, parse_space
from outlearn.tools.sweep.search import best, search
from outlearn.tools.sweep.template import Template, folder_name


def searching(axis, formula, count=8, seeds=(0, 1, 2), seed=0):
    def score(points, seed):
        return [formula(point["x"], seed) for point in points]

    return search(parse_space([f"x={axis}"]), seeds, count, 8, seed, score)


def test_seeds_grids_and_ranges_are_read():
    assert parse_seeds("0-2,7,1") == [0, 1, 2, 7]
    assert parse_grid(["batch_size=1,2", "hidden=8,8;16"]) == [
        {"batch-size": size, "hidden": hidden} for size in "12" for hidden in ("8,8", "16")
    ]
    assert parse_space(["lr=a,b", "steps=logint:1k:1M"]) == {
        "lr": ["a", "b"],
        "steps": Range("logint", 1e3, 1e6),
    }


@pytest.mark.parametrize("text", ["", "3-1", "-1", "a", "0-999999999999"])
def test_bad_seeds_are_refused(text):
    with pytest.raises(UsageError, match="write seeds as"):
        parse_seeds(text)


@pytest.mark.parametrize(
    "text", ["lr", "lr=1", "lr=log:0:1", "lr=lin:2:1", "lr=lin:0:inf", "n=int:1:2.5", "lr=a,,b", "seed=1,2"]
)
def test_bad_ranges_are_refused(text):
    with pytest.raises(UsageError, match="--search"):
        parse_space([text])


@pytest.mark.parametrize(
    ("command", "name", "message"),
    [
        ("ppo", "rate", "has no --rate"),
        ("ppo --lr 3 --tensorboard {run}/{lr}", "lr", "both swept and in the command"),
        ("bc {seed}.h5 --seed 1", "lr", "drop --seed"),
        ("ppo -o p", "lr", "drop -o"),
        ("ppo --tensorboard board/{seed}", "lr", "put {run} in that name"),
    ],
)
def test_a_command_that_would_defeat_the_sweep_is_refused(command, name, message):
    with pytest.raises(UsageError, match=message):
        Template(command.split(), 1).check(parse_grid([f"{name}=1,2"]))


def test_any_value_gives_one_folder_of_its_own():
    names = {folder_name({"x": value}) for value in ("../a", "..%2Fa", "a" * 500, "a" * 501)}
    assert len(names) == 4 and all("/" not in name and len(name) < 255 for name in names)


def test_the_search_closes_in_on_the_optimum_and_prunes_on_the_way():
    def error(x):
        return abs(math.log10(float(x)) + 3)

    trials = searching("log:1e-6:1e2", lambda x, seed: seed - error(x), count=40)
    errors = [error(trial.point["x"]) for trial in trials]
    assert sum(errors[-8:]) < sum(errors[:8]) / 2
    assert error(best(trials).point["x"]) == min(errors) < 0.3
    assert sorted(len(trial.returns) for trial in trials[:8])[:4] == [1] * 4
    assert all((trial.state == "pruned") == (len(trial.returns) < 3) for trial in trials)


def test_a_setting_that_is_lucky_on_one_seed_does_not_win():
    returns = {"lucky": [100, 0, 0], "steady": [60, 60, 60]}

    def formula(x, seed):
        return returns["lucky" if float(x) == lucky else "steady"][seed]

    lucky = float(searching("lin:0:1", lambda x, seed: 0)[0].point["x"])
    trials = searching("lin:0:1", formula)
    assert trials[0].returns[0] == 100 and best(trials).returns == [60, 60, 60]


def test_a_trial_that_fails_on_any_seed_cannot_win():
    trials = searching("lin:0:1", lambda x, seed: None if seed == 2 and float(x) > 0.7 else float(x))
    assert "failed" in {trial.state for trial in trials}
    assert all(float(trial.point["x"]) <= 0.7 for trial in trials if trial.state == "complete")


def test_a_command_that_never_works_is_given_up_after_one_batch():
    trials = searching("lin:0:1", lambda x, seed: None, count=40)
    assert (len(trials), best(trials)) == (8, None)


def test_a_longer_search_begins_with_the_same_trials_and_goes_on_to_new_ones():
    short, long, other = (
        searching("lin:0.99:0.999", lambda x, _: float(x), count, seed=seed)
        for count, seed in ((8, 0), (16, 0), (8, 1))
    )
    assert long[:8] == short != other
    values = {float(trial.point["x"]) for trial in long}
    assert len(values) > 12 and min(values) >= 0.99 and max(values) <= 0.999
