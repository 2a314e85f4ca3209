"""Which of the visited states are worth a label."""

import math

import numpy as np

from outlearn.data.episodes import Episodes
from outlearn.policy.features import Features
from outlearn.tools.dagger.learner import Learner

_COMPARED = 2048  # Novelty is judged against at most this many labelled states, spread evenly over all.
_CANDIDATES = 32  # For each label, at most; a random sample if more states were visited.
_PIXELS = 512  # Of each image, at most.


def choose(how: str, learner: Learner, visited: Episodes, count: int, rng: np.random.Generator) -> list[int]:
    """Up to `count` rows that have no label yet, in the order in which they were visited."""
    rows = rng.permutation(np.flatnonzero(~visited.labelled))
    # Novel states teach recoveries; random ones put the boundaries right where the learner spends its time.
    novel = count // 2 if how == "mixed" else 0
    if novel > 0 and count < len(rows) and (labels := len(learner.rounds)):
        features = learner.policy.features
        known = _points(features, learner.aggregate(), np.arange(0, labels, math.ceil(labels / _COMPARED)))
        picked = farthest_first(_points(features, visited, rows[: _CANDIDATES * novel]), known, novel)
        rows = np.concatenate([rows[picked], np.delete(rows, picked)])
    return sorted(rows[: max(count, 0)].tolist())


def farthest_first(points: np.ndarray, known: np.ndarray, count: int) -> list[int]:
    """Pick, `count` times, the point that is farthest from all that are known or already picked."""
    norms = (points * points).sum(axis=1)
    nearest = np.full(len(points), np.inf)

    def approach(others: np.ndarray) -> None:
        squared = norms + ((others * others).sum(axis=1)[:, None] - 2 * others @ points.T).min(axis=0)
        np.minimum(nearest, squared, out=nearest)

    for start in range(0, len(known), 256):
        approach(known[start : start + 256])
    picked = []
    for _ in range(count):
        picked.append(int(nearest.argmax()))
        approach(points[picked[-1:]])
        nearest[picked[-1]] = -np.inf
    return picked


def _points(features: Features, episodes: Episodes, rows: np.ndarray) -> np.ndarray:
    """The states as the network reads them, with a sample of the pixels in place of each image."""
    pieces = []
    for start in range(0, len(rows), 256):
        inputs = features.encode(episodes.observations, rows[start : start + 256])
        parts = [inputs.vector]
        for image, (mean, spread) in zip(inputs.images, inputs.image_scales, strict=True):
            flat = image.reshape(len(image), -1)
            pixels = np.random.default_rng(0).permutation(flat.shape[1])[:_PIXELS]
            parts.append((flat[:, pixels] - mean) / spread)
        pieces.append(np.concatenate(parts, axis=1, dtype=np.float32))
    return np.concatenate(pieces)
