"""RL post-training of language models with LoRA. `cohort.trl` has the same under TRL's names."""

from cohort._errors import Error, InputError
from cohort._native import version as __version__
from cohort.arrays import (
    LossResult,
    Tokens,
    advantages,
    loss,
    pad_steps,
    pad_to_multiple,
    token_advantages,
)
from cohort.model import Model, Sample
from cohort.trainer import Episode, Run, Step, Summary, Trainer, process

__all__ = [
    "Episode",
    "Error",
    "InputError",
    "LossResult",
    "Model",
    "Run",
    "Sample",
    "Step",
    "Summary",
    "Tokens",
    "Trainer",
    "__version__",
    "advantages",
    "loss",
    "pad_steps",
    "pad_to_multiple",
    "process",
    "token_advantages",
]
