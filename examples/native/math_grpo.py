"""GRPO on word problems, which the server's maths reward grades. It takes the number of steps."""

import statistics
import sys
from itertools import islice
from typing import Any

from cohort_client import Client, DataLoader, Dataset, MathReward, Model, Sampler
from problems import MODEL, word_problems

STEPS = int(sys.argv[1]) if sys.argv[1:] else 24
PROMPTS, GROUP = 4, 8

with Client() as client:
    model = Model(
        client, MODEL, "policy", {"r": 16, "lora_alpha": 32, "target_modules": "all-linear"}
    )
    model.set_loss("GRPOLoss")
    model.set_optimizer("AdamW", lr=4e-4, weight_decay=0)
    sampler = Sampler(client, MODEL)
    reward = MathReward(client)

    def batches(held_out: bool, size: int) -> DataLoader:
        dataset = Dataset(client, {"data": word_problems(held_out)})
        dataset.map("ColumnsProcessor")
        return DataLoader(client, dataset, size)

    def roll_out(prompts: Any, samples: int, temperature: float, seed: int) -> tuple[Any, Any]:
        """Replies from the live adapter, and their rewards. One that is cut off earns nothing."""
        groups = sampler.sample(
            prompts,
            adapter_name="policy",
            num_samples=samples,
            sampling_params={
                "max_tokens": 32,
                "temperature": temperature,
                "seed": seed,
                "logprobs": 1,
            },
        )
        replies = [reply for group in groups for reply in group["sequences"]]
        scores = reward.score([reply["new_input_feature"] for reply in replies])
        return replies, [s * (r["stop_reason"] == "stop") for s, r in zip(scores, replies)]

    test_prompts = next(iter(batches(True, 48)))
    print(f"test reward before: {statistics.mean(roll_out(test_prompts, 1, 0, 0)[1]):.3f}")
    for step, prompts in enumerate(islice(batches(False, PROMPTS), STEPS), 1):
        replies, rewards = roll_out(prompts, GROUP, 1, step)
        advantages = []
        for first in range(0, len(rewards), GROUP):
            group = rewards[first : first + GROUP]
            mean, spread = statistics.mean(group), statistics.stdev(group)
            advantages += [(one - mean) / (spread + 1e-6) for one in group]
        if useful := [i for i, advantage in enumerate(advantages) if advantage != 0]:
            model.forward_backward(
                [replies[i]["new_input_feature"] for i in useful],
                advantages=[advantages[i] for i in useful],
                old_logps=[[scored[0][1] for scored in replies[i]["logprobs"]] for i in useful],
            )
            model.clip_grad_and_step()
        print(f"step {step}: reward {statistics.mean(rewards):.3f}", flush=True)
    print(f"test reward after: {statistics.mean(roll_out(test_prompts, 1, 0, 0)[1]):.3f}")
    print(model.save(name="final"))
