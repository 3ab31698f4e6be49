"""cohort.trl against `cohort train`.

    PYTHONPATH=build/python build/venv-python/bin/python bench/trl_import.py step|learn [SEED...]

`step` times step-short on both in turns. `learn` runs the quickstart's task through cohort.trl.
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import cohort
from cohort import trl

ROOT = Path(__file__).resolve().parents[1]
BIN = ROOT / "build/bin"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LORA = trl.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")
SHAPE = {"per_device_train_batch_size": 8, "gradient_accumulation_steps": 4}
STEPS, ROUNDS = 5, 7


def read_rows(file: Path) -> list[Any]:
    return [json.loads(line) for line in file.read_text().splitlines()]


class Clock(trl.TrainerCallback):
    """From the end of one step to the end of the next, so with all that Python does between."""

    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.ends.append(time.perf_counter())


def step_in_python(prompts: list[str], out: Path) -> list[float]:
    def reward(completions: list[str], **_: Any) -> list[float]:
        return [len(text) for text in completions]

    args = trl.GRPOConfig(
        out,
        max_completion_length=32,
        generation_kwargs={"eos_token_id": []},
        learning_rate=3e-4,
        max_steps=STEPS,
        save_strategy="no",
        **SHAPE,
    )
    rows, clock = [{"prompt": prompt} for prompt in prompts], Clock()
    trl.GRPOTrainer(MODEL, reward, args, rows, callbacks=[clock], peft_config=LORA).train()
    return [end - before for before, end in zip(clock.ends, clock.ends[1:])]


def step_in_program(prompts: list[str], out: Path) -> list[float]:
    (out / "rows.jsonl").write_text("".join(json.dumps({"text": p}) + "\n" for p in prompts))
    (out / "own.py").write_text("def size(completions):\n    return list(map(len, completions))")
    flags: list[Any] = ["--data", out / "rows.jsonl", "--reward", f"{out}/own.py:size"]
    flags += ["--set", "max_tokens=32", "--set", "ignore_eos=true", "--steps", str(STEPS)]
    command: list[Any] = [BIN / "cohort", "train", "--model", MODEL, *flags, "--out", out / "run"]
    subprocess.run(command, check=True, capture_output=True)
    return [line["step_seconds"] for line in read_rows(out / "run/metrics.jsonl")[1:]]


def step() -> None:
    model = cohort.Model(MODEL)
    words = [word for token in range(300, 9000) if (word := model.decode([token]))[0] == " "]
    words = [word for word in words if word[1:].isalpha() and len(model.encode(word)) == 1]
    draw = random.Random(0)
    prompts = ["".join(draw.choices(words, k=64)) for _ in range(4 * STEPS)]
    assert all(len(model.encode(prompt)) == 64 for prompt in prompts)
    del model
    seconds: dict[Any, list[float]] = {step_in_python: [], step_in_program: []}
    for _ in range(ROUNDS):
        for side, found in seconds.items():
            with tempfile.TemporaryDirectory() as folder:
                found += side(prompts, Path(folder))
    python, program = map(statistics.median, seconds.values())
    print(f"cohort.trl {python:.3f} s, cohort train {program:.3f} s, ratio {python / program:.3f}")


def learn(seed: int, out: Path) -> None:
    def solved(
        completions: list[Any], completion_ids: list[Any], answer: list[str], **_: Any
    ) -> Any:
        rows = ({"response": c[0]["content"], "answer": a} for c, a in zip(completions, answer))
        (out / "replies.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        grades = results("grade", "--reward", "math", "--data", out / "replies.jsonl")
        return [one["reward"] * (ids[-1] == 2) for one, ids in zip(grades, completion_ids)]

    def results(*arguments: Any) -> list[Any]:
        done = subprocess.run([BIN / "cohort", *arguments], check=True, capture_output=True)
        return [json.loads(line) for line in done.stdout.splitlines()]

    subprocess.run([BIN / "example-recipe_data", out], check=True)
    rows = read_rows(out / "arithmetic_train.jsonl")
    rows = [row | {"prompt": [{"role": "user", "content": row["prompt"]}]} for row in rows]
    settings: dict[str, Any] = {"max_completion_length": 32, "max_steps": 64, "seed": seed}
    args = trl.GRPOConfig(out / "run", learning_rate=4e-4, **SHAPE, **settings)
    trainer = trl.GRPOTrainer(MODEL, solved, args, rows, peft_config=LORA)
    seconds = trainer.train().metrics["train_runtime"]
    trainer.save_model()
    flags = ["--adapter", out / "run", "--data", out / "arithmetic_test.jsonl", "--reward", "math"]
    limits = ["--max-tokens", "32", "--set", "truncated_reward=0"]
    [test] = results("eval", "--model", MODEL, *flags, *limits)
    print(f"seed {seed}: {test['accuracy']:.1%} of {test['count']}, trained in {seconds:.0f} s")


if __name__ == "__main__":
    if sys.argv[1:] == ["step"]:
        step()
    elif sys.argv[1:2] == ["learn"]:
        for seed in sys.argv[2:] or ["0"]:
            with tempfile.TemporaryDirectory() as folder:
                learn(int(seed), Path(folder))
    else:
        sys.exit(__doc__)
