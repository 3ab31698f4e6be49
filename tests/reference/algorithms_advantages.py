"""Writes tests/fixtures/advantages.json: what the peers' estimators and operators give.

Each case names the stages of ours that must give the same. verl and TRL run in float64.
Trinity-RFT's grouped estimators cast to float32 themselves.
"""

import ast
import inspect
import random
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import trl
from algorithms_data import (
    Case,
    Row,
    flat,
    make_rows,
    padded,
    short,
    tasks,
    token_rewards,
    with_token_values,
    write_fixture,
)
from trinity.algorithm import ADVANTAGE_FN, KL_FN
from trinity.buffer.operators import EXPERIENCE_OPERATORS
from trinity.common.experience import EID, Experience
from trl.rewards import get_soft_overlong_punishment
from verl.trainer.config import AlgoConfig
from verl.trainer.ppo import core_algos
from verl.trainer.ppo.rollout_corr_helper import compute_rollout_rejection_mask


def make_sets() -> dict[str, list[Row]]:
    mixed = [(task, run, 0) for task, size in enumerate((4, 2, 3, 1)) for run in range(size)]
    random.Random(1).shuffle(mixed)
    runs = {(0, 0): 3, (0, 1): 1, (0, 2): 2, (1, 0): 2, (1, 1): 3, (2, 0): 2}
    steps = make_rows(3, [(*run, step) for run, n in runs.items() for step in range(n)], 3)
    for row in steps:
        if row["run"] == 0:
            row["info"]["step_reward"] = row["info"]["bonus"]
    even = make_rows(2, [(task, run, 0) for task in range(3) for run in range(3)], 5)
    unscored = [{**row, "reward": None} if i == 4 else row for i, row in enumerate(even)]
    sets = {
        "mixed": make_rows(1, mixed, 7),  # groups of any size and order, and one of one
        "even": even,  # as TRL needs them
        "unscored": unscored,
        "steps": steps,
        "tokens": with_token_values(make_rows(4, mixed[:5], 7), "token_rewards", 5),
    }
    unused = ("fields", "advantages", "returns")
    return {
        name: [{key: value for key, value in row.items() if key not in unused} for row in rows]
        for name, rows in sets.items()
    }


SETS = make_sets()


def case(peer: str, name: str, ops: str, **expected: Any) -> Case:
    return {"peer": peer, "set": name, "ops": ops.split(), **expected}


def verl_estimators() -> Iterator[Case]:
    lone = "keep_lone=true"
    gdpo = {"gdpo_reward_keys": ["first", "second"], "gdpo_reward_weights": [1, 0.5]}
    table: list[tuple[str, str, str, dict[str, Any]]] = [
        ("grpo", "mixed", f"grpo:{lone}", {}),
        ("grpo", "even", "grpo", {}),
        ("grpo", "tokens", f"grpo:{lone}", {}),
        ("grpo", "mixed", f"grpo:scale=none,{lone}", {"norm_adv_by_std_in_grpo": False}),
        ("grpo_vectorized", "mixed", f"grpo:{lone}", {}),
        ("rloo", "mixed", f"rloo:{lone}", {}),
        ("rloo_vectorized", "mixed", "rloo", {}),
        ("opo", "mixed", f"opo:{lone}", {}),
        ("grpo_passk", "even", "pass_at_k", {}),
        ("grpo_passk", "even", "pass_at_k:normalize=false", {"norm_adv_by_std_in_grpo": False}),
        ("reinforce_plus_plus", "mixed", "reinforce_plus_plus", {}),
        ("reinforce_plus_plus", "tokens", "reinforce_plus_plus:gamma=0.9", {"gamma": 0.9}),
        ("reinforce_plus_plus_baseline", "mixed", f"reinforce_plus_plus_baseline:{lone}", {}),
        ("remax", "mixed", "remax", {}),
        ("remax", "tokens", "remax", {}),
        ("gae", "mixed", "gae", {}),
        ("gae", "tokens", "gae:gamma=0.9,lambda=0.8", {"gamma": 0.9, "lam": 0.8}),
        ("gdpo", "mixed", f"gdpo:weight.first=1,weight.second=0.5,over=tokens,{lone}", gdpo),
    ]
    for peer, name, ops, options in table:
        rows = SETS[name]
        config = AlgoConfig(**options)
        attention = padded([{"ones": [1] * (1 + len(row["action_mask"]))} for row in rows], "ones")
        arguments = {
            "token_level_rewards": token_rewards(rows),
            "response_mask": padded(rows, "action_mask"),
            "values": padded(rows, "values"),
            "index": tasks(rows),
            "reward_baselines": torch.tensor([row["info"]["greedy_reward"] for row in rows]),
            "config": config,
            "gamma": config.gamma,
            "lam": config.lam,
            "norm_adv_by_std_in_grpo": config.norm_adv_by_std_in_grpo,
            "batch": {"prompts": attention[:, :1], "attention_mask": attention.long()},
            "non_tensor_batch": {
                key: np.array([row["metrics"][key] for row in rows]) for key in ("first", "second")
            },
        }
        estimator = core_algos.get_adv_estimator_fn(peer)
        taken = inspect.signature(estimator).parameters
        advantages, returns = estimator(**{k: v for k, v in arguments.items() if k in taken})
        expected = {"advantages": flat(rows, advantages)}
        if peer in ("gae", "remax", "reinforce_plus_plus"):
            expected["returns"] = flat(rows, returns)
        yield case(f"verl {peer}", name, ops, **expected)


def verl_rejection() -> Iterator[Case]:
    rows = SETS["mixed"]
    difference = padded(rows, "old_logprobs") - padded(rows, "logprobs")
    for estimator, threshold, bounds in [
        ("k1", "0.7_1.3", "low=0.7,high=1.3"),
        ("k2", "0.17", "high=0.17"),
        ("k3", "0.17", "high=0.17"),
    ]:
        for peer, by in [("token", "token")] + [(f"seq_{by}", by) for by in ("sum", "mean", "max")]:
            if (by, estimator) != ("max", "k1"):
                mode = f"{peer}_{estimator}"
                before = padded(rows, "action_mask")
                mask, _ = compute_rollout_rejection_mask(difference, before, mode, threshold)
                assert 0 < mask.sum() < before.sum(), mode
                ops = f"reject:estimator={estimator},by={by},{bounds}"
                yield case(f"verl {mode}", "mixed", ops, action_mask=flat(rows, mask))


def trinity_rows(rows: list[Row]) -> list[Experience]:
    return [
        Experience(
            eid=EID(task=row["task"], run=row["run"], step=row["step"]),
            tokens=torch.tensor(row["tokens"]),
            prompt_length=row["prompt_length"],
            action_mask=torch.tensor(row["action_mask"], dtype=torch.bool),
            reward=row["reward"],
            truncate_status="response_truncated" if row["truncated"] else None,
            info=dict(row["info"]),
            metrics=dict(row["metrics"]),
        )
        for row in rows
    ]


def trinity_estimators() -> Iterator[Case]:
    lone = "keep_lone=true"
    pooled = f"pool_tasks=true,{lone}"
    table: list[tuple[str, str, str, dict[str, Any]]] = [
        ("grpo", "mixed", f"grpo:{lone}", {}),
        ("grpo", "mixed", f"grpo:scale=batch,{lone}", {"std_cal_level": "batch"}),
        ("reinforce", "mixed", "reinforce", {}),
        ("opmd", "mixed", f"opmd:{lone}", {}),
        (
            "opmd",
            "mixed",
            f"opmd:baseline=log_mean_exp,tau=0.5,{lone}",
            {"opmd_baseline": "logavgexp", "tau": 0.5},
        ),
        ("step_wise_grpo", "steps", f"step_wise_grpo:{lone}", {}),
        (
            "step_wise_grpo",
            "steps",
            f"step_wise_grpo:scale=batch,step_norm=true,{lone}",
            {"std_cal_level": "batch", "enable_step_norm": True},
        ),
        ("gigpo", "steps", f"gigpo:{pooled}", {}),
        (
            "gigpo",
            "steps",
            f"gigpo:scale=group,omega=0.5,gamma=0.9,{pooled}",
            {"fnorm": "std", "omega": 0.5, "gamma": 0.9},
        ),
    ]
    for peer, name, ops, options in table:
        experiences = trinity_rows(SETS[name])
        ADVANTAGE_FN.get(peer)(**options).process(experiences)
        advantages = flat(SETS[name], [experience.advantages for experience in experiences])
        yield case(f"trinity {peer}", name, ops, advantages=advantages)

    rows = SETS["mixed"]
    batch = {
        "old_log_probs": padded(rows, "old_logprobs"),
        "teacher_logprobs": padded(rows, "teacher_logprobs"),
        "response_mask": padded(rows, "action_mask"),
    }
    ADVANTAGE_FN.get("on_policy_distill")(kl_coef=0.5)(SimpleNamespace(batch=batch))
    advantages = flat(rows, batch["advantages"])
    yield case(
        "trinity distill", "mixed", "on_policy_distill:coefficient=0.5", advantages=advantages
    )


class Tensors(dict[str, torch.Tensor]):
    """The little of a TensorDict that Trinity-RFT's KL penalty uses."""

    @property
    def batch_size(self) -> torch.Size:
        return self["responses"].shape


def trinity_operators() -> Iterator[Case]:
    rows = SETS["mixed"]
    for peer, ops, options in [
        ("reward_filter", "reward_filter:threshold=0.5", {"threshold": 0.5}),
        ("reward_std_filter", "variance_filter:threshold=0.6", {"threshold": 0.6}),
        ("dapo_dynamic_sampling", "dapo_filter", {}),
    ]:
        kept, _ = EXPERIENCE_OPERATORS.get(peer)(**options).process(trinity_rows(rows))
        assert 0 < len(kept) < len(rows), peer
        yield case(f"trinity {peer}", "mixed", ops, kept=sorted(e.info["index"] for e in kept))

    masked, _ = EXPERIENCE_OPERATORS.get("mask_response_truncated")().process(trinity_rows(rows))
    mask = flat(rows, [experience.action_mask for experience in masked])
    yield case("trinity mask_response_truncated", "mixed", "mask_truncated", action_mask=mask)

    for op in ("add", "subtract", "multiply", "divide"):
        shaping = [{"stats_key": "bonus", "op_type": op[:3].upper(), "weight": 0.5}]
        mapper = EXPERIENCE_OPERATORS.get("reward_shaping_mapper")(shaping)
        rewards = [short(experience.reward) for experience in mapper.process(trinity_rows(rows))[0]]
        ops = f"shape_reward:key=bonus,op={op},weight=0.5"
        yield case("trinity reward_shaping_mapper", "mixed", ops, rewards=rewards)

    for estimator in ("k1", "k2", "k3", "abs"):
        batch = Tensors(
            token_level_scores=token_rewards(rows),
            old_log_probs=padded(rows, "old_logprobs"),
            ref_log_prob=padded(rows, "reference_logprobs"),
        )
        for key in ("responses", "attention_mask", "response_mask"):
            batch[key] = padded(rows, "action_mask")
        penalty = KL_FN.get(estimator)(kl_coef=0.1)
        _, metrics = penalty.apply_kl_penalty_to_reward(SimpleNamespace(batch=batch))
        yield case(
            f"trinity {estimator} in the reward",
            "mixed",
            f"kl_reward:coefficient=0.1,estimator={estimator}",
            token_rewards=flat(rows, batch["token_level_rewards"]),
            metrics={"kl_reward/kl": short(metrics["kl"])},
        )


def run_trl(trainer: type, first: str, scores: list[list[Any]], **settings: Any) -> torch.Tensor:
    """TRL computes advantages inside its sampling method. This runs those statements of it, from
    the assignment to `first` up to the slice for this process."""
    method = inspect.unwrap(vars(trainer)["_generate_and_score_completions"])
    function: Any = ast.parse(textwrap.dedent(inspect.getsource(method))).body[0]
    starts = [ast.unparse(statement).split(" = ")[0] for statement in function.body]
    body = function.body[starts.index(first) : starts.index("process_slice")]
    rewards = torch.tensor(np.array(scores, dtype=np.float64))
    scope = {
        **vars(sys.modules[trainer.__module__]),
        "self": SimpleNamespace(**settings),
        "rewards_per_func": rewards,
        "rewards": rewards.sum(dim=1),
        "num_generations": 3,
        "device": "cpu",
    }
    exec(compile(ast.Module(body, []), trainer.__name__, "exec"), scope)
    return scope["advantages"][:, None].expand(-1, 100)


def trl_cases() -> Iterator[Case]:
    for name, scale in [
        ("even", "group"),
        ("even", "batch"),
        ("even", "none"),
        ("unscored", "group"),
    ]:
        advantages = run_trl(
            trl.GRPOTrainer,
            "unscorable_mask",
            [[row["reward"]] for row in SETS[name]],
            multi_objective_aggregation="sum_then_normalize",
            scale_rewards=scale,
            reward_weights=torch.ones(1),
        )
        ops = f"grpo:epsilon=1e-4,scale={scale}"
        yield case(f"trl {scale}", name, ops, advantages=flat(SETS[name], advantages))

    rows = SETS["even"]
    advantages = run_trl(
        trl.GRPOTrainer,
        "unscorable_mask",
        [[row["metrics"]["first"], row["metrics"]["second"]] for row in rows],
        multi_objective_aggregation="normalize_then_sum",
        reward_funcs=[None, None],
        reward_weights=torch.tensor([1, 0.5]),
    )
    ops = "gdpo:weight.first=1,weight.second=0.5,epsilon=1e-4"
    yield case("trl normalize_then_sum", "even", ops, advantages=flat(rows, advantages))

    scores = [[row["reward"]] for row in rows]
    advantages = run_trl(trl.RLOOTrainer, "grouped_rewards", scores, normalize_advantages=False)
    yield case("trl rloo", "even", "rloo", advantages=flat(rows, advantages))

    rows = SETS["mixed"]
    penalties = get_soft_overlong_punishment(5, 3)([row["action_mask"] for row in rows])
    rewards = [short(row["reward"] + penalty) for row, penalty in zip(rows, penalties, strict=True)]
    yield case("trl overlong", "mixed", "overlong_penalty:max_length=5,buffer=3", rewards=rewards)


def main(folder: Path) -> None:
    makers = (verl_estimators, verl_rejection, trinity_estimators, trinity_operators, trl_cases)
    write_fixture(folder / "advantages.json", SETS, [one for make in makers for one in make()])


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "fixtures")
