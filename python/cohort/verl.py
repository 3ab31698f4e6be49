"""Registers the estimators in verl, which imports this through the entry points `verl.plugins`.

Choose one with `algorithm.adv_estimator=cohort_grpo`.
"""

from typing import Any

import numpy as np
import torch
from verl.trainer.ppo.core_algos import register_adv_est

from cohort.arrays import Estimator, advantages

ESTIMATORS = ("grpo", "rloo", "reinforce", "opo", "pass_at_k", "opmd")


def register(name: str, estimator: str | Estimator) -> None:
    """Gives verl an estimator of groups, such as "grpo:scale=batch" or a function of your own."""

    def estimate(
        token_level_rewards: Any, response_mask: Any, index: Any, config: Any = None, **_: Any
    ) -> tuple[Any, Any]:
        unscaled = config is not None and not config.get("norm_adv_by_std_in_grpo", True)
        chosen = estimator
        if unscaled and estimator in ("grpo", "pass_at_k"):
            chosen = "grpo:scale=none" if estimator == "grpo" else "pass_at_k:normalize=false"
        lengths = response_mask.sum(-1).long().cpu().numpy()
        by_row = advantages(
            token_level_rewards.double().sum(-1).cpu(),
            np.asarray(index),
            chosen,
            placeholders=lengths == 0,
            lengths=lengths,
        )
        by_token = torch.from_numpy(by_row).to(token_level_rewards)[:, None] * response_mask
        return by_token, by_token

    register_adv_est(name)(estimate)


for _name in ESTIMATORS:
    register(f"cohort_{_name}", _name)
