"""DAgger's schedules, choice of states and ledger, each alone."""

import importlib.util
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from commands import HERE, outside
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from toy_envs import Counter

from outlearn.actors.scripted import RandomActor
from outlearn.cost import Bill
from outlearn.data.episodes import Episodes
from outlearn.envs.environment import Environment, EnvSpec
from outlearn.envs.spaces import Spaces
from outlearn.files.checkpoint import Checkpoint
from outlearn.files.journal import Journal
from outlearn.policy.policy import Policy
from outlearn.rollout.engine import EngineFlags
from outlearn.tools.dagger.aggregate import whole_episodes
from outlearn.tools.dagger.choosing import choose, farthest_first
from outlearn.tools.dagger.dagger import dagger
from outlearn.tools.dagger.expert import Expert
from outlearn.tools.dagger.explorer import Explorer, open_engines
from outlearn.tools.dagger.learner import Learner
from outlearn.tools.dagger.ledger import Ledger
from outlearn.tools.dagger.meter import Meter
from outlearn.tools.dagger.settings import DaggerSettings, Plan

LINE = Spaces(spaces.Box(-99, 99, (1,)), spaces.Discrete(2))


def learner_for(declared=LINE, **settings):
    policy = Policy.new(declared, [""], (8,), np.random.default_rng(0))
    return Learner(policy, DaggerSettings(**settings), seed=0, fresh=True)


def states(values, labels=None):
    """One episode on the line, labelled everywhere or nowhere."""
    count = len(values)
    actions = np.zeros(count, int) if labels is None else np.array(labels)
    labelled = np.full(count, labels is not None)
    return Episodes.of({"": np.float32(values)[:, None]}, actions, [count], labelled=labelled)


def test_beta_is_a_power_of_p_and_demonstrations_stand_in_for_the_first_round():
    def betas(decay, head_start):
        plan = Plan.of(DaggerSettings(beta_decay=decay), 100, 0, None, head_start)
        return [plan.beta(index) for index in range(3)]

    assert betas(0, False) == [1, 0, 0] and betas(0, True) == [0, 0, 0]
    assert betas(0.5, False) == [1, 0.5, 0.25] and betas(0.5, True) == [0.5, 0.25, 0.125]


def test_farthest_first_by_hand():
    points = np.float32([[1], [10], [9], [-4], [5]])
    assert farthest_first(points, np.float32([[0]]), 3) == [1, 4, 3]


def test_the_one_unfamiliar_state_is_chosen():
    learner, visited = learner_for(), states([0.5] * 20 + [7] + [0.5] * 10)
    learner.add(states([0, 1], [0, 1]), 0)
    assert all(20 in choose("mixed", learner, visited, 2, np.random.default_rng(seed)) for seed in range(5))


@given(
    st.sampled_from(["mixed", "random", "all"]),
    st.lists(st.tuples(st.integers(-2, 2), st.booleans()), min_size=1, max_size=30),
    st.integers(-2, 35),
)
def test_no_state_is_chosen_twice_or_beyond_the_count(how, rows, count):
    learner, visited = learner_for(), states([value for value, _ in rows])
    learner.add(states([0, 1], [0, 1]), 0)
    visited.labelled[:] = [known for _, known in rows]
    chosen = choose(how, learner, visited, count, np.random.default_rng(0))
    assert chosen == sorted(set(chosen)) and not visited.labelled[chosen].any()
    assert len(chosen) == min(max(count, 0), (~visited.labelled).sum())


@pytest.mark.parametrize(("recency", "share"), [(1, 0.25), (0.5, 4 / 7)])
def test_a_label_weighs_recency_to_the_power_of_its_age(recency, share):
    learner = learner_for(recency=recency, updates=400, weight_decay=0)
    learner.add(states([0, 0, 0], [0, 0, 0]), 0)
    learner.add(states([0], [1]), 2)
    learner.refit(2, last=True)
    assert np.exp(-learner.judge(2)["imitation_loss"]) == pytest.approx(share, abs=0.02)


def test_the_action_error_is_in_half_ranges():
    learner = learner_for(Spaces(LINE.observation, spaces.Box(0, 10, (2,))))
    learner.add(states([0, 0], [[5.0, 5.0], [10.0, 2.5]]), 1)  # A new policy plays the centre here.
    assert learner.judge(1)["action_error"] == pytest.approx((1 + 0.5) / 4)


class Crash(Exception):
    pass


class World:
    """Counts the true steps and calls, and fails at some of them."""

    def __init__(self, failures):
        self.steps, self.calls, self.answers, self.failures = 0, 0, 0, failures

    def make(self):
        env, step = Counter(), Counter.step
        env.step = lambda action: self._count("steps") or step(env, action)
        return env

    def begin(self, rng):
        return rng

    def act(self, observations, memories):
        self._count("calls")
        self.answers += 1
        return RandomActor(Counter.action_space).act(observations, memories)

    def _count(self, name):
        setattr(self, name, getattr(self, name) + 1)
        if self.steps + self.calls in self.failures:
            raise Crash


def resume(folder, world, plan, envs, has_memory):
    with (
        closing(Meter(folder / "meter")) as meter,
        open_engines(Environment(EnvSpec("counter"), world.make), EngineFlags(envs, 1), 0, meter) as engines,
        Journal(folder / "journal", {}, resume=True) as journal,
    ):
        declared = engines[0].spaces
        ledger, learner = Ledger(journal, meter, declared, 0), learner_for(declared, updates=1)
        expert = Expert(world, has_memory, declared, ledger, plan.labels, 0)
        for _ in dagger(learner, expert, Explorer(*engines, expert, plan), plan, 0):
            ledger.end_round(Checkpoint(learner.policy, "dagger", None, Bill(), 0, {}, [], 0))
        return ledger, learner


@given(
    labels=st.integers(1, 40),
    steps=st.none() | st.integers(1, 120),
    rounds=st.integers(1, 5),
    decay=st.sampled_from([0, 0.5, 1]),
    how=st.sampled_from(["mixed", "all"]),
    envs=st.sampled_from([None, 1, 3]),
    has_memory=st.booleans(),
    failures=st.sets(st.integers(1, 80), max_size=3),
)
def test_however_a_run_is_interrupted_its_bill_is_true_and_every_answer_is_kept_once(
    labels, steps, rounds, decay, how, envs, has_memory, failures
):
    plan = Plan.of(DaggerSettings(steps, rounds, how, decay), labels, 0, None, head_start=False)
    world, ledger = World(failures), None
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(len(failures) + 1):
            try:
                ledger, learner = resume(Path(folder), world, plan, envs, has_memory)
            except Exception as error:  # The engine rewords what an environment raises.
                assert isinstance(error, Crash) or "Crash" in str(error)
        assert ledger.calls == world.calls <= labels and ledger.steps == world.steps <= (steps or 25 * labels)
        assert len(learner.rounds) == world.answers and len(ledger.rounds) == plan.settings.rounds
        assert failures or world.calls == min(labels, steps or labels)
        if ledger.legs:
            episodes = whole_episodes(ledger.legs)
            assert episodes.labelled.sum() == world.answers
            seeded = episodes.seeds >= 0
            assert len(set(episodes.seeds[seeded])) == seeded.sum()
            for start, length in zip(episodes.starts[seeded], episodes.lengths[seeded], strict=True):
                assert episodes.observations[""][start : start + length, 0].tolist() == list(range(length))


def test_handwriting_reads_each_test_word_once_and_shows_the_previous_guess():
    path = str(outside("handwriting/letter.data.gz"))
    spec = importlib.util.spec_from_file_location(
        "reading", HERE.parent / "examples/handwriting/handwriting.py"
    )
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    training, test = module.Reading(path), module.Reading(path, test=True)
    assert len(training.words) + len(test.words) == 6877 and len(test.words) < 800
    assert sum(len(letters) for letters, _ in training.words + test.words) == 52_152
    read = set()
    for seed in range(12345, 12345 + len(test.words)):
        observation, _ = test.reset(seed=seed)
        read.add(id(test.letters))
    assert len(read) == len(test.words) and observation["previous"] == module.NO_GUESS
    wrong = (module.expert(observation) + 1) % 26
    observation, reward, *_ = test.step(wrong)
    assert (reward, observation["previous"]) == (0, wrong) and test.observation_space.contains(observation)
    assert test.step(module.expert(observation))[1] == 1
