"""Compares the times of the `gpu` workload, and fails unless cohort's default reaches the target.

    gpu.py COHORT_LINES TORCH_LINE

tests/gpu/run writes both files, and calls this.
"""

import json
import sys
from pathlib import Path

TARGET = 3


def main() -> int:
    theirs = json.loads(Path(sys.argv[2]).read_text())["seconds"]
    ratios = {}
    for line in Path(sys.argv[1]).read_text().splitlines():
        ours = json.loads(line)
        setting = "round_activations" if ours["round_activations"] else "default"
        ratios[setting] = theirs / ours["seconds"]
        print(f"{setting}: {ratios[setting]:.2f} times as fast as PyTorch with PEFT")
    if ratios["default"] < TARGET:
        print(f"FAILED: the target is {TARGET} times")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
