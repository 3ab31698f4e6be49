"""A real model through the CUDA kernels' bodies, on the CPU, against transformers in fp32."""

import json
import os
import subprocess
from pathlib import Path

import torch
import transformers
from models import REAL, load, logprobs


def test_two_bf16_terms_keep_a_real_models_log_probs():
    prompt = transformers.AutoTokenizer.from_pretrained(REAL)(
        "The three longest rivers of Europe are"
    )
    command = [
        Path(os.environ["COHORT_BIN"]) / "peer-kernels",
        REAL,
        *map(str, prompt["input_ids"]),
    ]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    theirs = load(REAL)
    errors, gaps = [], []
    for line in map(json.loads, output.splitlines()):
        scored, sampled = torch.tensor(line["scored"]), torch.tensor(line["sampled"])
        with torch.no_grad():
            errors.append((logprobs(theirs, line["tokens"]) - scored).abs().max().item())
        gaps.append((scored[-len(sampled) :] - sampled).abs().max().item())
    print(f"default, then round_activations: from transformers {errors}, from the sampler {gaps}")
    assert errors[0] < 1e-3 and gaps[0] < 1e-3
    assert errors[0] < errors[1] < 0.3 and gaps[1] < 0.3
