"""The settings of TRL that change its speed, and those that all its workloads share."""

import argparse
from typing import Any

import peft
import trl
from figures import torch_flags


def trl_flags(description: str | None) -> argparse.ArgumentParser:
    parser = torch_flags(description)
    parser.add_argument("--generation", choices=["plain", "continuous"], default="plain")
    parser.add_argument("--micro-batch", type=int, choices=[1, 2, 4, 8, 16, 32], default=8)
    return parser


def grpo_config(given: argparse.Namespace, folder: str, rows: int, **more: Any) -> Any:
    """For steps of so many rows."""
    micro_batch = min(given.micro_batch, rows)
    return trl.GRPOConfig(
        output_dir=folder,
        use_cpu=True,
        bf16=given.dtype == "bfloat16",
        gradient_checkpointing=False,
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=rows // micro_batch,
        use_transformers_continuous_batching=given.generation == "continuous",
        # Small pages let a group share its prompt. By default the cache takes half the memory.
        transformers_continuous_batching_config={
            "page_size": 32,
            "num_blocks": 512,
            "max_batch_tokens": 512,
        },
        pad_to_multiple_of=None,
        beta=0.0,
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
        **more,
    )


def lora_config() -> Any:
    return peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")
