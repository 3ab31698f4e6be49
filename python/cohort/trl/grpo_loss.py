"""TRL's GRPO losses in the library's terms, and the metrics of their batches."""

import itertools
from typing import Any

import numpy as np

from cohort import _native
from cohort._settings import to_json
from cohort.arrays import Array
from cohort.model import POLICY
from cohort.trl.base import Metrics
from cohort.trl.config import GRPOConfig
from cohort.trl.data import Row


def _high(args: GRPOConfig) -> float:
    return args.epsilon if args.epsilon_high is None else args.epsilon_high


def _objective(args: GRPOConfig) -> str:
    if args.loss_type == "cispo":
        return f"cispo:low=1,high={_high(args) - 1}"
    if args.loss_type == "sapo":
        positive, negative = args.sapo_temperature_pos, args.sapo_temperature_neg
        return f"sapo:tau_positive={positive},tau_negative={negative}"
    clips = f"low={args.epsilon},high={_high(args)}"
    if args.importance_sampling_level == "sequence":
        return f"gspo:{clips}"
    return f"ppo:{clips}" + (f",dual_clip={args.delta}" if args.delta else "")


def trained_tokens(rows: list[Row]) -> int:
    return sum(sum(row["action_mask"]) for row in rows)


def _weights(args: GRPOConfig, rows: list[Row], usual: float, batches: int) -> tuple[float, float]:
    """The factors on a batch's sum of losses, and on its sum of entropies.

    `usual` is the mean number of trained tokens in the batches of its generation.
    """
    own = max(trained_tokens(rows), 1)
    divisor = {
        "dapo": usual,
        "cispo": usual,
        "bnpo": own,
        "dr_grpo": len(rows) * (args.max_completion_length or 0),
    }.get(args.loss_type, len(rows))
    return 1 / (divisor * batches), args.entropy_coef / (own * batches)


def accumulate(
    engine: _native.Engine,
    args: GRPOConfig,
    batches: list[tuple[list[Row], float]],
    metrics: Metrics,
    training: bool,
) -> float:
    """Batches with the same weights go through the model together, and so share their prompts."""
    total = policy_total = 0.0
    for (scale, entropy), alike in itertools.groupby(
        batches, lambda batch: _weights(args, batch[0], batch[1], len(batches))
    ):
        parts = [rows for rows, _ in alike]
        rows = list(itertools.chain.from_iterable(parts))
        settings = {"loss": _objective(args), "with_gradient": training, "aggregation": "token_sum"}
        if args.loss_type in ("grpo", "sapo"):
            settings["aggregation"] = "seq_mean_token_mean"
            scale *= max(1, sum(any(row["action_mask"]) for row in rows))
        if args.beta:
            weighted = str(args.use_bias_correction_kl).lower()
            settings["kl"] = f"k3:coefficient={args.beta},ratio_weighted={weighted}"
        settings |= {"scale": scale, "entropy": entropy / scale, "entropy_aggregation": "token_sum"}
        loss, scores = engine.accumulate(POLICY, rows, to_json(settings))
        total, policy_total, first = total + loss, policy_total + loss, 0
        for part in parts:
            own = [(row, scores[i]) for i, row in enumerate(part, first) if i in scores]
            policy_total += entropy * _measure(args, own, metrics)
            first += len(part)
    if args.entropy_coef:
        metrics["policy_loss"].append(policy_total)
        metrics["entropy_coef"].append(args.entropy_coef)
    return total


def _measure(args: GRPOConfig, scored: list[tuple[Row, Any]], metrics: Metrics) -> float:
    """Adds the metrics of one batch, and gives its sum of entropies."""
    by_row: dict[str, list[Array]] = {name: [] for name in ("entropy", "kl", "low", "high")}
    whole = args.importance_sampling_level == "sequence"
    highest = _high(args) + (args.loss_type != "cispo")
    for row, (logprobs, entropies, _) in scored:
        acted = np.array(row["action_mask"], bool)
        change = (logprobs - np.array(row["logprobs"]))[acted]
        by_row["entropy"].append(entropies[acted])
        if args.beta:
            gap = (np.array(row["reference_logprobs"]) - logprobs)[acted]
            weight = np.exp(change) if args.use_bias_correction_kl else 1
            by_row["kl"].append((np.expm1(gap) - gap) * weight)
        ratio = np.exp(change.mean(keepdims=True) if whole else change)
        advantage = row["advantages"][0]
        by_row["low"].append((ratio < 1 - args.epsilon) & (advantage < 0))
        by_row["high"].append((ratio > highest) & (advantage > 0))
    mean = {
        name: float(np.concatenate(rows).mean(dtype=np.float64)) if rows else 0.0
        for name, rows in by_row.items()
    }
    found = {"entropy": mean["entropy"]} | ({"kl": mean["kl"]} if args.beta else {})
    if args.loss_type == "cispo":
        found["cispo_clip_ratio"] = mean["high"]
    elif args.loss_type != "sapo":
        found |= {
            "clip_ratio/low_mean": mean["low"],
            "clip_ratio/high_mean": mean["high"],
            "clip_ratio/region_mean": mean["low"] + mean["high"],
            "clip_ratio/low_min": min((row.mean() for row in by_row["low"]), default=np.nan),
            "clip_ratio/high_max": max((row.mean() for row in by_row["high"]), default=np.nan),
        }
    for name, value in found.items():
        metrics[name].append(float(value))
    return mean["entropy"] * sum(map(len, by_row["entropy"]))
