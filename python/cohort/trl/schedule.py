"""The learning rate's schedules, as transformers defines them."""

import math
from collections.abc import Callable
from typing import Any

from cohort._errors import InputError

_OPTIONS = {
    "linear": (),
    "cosine": ("num_cycles",),
    "cosine_with_min_lr": ("num_cycles", "min_lr", "min_lr_rate"),
    "polynomial": ("lr_end", "power"),
    "constant": (),
    "constant_with_warmup": (),
}


def factor_of(args: Any, total: int) -> Callable[[int], float]:
    """Gives the factor on the learning rate after so many of `total` steps."""
    kind, options = args.lr_scheduler_type, args.lr_scheduler_kwargs or {}
    if kind not in _OPTIONS:
        raise InputError(
            f"cohort does not have lr_scheduler_type={kind!r}; choose from {', '.join(_OPTIONS)}"
        )
    if unknown := options.keys() - _OPTIONS[kind]:
        raise InputError(f"lr_scheduler_kwargs has {unknown.pop()!r}, which {kind} does not take")
    if kind == "cosine_with_min_lr" and ("min_lr" in options) == ("min_lr_rate" in options):
        raise InputError("cosine_with_min_lr needs min_lr or min_lr_rate in lr_scheduler_kwargs")
    warmup = args.warmup_steps
    warmup = int(warmup) if warmup >= 1 else math.ceil(total * warmup)
    least = options.get("lr_end", 1e-7) if kind == "polynomial" else options.get("min_lr", 0)
    floor = options.get("min_lr_rate", least / (args.learning_rate or 1))

    def factor(done: int) -> float:
        if done < warmup and kind != "constant":
            return float(done / warmup)
        if kind.startswith("constant"):
            return 1.0
        part = (done - warmup) / max(1, total - warmup)
        if kind.startswith("cosine"):
            left = (1 + math.cos(2 * math.pi * options.get("num_cycles", 0.5) * part)) / 2
        else:
            left = max(0.0, 1 - part) ** options.get("power", 1.0)
        return float(floor + (1 - floor) * left)

    return factor
