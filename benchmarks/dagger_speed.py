"""Wall time to 95% of the Zoo teacher, whole process, beside `imitation`. It needs a quiet machine.

An untimed run of each first finds how far it must train. `imitation` stops at the very round in which it gets
there, and outlearn-dagger at the first of 200, 400, ... labels. Neither is timed while being scored.
"""

import json
from statistics import median

from dagger_tasks import ZOO, Options, main
from harness import ROOT, command, folder, header, row, timed

PEER = ROOT / "runs/peers/imitation/bin/python"
SHARE = 0.95


def speed(options: Options) -> None:
    """Seconds to 95% of the Zoo teacher on LunarLander."""
    if not PEER.exists():
        print(f"Skipped: there is no {PEER.relative_to(ROOT)}; see benchmarks/peers/imitation.txt.")
        return
    seeds, episodes, rounds = (1, 10, 2) if options.quick else (5, 50, 30)
    teacher, policy = ZOO.score(ZOO.expert, episodes), folder("dagger") / "timed.safetensors"
    columns = [f"{name}: {what}" for name in ("outlearn", "imitation") for what in ("labels", "reached", "s")]
    header("Seed", *columns, "Ratio")
    ratios, missed = [], 0
    for seed in range(seeds):
        for labels in (200, 400, 800, 1600):
            if (share := ZOO.score(ZOO.train(labels, seed), episodes) / teacher) >= SHARE:
                break
        peer = [PEER, ROOT / "benchmarks/peers/imitation_dagger.py", ZOO.expert, "--seed", seed, "--rounds"]
        found = json.loads(timed([*peer, rounds, "--share", SHARE, "--episodes", episodes]).stdout)

        job = ["--env", ZOO.env, "--expert", ZOO.expert, "--labels", labels, "--seed", seed, "--workers", 1]
        ours, theirs = timed(command("dagger", *job, "-o", policy)), timed([*peer, found["rounds"]])
        if json.loads(theirs.stdout)["labels"] != found["labels"]:
            raise SystemExit("imitation did not repeat its run, so the timed one may not have reached 95%")
        ratios.append(ours.seconds / theirs.seconds)
        missed += min(share, found["share"]) < SHARE
        cells = [labels, f"{share:.0%}", f"{ours.seconds:.1f}", found["labels"], f"{found['share']:.0%}"]
        row(seed, *cells, f"{theirs.seconds:.1f}", f"{ratios[-1]:.2f}")
    print(f"\nMedian ratio: {median(ratios):.2f}. Seeds on which either stopped short of 95%: {missed}.")


if __name__ == "__main__":
    main(__doc__, [speed])
