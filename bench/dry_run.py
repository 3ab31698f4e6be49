"""Compares what `train --dry-run` expects with the real run, on jobs that are unlike each other.

python3 bench/dry_run.py [grpo] [sft] [dpo] [tools]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BIN = Path(os.environ.get("COHORT_BIN", ROOT / "build" / "bin"))
RECIPES = ROOT / "examples" / "recipes"


def write_lessons(folder: Path) -> Path:
    """Conversations of 1 to 40 problems, most of them short."""
    pairs = [json.loads(line) for line in (folder / "dpo_train.jsonl").read_text().splitlines()]
    draw = random.Random(0)
    rows = []
    for _ in range(200):
        turns = draw.sample(pairs, min(40, 1 + int(draw.expovariate(0.2))))
        messages = [
            {"role": role, "content": turn[key]}
            for turn in turns
            for role, key in (("user", "prompt"), ("assistant", "chosen"))
        ]
        rows.append(json.dumps({"messages": messages}) + "\n")
    (folder / "lessons.jsonl").write_text("".join(rows))
    return folder / "lessons.jsonl"


def jobs(data: Path) -> dict[str, list[object]]:
    def recipe(name: str) -> list[object]:
        files = ["--data", data / f"{name}_train.jsonl", "--test-data", data / f"{name}_test.jsonl"]
        return [RECIPES / f"{name}.yaml", *files]

    sft = ["--model", "HuggingFaceTB/SmolLM2-360M-Instruct", "--data", write_lessons(data)]
    return {
        "grpo": recipe("arithmetic"),
        "sft": [*sft, "--set=mode=sft", "--set=prompts_per_step=8", "--epochs=1"],
        "dpo": [*recipe("dpo"), "--model-mode=fp32", "--memory-mb=900", "--steps=40"],
        "tools": [*recipe("calculator"), "--model=ibm-granite/granite-4.0-350m", "--steps=12"],
    }


def train(flags: list[object]) -> tuple[Any, float, float]:
    """The result, the seconds and the peak in MB."""
    command = [str(word) for word in [BIN / "cohort", "train", *flags]]
    start = time.monotonic()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen(command, stdout=out, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = status
        out.seek(0)
        log.seek(0)
        if status != 0:
            sys.exit(log.read())
        return json.load(out), time.monotonic() - start, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([BIN / "example-recipe_data", scratch], check=True)
        every = jobs(Path(scratch))
        if not set(sys.argv[1:]) <= every.keys():
            sys.exit(__doc__)
        for name in sys.argv[1:] or every:
            plan, own_seconds, _ = train([*every[name], "--dry-run"])
            _, seconds, peak = train([*every[name], "--out", Path(scratch, name)])
            print(
                f"{name}: {plan['memory_mb']} MB expected and {peak:.0f} real "
                f"({plan['memory_mb'] / peak - 1:+.0%}); {plan['seconds']:.0f} s expected and "
                f"{seconds:.0f} real ({plan['seconds'] / seconds - 1:+.0%}); the dry run took "
                f"{own_seconds:.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
