"""Times a step workload through TRL's GRPOTrainer, and prints one JSON line.

With --serve it takes a step for each line of its input instead.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from contextlib import redirect_stdout
from typing import Any

import datasets
import peft
import torch
import transformers
import trl
from figures import MODEL, Exchange, torch_flags

SAMPLES, NEW_TOKENS = 8, 32


class Clock(transformers.TrainerCallback):
    def __init__(self) -> None:
        self.started = 0.0
        self.seconds = 0.0

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.started = time.perf_counter()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.seconds = time.perf_counter() - self.started


class Server(Clock):
    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self.exchange = Exchange()

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.exchange.wait()
        super().on_step_begin()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        super().on_step_end()
        self.exchange.answer({"step": {"seconds": self.seconds}})


def random_prompts(tokenizer: Any, count: int, tokens: int) -> list[str]:
    """TRL takes text, so each random id is a word that encodes back to itself."""
    words = [
        f" {t[1:]}"
        for t in sorted(tokenizer.get_vocab())
        if t[0] == "Ġ" and t[1:].isalpha() and t[1:].isascii()
    ]
    words = [word for word, ids in zip(words, tokenizer(words)["input_ids"]) if len(ids) == 1]
    prompts = ["".join(random.choices(words, k=tokens)) for _ in range(count)]
    assert all(len(ids) == tokens for ids in tokenizer(prompts)["input_ids"])
    return prompts


def random_reward(completion_ids: list[list[int]], **_: Any) -> list[float]:
    assert all(len(ids) == NEW_TOKENS for ids in completion_ids)
    return [random.random() for _ in completion_ids]


def time_step(given: argparse.Namespace, folder: str) -> float:
    dtype, micro_batch = given.dtype, min(given.micro_batch, given.groups * SAMPLES)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    config = trl.GRPOConfig(
        output_dir=folder,
        use_cpu=True,
        bf16=dtype == "bfloat16",
        model_init_kwargs={"dtype": dtype},
        gradient_checkpointing=False,
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=given.groups * SAMPLES // micro_batch,
        num_generations=SAMPLES,
        max_completion_length=NEW_TOKENS,
        generation_kwargs={"min_new_tokens": NEW_TOKENS},
        pad_to_multiple_of=None,
        beta=0.0,
        learning_rate=3e-4,
        max_steps=10_000 if given.serve else 2,  # a warm-up, and the one that counts
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    clock = Server() if given.serve else Clock()
    prompts = random_prompts(tokenizer, 16 * given.groups, given.prompt_tokens)
    trl.GRPOTrainer(
        MODEL,
        reward_funcs=random_reward,
        args=config,
        train_dataset=datasets.Dataset.from_dict({"prompt": prompts}),
        processing_class=tokenizer,
        peft_config=peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"),
        callbacks=[clock],
    ).train()
    return clock.seconds


def main() -> None:
    parser = torch_flags(__doc__)
    parser.add_argument("--groups", type=int, choices=[1, 2, 4], default=4)
    parser.add_argument("--prompt-tokens", type=int, default=64)
    parser.add_argument("--serve", action="store_true")
    parser.add_argument("--micro-batch", type=int, choices=[1, 2, 4, 8, 16, 32], default=8)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    random.seed(0)
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        seconds = time_step(arguments, folder)
    print(json.dumps({"seconds": seconds}))


if __name__ == "__main__":
    main()
