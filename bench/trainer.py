"""Five steps of the quickstart, by cohort::Trainer and by `cohort train`, in turns.

python3 bench/trainer.py [OTHER_COHORT_PROGRAM...]

It needs the targets bench-trainer, cohort-cli and example-recipe_data.
"""

import hashlib
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BIN = ROOT / "build/bin"
STEPS = "5"


def measure(command: list[str | Path]) -> tuple[float, str]:
    """The seconds of a run's steps, and the hash of its adapter."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        subprocess.run([*command, out], check=True, capture_output=True)
        lines = (out / "metrics.jsonl").read_text().splitlines()
        weights = (out / "adapter/adapter_model.safetensors").read_bytes()
    return sum(json.loads(line)["step_seconds"] for line in lines), hashlib.sha256(
        weights
    ).hexdigest()


def main() -> None:
    subprocess.run([BIN / "example-recipe_data", ROOT / "build/recipes"], check=True)
    data = ROOT / "build/recipes/arithmetic_train.jsonl"
    flags: list[str | Path] = ["train", ROOT / "examples/recipes/arithmetic.yaml", "--data", data]
    flags += ["--set", "test_data=", "--steps", STEPS, "--out"]
    commands: dict[str, list[str | Path]] = {"Trainer": [BIN / "bench-trainer", data, STEPS]}
    programs = [BIN / "cohort", *map(Path, sys.argv[1:])]
    commands |= {str(program): [program, *flags] for program in programs}
    rounds = [{name: measure(command) for name, command in commands.items()} for _ in range(3)]
    for name in commands:
        seconds = statistics.median(results[name][0] for results in rounds)
        print(f"{seconds:6.2f} s  {rounds[0][name][1][:16]}  {name}")
    if len({digest for results in rounds for _, digest in results.values()}) > 1:
        sys.exit("the adapters differ")


if __name__ == "__main__":
    main()
