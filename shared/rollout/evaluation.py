"""Scoring an actor on the evaluation seeds, which neither training nor collection ever uses."""

from collections.abc import Callable

from outlearn.data.episodes import Episodes, concatenate
from outlearn.rollout.actor import Actor
from outlearn.rollout.engine import Engine
from outlearn.seeds import Purpose, episode_seed


def evaluate(
    engine: Engine, actor: Actor, count: int, seed: int, on_episode: Callable[[], object] = lambda: None
) -> Episodes:
    """Exactly `count` episodes, without observations, in the order of their seeds."""
    seeds = [episode_seed(Purpose.EVALUATION, seed, index) for index in range(count)]
    played = {}
    for episode in engine.episodes(actor, seeds, keep=False):
        played[int(episode.seeds[0])] = episode
        on_episode()
    return concatenate(played.pop(seed) for seed in seeds)
