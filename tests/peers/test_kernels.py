"""The CUDA kernels' bodies, on the CPU, against mmasim, and against transformers in fp32."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import tensor_cores
import torch
import transformers
from models import REAL, load, logprobs


def lines_of(*arguments):
    command = [Path(os.environ["COHORT_BIN"]) / "peer-kernels", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


def test_the_emulated_tensor_cores_have_the_bits_of_mmasim():
    cases = [tensor_cores.words_of(line) for line in lines_of("probe", 800)]
    assert len(cases) == 800
    for number, words in enumerate(cases):
        ours = words[tensor_cores.INPUTS :][:256]
        assert np.array_equal(ours, tensor_cores.new_sums(words)), number


def test_a_real_model_has_the_samplers_bits_and_is_near_transformers():
    prompt = transformers.AutoTokenizer.from_pretrained(REAL)(
        "The three longest rivers of Europe are"
    )
    theirs = load(REAL)
    errors = []
    for line in map(json.loads, lines_of(REAL, *prompt["input_ids"])):
        scored, sampled = torch.tensor(line["scored"]), torch.tensor(line["sampled"])
        with torch.no_grad():
            errors.append((logprobs(theirs, line["tokens"]) - scored).abs().max().item())
        assert torch.equal(scored[-len(sampled) :], sampled)
    print(f"from transformers, in fp32 and in bf16: {errors}")
    assert errors[0] < 1e-3 < errors[1] < 0.3
