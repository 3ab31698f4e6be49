"""Compares our times on a GPU with the peers', and fails unless they reach the target.

    gpu.py step|products OUR_LINES THEIR_LINES

tests/gpu/run writes both files, and calls this.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

STEP_TARGET = 3
PRODUCT_TARGET = 0.75

Lines = list[dict[str, Any]]


def judge(what: str, ratio: float, target: float) -> bool:
    word = "ok    " if ratio >= target else "FAILED"
    print(f"{word} {what}: {ratio:.2f} times the peer's speed, at least {target}")
    return ratio >= target


def step(our_lines: Lines, their_lines: Lines) -> bool:
    (ours,), (theirs,) = our_lines, their_lines
    if any(ours[key] != theirs[key] for key in ("size", "reply_tokens")):
        sys.exit("FAILED the two sides did not do the same work")
    peer = "PyTorch" if theirs["compiled"] else "PyTorch without torch.compile"
    for name, line in (("cohort", ours), (peer, theirs)):
        print(
            f"{name}: {line['seconds']:.3f} s, of which sampling {line['sampling_seconds']:.3f} s, "
            f"with a log-prob gap of {line['logprob_gap']:.3g}"
        )
    return judge(f"a step of {ours['size']}", theirs["seconds"] / ours["seconds"], STEP_TARGET)


def products(our_lines: Lines, their_lines: Lines) -> bool:
    """The target is for all the products of a pass, for each model and number of rows."""
    passes: dict[str, list[float]] = defaultdict(lambda: [0, 0])
    print("model  rows inputs outputs  ours, us  cuBLAS, us  speed")
    for ours, theirs in zip(our_lines, their_lines, strict=True):
        print(
            "{size:5} {rows:5} {inputs:6} {outputs:7}".format(**ours),
            f"{ours['seconds'] * 1e6:9.1f} {theirs['seconds'] * 1e6:11.1f}",
            f"{theirs['seconds'] / ours['seconds']:6.0%}",
        )
        total = passes["the products of {size} at {rows} rows".format(**ours)]
        total[0] += ours["in_a_pass"] * ours["seconds"]
        total[1] += ours["in_a_pass"] * theirs["seconds"]
    return all([judge(what, peer / own, PRODUCT_TARGET) for what, (own, peer) in passes.items()])


def read(path: str) -> Lines:
    lines = [json.loads(line) for line in Path(path).read_text().splitlines() if line[:1] == "{"]
    if not lines:
        sys.exit(f"FAILED {path} has no figures")
    return lines


if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[1] not in ("step", "products"):
        sys.exit(__doc__)
    compare = step if sys.argv[1] == "step" else products
    sys.exit(0 if compare(read(sys.argv[2]), read(sys.argv[3])) else 1)
