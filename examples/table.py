"""Print `outlearn-eval -o` results as a small table: `python table.py teacher.json bc.json dapg.json`."""

import json
import sys
from pathlib import Path

print(f"{'':8}{'return':>16}{'demo steps':>14}{'expert labels':>16}{'env steps':>12}")
for path in map(Path, sys.argv[1:]):
    result = json.loads(path.read_text())
    mean, cost = result["return_mean"], result["cost"]
    score = f"{mean:.1f} ± {result['return_ci95'][1] - mean:.1f}"
    print(
        f"{path.stem:8}{score:>16}{cost['demo_steps']:>14,}{cost['expert_labels']:>16,}{cost['env_steps']:>12,}"
    )
