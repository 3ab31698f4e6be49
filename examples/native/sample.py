"""Samples from text, messages and token ids. It takes a twinkle:// path, or uses the base model."""

import sys

from cohort_client import Client, Sampler
from problems import MODEL

adapter = sys.argv[1] if sys.argv[1:] else None
with Client() as client, Sampler(client, MODEL) as sampler:
    text, chat = sampler.sample(
        [
            {"text": "The capital of France is"},
            {"messages": [{"role": "user", "content": "What is the capital of Italy?"}]},
        ],
        adapter_uri=adapter,
        sampling_params={"max_tokens": 16, "temperature": 0},
    )
    print("text:", repr(text["sequences"][0]["decoded"]))
    print("messages:", repr(chat["sequences"][0]["decoded"]))

    [ids] = sampler.sample(
        {"input_ids": chat["prompt_token_ids"]},
        adapter_uri=adapter,
        sampling_params={"max_tokens": 16, "num_samples": 3, "logprobs": 1, "seed": 0},
    )
    for sequence in ids["sequences"]:
        logprob = sum(scored[0][1] for scored in sequence["logprobs"] or [])
        print(f"ids: {sequence['decoded']!r}, with log-prob {logprob:.2f}")
