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
import torch
import transformers
import trl
from figures import MODEL, Exchange
from torch_step import SHAPES, config_of
from trl_settings import grpo_config, lora_config, trl_flags

SAMPLES = 8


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


def shaped(shape: str) -> Any:
    """The config of Qwen3-0.6B, or of Qwen3.5-0.8B's text model."""
    if shape != "hybrid":
        return config_of(SHAPES[shape])
    return transformers.Qwen3_5TextConfig(
        hidden_size=1024,
        intermediate_size=3584,
        num_hidden_layers=24,
        num_attention_heads=8,
        num_key_value_heads=2,
        linear_num_value_heads=16,
        tie_word_embeddings=True,
    )


def time_step(given: argparse.Namespace, folder: str) -> float:
    def random_reward(completion_ids: list[list[int]], **_: Any) -> list[float]:
        assert all(len(ids) == given.tokens for ids in completion_ids)
        return [random.random() for _ in completion_ids]

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    config = grpo_config(
        given,
        folder,
        given.groups * SAMPLES,
        num_generations=SAMPLES,
        max_completion_length=given.tokens,
        # Continuous batching knows no least length.
        generation_kwargs={"eos_token_id": -1}
        if given.generation == "continuous"
        else {"min_new_tokens": given.tokens},
        learning_rate=3e-4,
        max_steps=10_000 if given.serve else 2,  # a warm-up, and the one that counts
    )
    clock = Server() if given.serve else Clock()
    prompts = random_prompts(tokenizer, 16 * given.groups, given.prompt_tokens)
    model = (
        transformers.AutoModelForCausalLM.from_config(shaped(given.shape), dtype=given.dtype)
        if given.shape
        else transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=given.dtype)
    )
    trl.GRPOTrainer(
        model,
        reward_funcs=random_reward,
        args=config,
        train_dataset=datasets.Dataset.from_dict({"prompt": prompts}),
        processing_class=tokenizer,
        peft_config=lora_config(),
        callbacks=[clock],
    ).train()
    return clock.seconds


def main() -> None:
    parser = trl_flags(__doc__)
    parser.add_argument("--groups", type=int, choices=[1, 2, 4], default=4)
    parser.add_argument("--prompt-tokens", type=int, default=64)
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--shape", choices=["0.6B", "hybrid"])
    parser.add_argument("--serve", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    random.seed(0)
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        seconds = time_step(arguments, folder)
    print(json.dumps({"seconds": seconds}))


if __name__ == "__main__":
    main()
