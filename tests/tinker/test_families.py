"""Recurrent layers and experts under the names that the cookbook uses."""

from statistics import mean

import pytest
import tinker
import tiny_families
from calls import from_sample, logprobs, snapshot, text
from serving import Server
from tinker import types


@pytest.mark.parametrize(
    ("family", "name"), [("qwen3.5", "Qwen/Qwen3.5-4B"), ("qwen3.5-moe", "Qwen/Qwen3.5-35B-A3B")]
)
def test_it_learns_a_reward(tmp_path, family, name):
    folder = tiny_families.write_model(tmp_path / name, family)
    with Server(tmp_path, models=[{"model": str(folder), "name": name}], threads=1) as server:
        service = tinker.ServiceClient(base_url=server.url)
        trainer = service.create_lora_training_client(name, rank=4, train_unembed=False).result()
        prompt, means = [5, 6, 7], []
        for seed in range(20):
            options = types.SamplingParams(max_tokens=6, seed=seed, stop=[])
            drawn = snapshot(trainer).sample(text(prompt), 64, options).result().sequences
            assert logprobs(trainer, prompt + drawn[0].tokens)[2:] == drawn[0].logprobs
            rewards = [mean(token < 100 for token in one.tokens) for one in drawn]
            means.append(mean(rewards))
            data = [from_sample(prompt, one, r - means[-1]) for one, r in zip(drawn, rewards)]
            trainer.forward_backward(data, "importance_sampling")
            trainer.optim_step(types.AdamParams(learning_rate=0.01)).result()
        service.close("success").result()
    assert mean(means[-2:]) > mean(means[:2]) + 0.25
