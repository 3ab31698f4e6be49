"""Writes tests/fixtures/losses.json: the peers' losses in float64, with autograd's gradients.

Each case names the loss and the options of ours that must give the same.
"""

import inspect
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

import torch
import trl
from algorithms_data import (
    Case,
    Row,
    flat,
    make_rows,
    padded,
    short,
    with_token_values,
    write_fixture,
)
from trinity.algorithm import KL_FN, POLICY_LOSS_FN
from verl.trainer.ppo import core_algos
from verl.trainer.ppo.rollout_corr_helper import compute_rollout_correction_weights
from verl.workers.config import ActorConfig, PolicyLossConfig

MODES = [
    "token-mean",
    "token-sum",
    "seq-mean-token-sum",
    "seq-mean-token-mean",
    "seq-mean-token-sum-norm",
]
LONGEST = 7


def make_sets() -> dict[str, list[Row]]:
    rows = make_rows(7, [(0, run, 0) for run in range(8)], LONGEST)
    rows = [{k: v for k, v in row.items() if k not in ("info", "metrics")} for row in rows]
    pairs = [
        {**row, "run": i // 2, "preference": "rejected" if i % 2 else "chosen"}
        for i, row in enumerate(rows[:6])
    ]
    return {
        "rows": rows,  # one advantage a row
        "tokens": with_token_values(rows, "advantages", 8),
        "pairs": pairs,
        "pair": pairs[:2],
    }


SETS = make_sets()


class Inputs:
    def __init__(self, name: str) -> None:
        self.name = name
        self.rows = SETS[name]
        self.current = padded(self.rows, "current").requires_grad_()
        self.entropy = padded(self.rows, "entropy").requires_grad_()
        self.mask = padded(self.rows, "action_mask")
        self.old = padded(self.rows, "old_logprobs")
        self.sampler = padded(self.rows, "logprobs")
        self.reference = padded(self.rows, "reference_logprobs")
        self.advantages = padded(self.rows, "advantages")

    def case(self, peer: str, value: torch.Tensor, loss: str, **options: Any) -> Case:
        value.backward()
        if "aggregation" in options:
            options["aggregation"] = options["aggregation"].replace("-", "_")
            options.setdefault("max_length", self.mask.shape[1])
        if self.entropy.grad is not None:
            options["entropy_gradient"] = flat(self.rows, self.entropy.grad)
        return {
            "peer": peer,
            "set": self.name,
            "loss": loss,
            **options,
            "value": short(value.item()),
            "gradient": flat(self.rows, self.current.grad),
        }


def verl_loss(x: Inputs, peer: str, mode: str, weights: Any = None) -> tuple[Any, dict[str, float]]:
    config = ActorConfig(
        strategy="fsdp",
        rollout_n=1,
        ppo_micro_batch_size_per_gpu=1,
        clip_ratio_low=0.1,
        clip_ratio_high=0.15,
        clip_ratio_c=1.5,
        policy_loss=PolicyLossConfig(dro_beta=0.3),
    )
    loss = core_algos.get_policy_loss_fn(peer)
    return loss(x.old, x.current, x.advantages, x.mask, mode, config, weights)


CLIP = "low=0.1,high=0.15"
PPO = f"ppo:{CLIP},dual_clip=1.5"


def verl_policies() -> Iterator[Case]:
    for peer, ours, modes in [
        ("vanilla", PPO, MODES),
        ("gspo", f"gspo:{CLIP}", ["seq-mean-token-mean", "token-mean"]),
        ("cispo", f"cispo:{CLIP}", ["token-mean"]),
        ("sapo", "sapo", [None]),
        ("geo_mean", f"gmpo:{CLIP}", [None]),
        ("gpg", "policy_gradient", ["token-mean"]),
        ("dro", "dro:beta=0.3", ["token-mean"]),
    ]:
        for mode in modes:
            for name in ("rows", "tokens"):
                x = Inputs(name)
                value, metrics = verl_loss(x, peer, mode or "token-mean")
                options: dict[str, Any] = {"aggregation": mode} if mode else {}
                if peer in ("vanilla", "gspo", "cispo"):
                    clipped = metrics["actor/pg_clipfrac"] + metrics["actor/pg_clipfrac_lower"]
                    assert 0 < clipped < 1, peer
                    options["clip_fraction"] = short(clipped)
                    options["policy_kl"] = short(metrics["actor/ppo_kl"])
                yield x.case(f"verl {peer}", value, ours, **options)


def verl_terms() -> Iterator[Case]:
    names = ["k1", "abs", "k2", "k3", "k3+"]
    for peer, mode in zip(names, MODES, strict=True):
        x = Inputs("rows")
        kl = core_algos.kl_penalty(x.current, x.reference, peer)
        bonus = core_algos.agg_loss(x.entropy, x.mask, mode)
        value = verl_loss(x, "vanilla", mode)[0] + 0.3 * core_algos.agg_loss(kl, x.mask, mode)
        ours = "k3_clamped" if peer.startswith("k3") else peer
        yield x.case(
            f"verl {peer} and entropy",
            value - 0.2 * bonus,
            PPO,
            aggregation=mode,
            kl=f"{ours}:coefficient=0.3,k2_gradient={int(peer.endswith('+'))}",
            entropy=0.2,
            reference_kl=short(core_algos.agg_loss(kl, x.mask, "token-mean").item()),
        )

    for level in ("token", "sequence"):
        for threshold, ours, normalize in [
            ("1.5", "high=1.5", False),
            ("1.5", "high=1.5", True),
            ("0.6_1.5", "low=0.6,high=1.5,zero_outside=true", False),
        ]:
            x = Inputs("rows")
            weights, metrics = compute_rollout_correction_weights(
                x.old - x.sampler, x.mask, level, threshold, normalize
            )
            options: dict[str, Any] = {"correction": f"{level}:{ours}", "normalize": normalize}
            options["effective_sample_size"] = short(metrics["rollout_is_eff_sample_size"])
            value = verl_loss(x, "vanilla", "token-mean", weights)[0]
            yield x.case(f"verl rollout_is {level}", value, PPO, **options)

    for mode in ("token-mean", "seq-mean-token-mean"):
        x = Inputs("rows")
        returns, values = padded(x.rows, "returns"), padded(x.rows, "values")
        # On both sides of the old values, and never on a corner of the loss.
        predictions = x.current + 3.003
        value, clipped = core_algos.compute_value_loss(
            predictions, returns, values, x.mask, 0.5, mode
        )
        yield x.case(
            "verl value", value, "value", aggregation=mode, clip_fraction=short(clipped.item())
        )


def trinity_cases() -> Iterator[Case]:
    clips = {"clip_range_low": 0.1, "clip_range_high": 0.15}
    norm = {"loss_agg_mode": "seq-mean-token-sum-norm"}
    width = Inputs("rows").mask.shape[1]
    table: list[tuple[str, dict[str, Any], str, str, dict[str, Any]]] = [
        ("ppo", {**clips, "clip_ratio_c": 1.5}, "tokens", PPO, {}),
        ("gspo", clips, "tokens", f"gspo:{CLIP}", {}),
        ("cispo", {}, "tokens", "cispo", {}),
        ("topr", {}, "tokens", "topr", {}),
        ("topr", {"advantage_threshold": 0.5}, "tokens", "topr:threshold=0.5", {}),
        ("importance_sampling", {}, "tokens", "importance_sampling", {}),
        ("opmd", {}, "tokens", "policy_gradient", {"scale": 0.5}),
        ("sft", {}, "rows", "sft", {}),
        ("sft", norm, "rows", "sft", {"aggregation": "token-sum", "scale": 1 / width}),
        ("dpo", {"label_smoothing": 0.2}, "pair", "dpo:label_smoothing=0.2", {}),
        # Here it departs from the papers, and we do not.
        ("dpo", {}, "pairs", "dpo", {"differs": True}),
        ("sapo", {}, "tokens", "sapo", {"aggregation": "token-mean", "differs": True}),
    ]
    for peer, settings, name, ours, options in table:
        x = Inputs(name)
        value, _ = POLICY_LOSS_FN.get(peer)(backend="verl", **settings)(
            log_prob=x.current,
            old_log_probs=x.old,
            ref_log_prob=x.reference,
            response_mask=x.mask,
            advantages=x.advantages,
        )
        yield x.case(f"trinity {peer}", value, ours, **options)

    for peer, ours in [("k3", ""), ("corrected_k3", ",ratio_weighted=true,max_ratio=2")]:
        x = Inputs("rows")
        penalty = KL_FN.get(peer)(kl_coef=0.3)
        kl, _ = penalty.calculate_kl_loss(x.current, x.reference, x.mask, "token-mean", x.old)
        value = verl_loss(x, "vanilla", "token-mean")[0] + kl
        yield x.case(f"trinity {peer}", value, PPO, kl=f"k3:coefficient=0.3{ours}")


def trl_trainer(**settings: Any) -> MagicMock:
    """Stands in for a trainer on one process, so that its loss method runs alone."""
    trainer = MagicMock(aux_loss_enabled=False, _metrics=defaultdict(lambda: defaultdict(list)))
    trainer.accelerator = SimpleNamespace(
        device="cpu",
        num_processes=1,
        sync_gradients=False,
        gather=lambda x: x,
        gather_for_metrics=lambda x: x,
        reduce=lambda x, reduction: x,
    )
    trainer.model.training = False
    trainer.configure_mock(**settings)
    return trainer


def trl_grpo(x: Inputs, settings: dict[str, Any]) -> torch.Tensor:
    defaults = {
        "top_entropy_quantile": 1.0,
        "use_vllm": False,
        "off_policy_mask_threshold": None,
        "importance_sampling_level": "token",
        "beta": 0.0,
        "epsilon_low": 0.1,
        "epsilon_high": 0.15,
        "max_completion_length": 20,
        "_entropy_bonus_enabled": False,
        "use_adaptive_entropy": False,
        "args.delta": None,
        "args.sapo_temperature_pos": 1.0,
        "args.sapo_temperature_neg": 1.05,
        "_get_per_token_logps_and_entropies.return_value": (x.current, x.entropy, None),
    }
    ids = x.mask.long()
    inputs = {
        **dict.fromkeys(("prompt_ids", "prompt_mask", "completion_ids", "completion_mask"), ids),
        "advantages": x.advantages[:, 0],
        "old_per_token_logps": x.old,
        "sampling_per_token_logps": x.sampler,
        "ref_per_token_logps": x.reference,
        "num_items_in_batch": x.mask.sum(),
    }
    trainer = trl_trainer(**{**defaults, **settings})
    return inspect.unwrap(trl.GRPOTrainer._compute_loss)(trainer, None, inputs)


def trl_cases() -> Iterator[Case]:
    ppo = f"ppo:{CLIP}"
    by_row = {"aggregation": "seq_mean_token_mean"}
    sequence = {"importance_sampling_level": "sequence"}
    table: list[tuple[str, dict[str, Any], str, dict[str, Any]]] = [
        ("dapo", {}, ppo, {}),
        ("bnpo", {"args.delta": 1.5}, PPO, {}),
        ("grpo", {}, ppo, by_row),
        ("dr_grpo", {}, ppo, {"aggregation": "seq_mean_token_sum_norm", "max_length": 20}),
        ("grpo", sequence, f"gspo:{CLIP}", {}),
        ("luspo", sequence, f"gspo:{CLIP}", {"aggregation": "seq_mean_token_sum"}),
        ("cispo", {"epsilon_high": 1.25}, "cispo:high=0.25", {}),
        ("sapo", {}, "sapo", {}),
        ("dapo", {"beta": 0.3}, ppo, {"kl": "k3:coefficient=0.3,ratio_weighted=true"}),
        (
            "grpo",
            {"_entropy_bonus_enabled": True, "entropy_coef": 0.2},
            ppo,
            {**by_row, "entropy": 0.2, "entropy_aggregation": "token_mean"},
        ),
    ]
    for level in ("token", "sequence"):
        for action in ("truncate", "mask"):
            settings = {
                "use_vllm": True,
                "vllm_importance_sampling_mode": f"{level}_{action}",
                "vllm_importance_sampling_clip_min": 0.6,
                "vllm_importance_sampling_clip_max": 1.5,
            }
            correction = f"{level}:low=0.6,high=1.5,zero_outside={int(action == 'mask')}"
            table.append(("dapo", settings, ppo, {"correction": correction}))
    for peer, settings, ours, options in table:
        x = Inputs("rows")
        yield x.case(f"trl {peer}", trl_grpo(x, {"loss_type": peer, **settings}), ours, **options)

    x = Inputs("pairs")
    halves = [*range(0, len(x.rows), 2), *range(1, len(x.rows), 2)]
    mask = torch.nn.functional.pad(x.mask[halves], (1, 0)).long()
    chosen, rejected = (x.reference * x.mask)[halves].sum(dim=1).chunk(2)
    outputs = MagicMock(log_probs=(x.current * x.mask)[halves])
    for name in ("entropy", "mean_logits", "is_top1"):
        setattr(outputs, name, x.mask.bool() if name == "is_top1" else x.mask)
    trainer = trl_trainer(
        ld_alpha=None,
        precompute_ref_logps=True,
        f_divergence_type="reverse_kl",
        loss_types=["sigmoid"],
        loss_weights=[1.0],
        use_weighting=False,
        beta=0.4,
    )
    inputs = dict.fromkeys(("input_ids", "attention_mask", "completion_mask"), mask)
    inputs.update(ref_chosen_logps=chosen, ref_rejected_logps=rejected)
    value = trl.DPOTrainer._compute_loss(trainer, lambda **_: outputs, inputs, False)
    yield x.case("trl dpo", value, "dpo:beta=0.4")


def controller_case() -> Case:
    controller = core_algos.AdaptiveKLController(0.01, 0.1, 100)
    steps = []
    for kl, rows in [(0.5, 8), (0.11, 16), (0.095, 4), (0.0, 32)]:
        controller.update(kl, rows)
        steps.append({"kl": kl, "rows": rows, "coefficient": short(controller.value)})
    return {"peer": "verl AdaptiveKLController", "steps": steps}


def main(folder: Path) -> None:
    cases = [
        one for make in (verl_policies, verl_terms, trinity_cases, trl_cases) for one in make()
    ]
    write_fixture(folder / "losses.json", SETS, [*cases, controller_case()])


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "fixtures")
