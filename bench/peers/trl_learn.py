"""Trains the quickstart's task with TRL until its test reaches a goal, and prints one JSON line.

The settings are those of examples/recipes/arithmetic.yaml. Tests and grading are off the clock.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import datasets
import torch
import transformers
import trl
from figures import MODEL
from trl_settings import grpo_config, lora_config, trl_flags

STEPS, PROMPTS, SAMPLES, MAX_TOKENS = 64, 4, 8, 32


def rows_of(file: Path) -> list[dict[str, Any]]:
    rows = map(json.loads, file.read_text().splitlines())
    return [row | {"prompt": [{"role": "user", "content": row["prompt"]}]} for row in rows]


class Learning(transformers.TrainerCallback):
    def __init__(self, given: argparse.Namespace) -> None:
        self.given = given
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL, padding_side="left")
        self.figure = {"seconds": 0.0, "steps": 0, "accuracy": 0.0}
        self.in_step = False

    def reward(self, completion_ids: list[list[int]], answer: list[int], **_: Any) -> list[float]:
        """cohort's `math`, so that both sides learn from the same. A reply must have ended."""
        start = time.perf_counter()
        texts = self.tokenizer.batch_decode(completion_ids, skip_special_tokens=True)
        with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
            for text, right in zip(texts, answer):
                print(json.dumps({"response": text, "answer": right}), file=file, flush=True)
            command = [self.given.cohort, "grade", "--reward", "math", "--data", file.name]
            lines = subprocess.check_output(command, text=True).splitlines()
        self.figure["seconds"] -= time.perf_counter() - start if self.in_step else 0
        return [
            json.loads(line)["reward"] * float(self.tokenizer.eos_token_id in ids)
            for line, ids in zip(lines, completion_ids, strict=True)
        ]

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.in_step = True
        self.figure["seconds"] -= time.perf_counter()

    def on_step_end(self, _: Any, state: Any, control: Any, model: Any, **__: Any) -> None:
        self.figure["seconds"] += time.perf_counter()
        self.in_step = False
        if state.global_step % self.given.test_every == 0:
            self.figure |= {"steps": state.global_step, "accuracy": self.test(model)}
            print(self.figure)
            control.should_training_stop |= self.figure["accuracy"] >= self.given.goal

    def test(self, model: Any) -> float:
        rows = rows_of(self.given.data / "arithmetic_test.jsonl")
        prompts = self.tokenizer.apply_chat_template(
            [row["prompt"] for row in rows],
            add_generation_prompt=True,
            padding=True,
            return_tensors="pt",
        )
        with torch.autocast("cpu", enabled=self.given.dtype == "bfloat16"):
            ids = model.generate(**prompts, max_new_tokens=MAX_TOKENS, do_sample=False)
        replies = ids[:, prompts["input_ids"].shape[1] :].tolist()
        return sum(self.reward(replies, [row["answer"] for row in rows])) / len(rows)


def main() -> None:
    parser = trl_flags(__doc__)
    parser.add_argument("--cohort", type=Path, required=True, help="the program, which grades")
    parser.add_argument("--data", type=Path, required=True, help="the folder of the recipes' data")
    parser.add_argument("--goal", type=float, required=True)
    parser.add_argument("--test-every", type=int, required=True)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    torch.set_num_threads(given.threads)
    transformers.set_seed(given.seed)
    learning = Learning(given)
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        config = grpo_config(
            given,
            folder,
            PROMPTS * SAMPLES,
            num_generations=SAMPLES,
            max_completion_length=MAX_TOKENS,
            max_steps=STEPS,
            learning_rate=4e-4,
            seed=given.seed,
        )
        trainer = trl.GRPOTrainer(
            transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=given.dtype),
            reward_funcs=learning.reward,
            args=config,
            train_dataset=datasets.Dataset.from_list(
                rows_of(given.data / "arithmetic_train.jsonl")
            ),
            processing_class=learning.tokenizer,
            peft_config=lora_config(),
            callbacks=[learning],
        )
        trainer.lr_scheduler = torch.optim.lr_scheduler.LinearLR(
            trainer.create_optimizer(), start_factor=1, end_factor=0.1, total_iters=STEPS
        )
        trainer.train()
    print(json.dumps(learning.figure))


if __name__ == "__main__":
    main()
