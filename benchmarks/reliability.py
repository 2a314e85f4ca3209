"""Kill collect, bc, ppo and dapg at random moments, resume them, and compare with an unbroken run."""

import argparse
import json
import random
import subprocess
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from harness import PILOT, command, folder, header, row, tool

from outlearn.files.checkpoint import read_checkpoint

LANDER = ["--env", "LunarLander-v3"]
SAME_BYTES = ("collect", "bc")  # A resumed `ppo` or `dapg` begins new episodes, so its weights differ.


def main(kills: int) -> None:
    work, rng = folder("reliability"), random.Random(0)
    demos, clone = work / "collect.unbroken", work / "bc.unbroken"
    jobs: dict[str, list[object]] = {
        "collect": [*LANDER, "--expert", PILOT, "--noise", 0.1, "--episodes", 120],
        "bc": [demos, "--updates", 4000, "--trust-all"],
        "ppo": [*LANDER, "--steps", "24k"],
        "dapg": [demos, "--init", clone, "--steps", "12k"],
    }
    header("Tool", "Kills", "That left saved work", "Jobs completed", "Exact bill", "Same bytes", "Faults")
    faults = 0
    for index, (name, flags) in enumerate(jobs.items()):
        unbroken, began = work / f"{name}.unbroken", time.perf_counter()
        cost = tool(name, *flags, "--force", "-o", unbroken)["cost"]
        seconds, counts = time.perf_counter() - began, Counter[str]()
        quota = len(range(index, kills, len(jobs)))
        while counts["kills"] < quota:
            moments = [rng.uniform(0, seconds) for _ in range(quota - counts["kills"])]
            one_job = kill_until_done(name, flags, moments, unbroken, cost)
            if one_job["kills"]:
                counts.update(one_job)
            else:
                seconds *= 0.9  # It ended before its first moment, so the machine has become faster.
        row(name, *(counts[key] for key in ("kills", "saved", "jobs", "billed", "same", "faults")))
        faults += counts["faults"]
    raise SystemExit(1 if faults else 0)


def kill_until_done(
    name: str, flags: Sequence[object], moments: Sequence[float], unbroken: Path, cost: dict[str, int]
) -> Counter[str]:
    """Start the job with --resume, kill it after each of `moments` seconds in turn, and let it finish."""
    output, partial = (unbroken.with_suffix(suffix) for suffix in (".out", ".out.partial"))
    for path in (output, partial):
        path.unlink(missing_ok=True)
    counts, saved_curves = Counter[str](jobs=1), []
    argv = command(name, *flags, "--resume", "-o", output)
    for moment in (*moments, None):
        with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                stdout, stderr = process.communicate(timeout=moment)
                break
            except subprocess.TimeoutExpired:
                process.kill()
                process.communicate(timeout=60)  # A worker that lived on would hold these pipes open.
        counts.update(kills=1, saved=partial.exists())
        if output.exists():  # It was killed on its way out, so what bears the name must be complete.
            counts["faults"] += tool("data", "info", output)["cost"] != cost
        elif partial.exists() and name != "collect":
            saved_curves.append(read_checkpoint(partial).curve)
    if process.returncode:
        raise SystemExit(stderr)
    billed, same = json.loads(stdout)["cost"] == cost, output.read_bytes() == unbroken.read_bytes()
    curve = read_checkpoint(output).curve if name != "collect" else []
    positions = [point["position"] for point in curve]
    sound = [
        billed,
        same or name not in SAME_BYTES,
        positions == sorted(set(positions)),  # No stretch was trained twice.
        all(curve[: len(saved)] == saved for saved in saved_curves),  # No save was lost.
        not (partial.exists() or any(output.parent.glob(f".{output.name}*"))),
    ]
    counts.update(billed=billed, same=same, faults=sound.count(False))
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="One kill for each tool, in place of 50 in all.")
    main(4 if parser.parse_args().quick else 50)
