"""The handwriting task of the DAgger paper as an environment: read a word, one letter at a time.

The letters are the OCR set that Rob Kassel collected and Ben Taskar prepared (`letter.data.gz`).
"""

import gzip
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

LETTERS, PIXELS = 26, 128
NO_GUESS = LETTERS  # What comes before the first letter.

Word = tuple[np.ndarray, np.ndarray]  # Its letters (n,) and their pixels (n, 128).
Observation = dict[str, Any]


@cache
def read_words(path: str) -> list[tuple[int, Word]]:
    """Each word, with its fold."""
    words, letters, pixels = [], [], []
    with gzip.open(path, "rt") as file:
        for line in file:
            _, letter, following, _, _, fold, image = line.split("\t", 6)
            letters.append(ord(letter) - ord("a"))
            pixels.append(np.frombuffer("".join(image.split()).encode(), np.int8) - ord("0"))
            if following == "-1":
                words.append((int(fold), (np.array(letters), np.array(pixels))))
                letters, pixels = [], []
    return words


class Reading(gym.Env[Observation, int]):
    """An episode is a word, and each correct letter earns 1.

    The observation holds the answer, for the expert: keep it from the learner with `--observe`.
    """

    observation_space = spaces.Dict(
        pixels=spaces.MultiBinary(PIXELS),
        previous=spaces.Discrete(LETTERS + 1),
        answer=spaces.Discrete(LETTERS),
    )
    action_space = spaces.Discrete(LETTERS)

    def __init__(self, path: str, fold: int = 9, test: bool = False) -> None:
        """Words from the nine folds other than `fold`, or with `test` from that one."""
        self.words = [word for its_fold, word in read_words(path) if (its_fold == fold) == test]
        self.order = np.random.default_rng(0).permutation(len(self.words))  # The file is sorted by word.

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict[str, Any]]:
        """Episodes have consecutive seeds, so as many episodes as there are words read each word once."""
        super().reset(seed=seed)
        index = int(self.np_random.integers(len(self.words))) if seed is None else seed
        self.letters, self.pixels = self.words[self.order[index % len(self.words)]]
        self.position = 0
        return self._observe(NO_GUESS), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        reward = float(action == self.letters[self.position])
        self.position += 1
        return self._observe(action), reward, self.position == len(self.letters), False, {}

    def _observe(self, previous: int) -> Observation:
        position = min(self.position, len(self.letters) - 1)
        return {"pixels": self.pixels[position], "previous": previous, "answer": int(self.letters[position])}


def expert(observation: Observation) -> int:
    return int(observation["answer"])
