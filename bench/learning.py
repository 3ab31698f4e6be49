"""Runs the recipes as shipped, and prints what each gains and how long it trains.

python3 bench/learning.py [quickstart] [modes] [calculator] [self_cognition] [dpo] [granite]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
COHORT = ROOT / "build" / "bin" / "cohort"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def lines_of(*command: object) -> list[Any]:
    output = subprocess.check_output([str(part) for part in command], cwd=ROOT, text=True)
    return [json.loads(line) for line in output.splitlines()]


def show(name: str, result: Any, figure: str = "accuracy") -> None:
    metrics = (Path(result["adapter"]).parent / "metrics.jsonl").read_text().splitlines()
    gaps = {json.loads(line)["logprob_gap_max"] for line in metrics} - {None}
    print(
        f"{name}: {figure} {result['before'][figure]:.1%} -> {result['after'][figure]:.1%} in "
        f"{result['steps']} steps and {result['train_seconds']:.0f} s"
        + (f", largest log-prob gap {max(gaps)}" if gaps else ""),
        flush=True,
    )


def base_accuracy(data: str, max_tokens: int) -> str:
    flags = ["--model", MODEL, "--data", f"build/recipes/{data}", "--max-tokens", max_tokens]
    return f"{lines_of(COHORT, 'eval', *flags)[0]['accuracy']:.1%} with {max_tokens} tokens"


def quickstart() -> None:
    for seed in (0, 1, 2):
        show(f"quickstart, seed {seed}", lines_of("examples/quickstart", "--seed", seed)[-1])
    print("quickstart, the base model:", base_accuracy("arithmetic_test.jsonl", 128))


def modes() -> None:
    for mode in ("fp32", "int16", "int8"):
        for seed in (0, 1, 2):
            flags = ["--model-mode", mode, "--seed", seed]
            show(f"quickstart, {mode}, seed {seed}", lines_of("examples/quickstart", *flags)[-1])


def calculator() -> None:
    warmup, result = lines_of("examples/recipe", "calculator")
    print(f"calculator, warm-up: {warmup['steps']} steps in {warmup['train_seconds']:.0f} s")
    show("calculator, RL", result)
    print("calculator, the base model with no tool:", base_accuracy("calculator_test.jsonl", 128))

    adapters = []
    for operators in ("[]", "['pad_steps:steps=4']"):
        settings = [
            "step_wise=true",
            "advantage=step_wise_grpo",
            f"operators={operators}",
            "test_data=",
        ]
        with tempfile.TemporaryDirectory() as out:
            flags = ["--adapter", result["adapter"], "--steps", 3, "--seed", 1, "--out", out]
            flags += [f"--set={setting}" for setting in settings]
            lines_of(COHORT, "train", "examples/recipes/calculator.yaml", *flags)
            adapters.append(Path(out, "adapter", "adapter_model.safetensors").read_bytes())
    moved = adapters[0] != Path(result["adapter"], "adapter_model.safetensors").read_bytes()
    print(
        f"calculator, step-wise: moved {moved}, the same with padding {adapters[0] == adapters[1]}"
    )


def self_cognition() -> None:
    show("self_cognition", lines_of("examples/recipe", "self_cognition")[-1])


def dpo() -> None:
    show("dpo", lines_of("examples/recipe", "dpo")[-1], "test_chosen_share")


def granite() -> None:
    model = ["--model", "ibm-granite/granite-4.0-350m"]
    show("granite, quickstart", lines_of("examples/quickstart", *model, "--steps", 20)[-1])
    with tempfile.TemporaryDirectory() as out:  # it needs no warm-up
        flags = [*model, "--steps", 12, "--out", out]
        [result] = lines_of(COHORT, "train", "examples/recipes/calculator.yaml", *flags)
        show("granite, calculator", result)


def main() -> None:
    every = (quickstart, modes, calculator, self_cognition, dpo, granite)
    runs = {run.__name__: run for run in every}
    if not set(sys.argv[1:]) <= runs.keys():
        sys.exit(__doc__)
    for name in sys.argv[1:] or runs:
        runs[name]()


if __name__ == "__main__":
    main()
