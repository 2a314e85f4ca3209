"""How much faster outlearn-sweep finishes short runs than the same commands on one core, in sequence."""

import argparse
import shutil
from pathlib import Path
from statistics import median

from harness import command, folder, header, row, timed

from outlearn.machine import cores


def in_sequence(train: list[str], seeds: int, target: Path) -> float:
    seconds = 0.0
    for seed in range(seeds):
        checkpoint, result = target / f"seed-{seed}.safetensors", target / f"seed-{seed}.json"
        seconds += timed(command(*train, "--seed", seed, "--workers", 1, "-o", checkpoint)).seconds
        seconds += timed(command("eval", checkpoint, "--workers", 1, "-o", result)).seconds
    return seconds


def swept(train: list[str], seeds: int, target: Path) -> float:
    return timed(command("sweep", "--seeds", f"0-{seeds - 1}", "-o", target, "--", *train)).seconds


def contents(target: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in target.glob("seed-*") if path.suffix != ".log"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Four tiny runs, once.")
    seeds, steps, repeats = (4, "1k", 1) if parser.parse_args().quick else (20, "5k", 3)
    train = ["ppo", "--env", "CartPole-v1", "--steps", steps]
    times = []
    for _ in range(repeats):
        shutil.rmtree(folder("sweep"))
        plain, parallel = folder("sweep/sequence"), folder("sweep/swept")
        times.append(
            (in_sequence(train, seeds, plain), swept(train, seeds, parallel), swept(train, seeds, parallel))
        )
        if contents(plain) != contents(parallel):
            raise SystemExit(f"{plain} and {parallel} differ, so the two did not do the same work")
    sequence, sweep, again = map(median, zip(*times, strict=True))
    print(f"{seeds} runs of `{' '.join(train)}`, each with its evaluation; the median of {repeats}.\n")
    header("How", "Seconds", "Speed-up")
    row("In sequence, on one core", f"{sequence:.1f}", "1.00")
    row(f"`outlearn-sweep`, on {cores()} cores", f"{sweep:.1f}", f"{sequence / sweep:.2f}")
    row("The same sweep again, with nothing left to do", f"{again:.1f}", "-")


if __name__ == "__main__":
    main()
