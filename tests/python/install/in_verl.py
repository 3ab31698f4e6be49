"""verl finds our estimators by itself, and they agree with its own."""

import numpy as np
import torch
from verl import DataProto
from verl.trainer.config import AlgoConfig
from verl.trainer.ppo.ray_trainer import compute_advantage

torch.manual_seed(0)
mask = (torch.arange(7) < torch.randint(1, 8, (12, 1))).long()
tensors = {"token_level_rewards": torch.rand(12, 7) * mask, "response_mask": mask}
ids = {"uid": np.array(list("abc" * 4), dtype=object)}

for ours, theirs in {
    "grpo": "grpo",
    "rloo": "rloo",
    "opo": "opo",
    "pass_at_k": "grpo_passk",
}.items():
    for scaled in (True, False):
        options = {"norm_adv_by_std_in_grpo": scaled}
        own, other = (
            compute_advantage(
                DataProto.from_dict(tensors, ids), name, config=AlgoConfig(**options), **options
            ).batch["advantages"]
            for name in (f"cohort_{ours}", theirs)
        )
        torch.testing.assert_close(own, other, atol=1e-5, rtol=1e-5)
        assert own.any()
