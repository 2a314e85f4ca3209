"""Cloning against DAgger on handwriting: `python compare.py letter.data.gz`.

Both learn from the words of nine folds, and read each word of the tenth once. The commands go to stderr.
"""

import argparse
import json
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from handwriting import read_words

CODE = Path(__file__).with_name("handwriting.py")


def run(tool: str, *arguments: object) -> dict[str, Any]:
    name, words = f"outlearn-{tool}", list(map(str, arguments))
    print(shlex.join([name, *words]), file=sys.stderr)
    done = subprocess.run([Path(sys.executable).with_name(name), *words], stdout=subprocess.PIPE)
    if done.returncode:
        raise SystemExit(done.returncode)
    return dict(json.loads(done.stdout))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the path of letter.data.gz")
    parser.add_argument("--fold", type=int, default=9, choices=range(10), help="the fold to test on")
    parser.add_argument("--labels", default="100k", help="DAgger's budget")
    parser.add_argument("--words", type=int, help="clone from this many training words, not from all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path, default=Path("runs/handwriting"), help="where files go")
    given = parser.parse_args()
    if not given.data.is_file():
        parser.error(f"{given.data}: no such file")
    folds = [fold for fold, _ in read_words(str(given.data))]
    test_words = folds.count(given.fold)

    env = ["--env", f"{CODE}:Reading", "--env-arg", f"path={given.data}", "--env-arg", f"fold={given.fold}"]
    teaching = [*env, "--expert", f"{CODE}:expert", "--workers", 1, "--force"]
    learner = ["--observe", "pixels", "--observe", "previous", "--seed", given.seed]
    demos = given.folder / "words.h5"
    run("collect", *teaching, "--episodes", given.words or len(folds) - test_words, "-o", demos)

    # Each letter has to be read anyway, and looking up its answer is free, so every one is labelled.
    methods = {
        "bc": [demos],
        "dagger": [*teaching, "--labels", given.labels, "--choose", "all", "--rounds", 4],
    }
    print("| Policy | Method | Labels | Letters read correctly |\n|---|---|---|---|")
    linear = ["--hidden", "none", "--weight-decay", 0]  # It is too small to overfit, and needs large weights.
    for network, shape in {"linear": linear, "default": []}.items():
        for method, flags in methods.items():
            policy = given.folder / f"{method}-{network}.safetensors"
            run(method, *flags, *learner, *shape, "-o", policy)
            test = run(
                "eval", policy, *env, "--env-arg", "test=True", "--episodes", test_words, "--workers", 1
            )
            accuracy = sum(test["returns"]) / sum(test["lengths"])
            print(
                f"| {network} | {method} | {test['cost']['expert_labels']:,} | {accuracy:.1%} |", flush=True
            )


if __name__ == "__main__":
    main()
