"""TRL's trainers and configurations, with TRL's defaults and meanings. See docs/python.md."""

from cohort.trl.callbacks import TrainerCallback, TrainerControl, TrainerState
from cohort.trl.config import DPOConfig, GRPOConfig, LoraConfig, SFTConfig
from cohort.trl.dpo import DPOTrainer
from cohort.trl.grpo import GRPOTrainer
from cohort.trl.sft import SFTTrainer

__all__ = [
    "DPOConfig",
    "DPOTrainer",
    "GRPOConfig",
    "GRPOTrainer",
    "LoraConfig",
    "SFTConfig",
    "SFTTrainer",
    "TrainerCallback",
    "TrainerControl",
    "TrainerState",
]
