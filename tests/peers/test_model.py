"""Log-probs, gradients, optimiser steps and files, against transformers, PEFT and PyTorch."""

import os
import subprocess
from pathlib import Path

import peft
import pytest
import safetensors.torch
import tiny_models
import torch
from models import REAL, load, logprobs
from program import results, write_rows

SEVEN = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


def gap(tmp_path, theirs, model, *flags, rows=({"tokens": tiny_models.TOKENS},)):
    data = write_rows(tmp_path / "rows.jsonl", rows)
    with torch.no_grad():
        return max(
            (logprobs(theirs, row["tokens"]) - torch.tensor(row["logprobs"])).abs().max().item()
            for row in results("score", "--model", model, "--data", data, *flags)
        )


def adapted(model, **options):
    """A PEFT model whose A and B are both not zero."""
    torch.manual_seed(0)
    wrapped = peft.get_peft_model(load(model), peft.LoraConfig(task_type="CAUSAL_LM", **options))
    for name, parameter in wrapped.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.02)
    return wrapped.eval()


@pytest.mark.parametrize(
    "model", [REAL, "HuggingFaceTB/SmolLM2-360M-Instruct", "ibm-granite/granite-4.0-350m"]
)
def test_real_models_match_transformers(tmp_path, model):
    rows = [
        {"text": (Path(__file__).parents[2] / "LICENSE").read_text()[:6000]},
        {"text": "def add(a, b):\n    return a + b\n\n你好，世界 🙂 1234.5"},
        {"prompt": "Name three rivers."},
    ]
    found = gap(tmp_path, load(model), model, rows=rows)
    print(f"largest difference: {found:.1e}")
    assert found < 1e-3


@pytest.mark.skipif(
    "COHORT_LARGE_MODELS" not in os.environ,
    reason="it downloads 6 GB and takes 19 GB of memory; set COHORT_LARGE_MODELS=1",
)
def test_smollm3_matches_transformers(tmp_path):
    model = "HuggingFaceTB/SmolLM3-3B"
    found = gap(tmp_path, load(model), model, rows=[{"prompt": "Name three rivers."}])
    print(f"largest difference: {found:.1e}")
    assert found < 1e-3


@pytest.mark.parametrize("variant", tiny_models.VARIANTS)
def test_shards_that_transformers_saved_match(tmp_path, variant):
    theirs = load(tiny_models.write_model(tmp_path / "model", variant))
    theirs.save_pretrained(tmp_path / "saved", max_shard_size="20KB")
    assert (tmp_path / "saved" / "model.safetensors.index.json").exists()
    assert gap(tmp_path, theirs, tmp_path / "saved") < 1e-4


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"target_modules": "all-linear", "lora_dropout": 0.1, "use_rslora": True},
        {"target_modules": r".*\.1\..*_proj", "init_lora_weights": "gaussian"},
        {"target_modules": SEVEN, "layers_to_transform": [1], "exclude_modules": ["up_proj"]},
        {"target_modules": ["lm_head", "layers.0.mlp.up_proj"], "r": 5, "lora_alpha": 64},
    ],
)
def test_we_load_their_adapters_and_they_load_our_merges(tmp_path, options):
    model = tiny_models.write_model(tmp_path / "model", "qwen3")
    theirs = adapted(model, **options)
    theirs.save_pretrained(tmp_path / "adapter")
    flags = ["--adapter", tmp_path / "adapter"]
    assert gap(tmp_path, theirs, model, *flags) < 1e-4 < gap(tmp_path, theirs, model)
    results("merge", "--model", model, *flags, "--out", tmp_path / "merged")
    assert gap(tmp_path, load(tmp_path / "merged"), model, *flags) < 1e-4


def group_of_rows(theirs):
    rows = []
    for i in range(5):
        prompt = tiny_models.TOKENS[: 12 if i < 4 else 7]
        tokens = prompt + tiny_models.TOKENS[20 + i : 26 + 3 * i]
        with torch.no_grad():
            now = logprobs(theirs, tokens, 0.8)[len(prompt) - 1 :]
        old = now + 0.3 * torch.randn_like(now)  # some ratios are clipped
        row = {"tokens": tokens, "prompt_length": len(prompt), "logprobs": old.tolist()}
        rows.append(row | {"advantages": [i - 1.7] * len(now)})
    return rows


def their_loss(theirs, rows):
    terms = []
    for row in rows:
        ids, start = torch.tensor(row["tokens"]), row["prompt_length"]
        all_logprobs = (theirs(ids[None]).logits[0, start - 1 : -1] / 0.8).log_softmax(-1)
        entropy = -(all_logprobs.exp() * all_logprobs).sum(-1)
        ratio = (
            all_logprobs.gather(1, ids[start:, None])[:, 0] - torch.tensor(row["logprobs"])
        ).exp()
        advantage = torch.tensor(row["advantages"])
        terms.append(
            torch.max(-advantage * ratio, -advantage * ratio.clamp(0.8, 1.28)) - 0.01 * entropy
        )
    return torch.cat(terms).mean()


@pytest.mark.parametrize("variant", ["llama-biases-f32", "llama3-rope", "qwen2", "qwen3", REAL])
def test_gradients_and_steps_match_peft_which_loads_our_adapter(tmp_path, variant):
    model = REAL if variant == REAL else tiny_models.write_model(tmp_path / "model", variant)
    theirs = adapted(model, target_modules=[*SEVEN, "lm_head"], r=16, lora_alpha=32)
    theirs.save_pretrained(tmp_path / "adapter")
    rows = group_of_rows(theirs)
    probe = Path(os.environ["COHORT_BIN"]) / "peer-model"
    data = write_rows(tmp_path / "group.jsonl", rows)
    subprocess.run([probe, model, tmp_path / "adapter", data, tmp_path], check=True)

    def ours(name):
        return safetensors.torch.load_file(tmp_path / name / "adapter_model.safetensors")

    trained = {
        n.replace(".default", ""): p for n, p in theirs.named_parameters() if p.requires_grad
    }
    gradient = ours("gradient")
    assert gradient.keys() == trained.keys()

    def errors():
        theirs.zero_grad()
        their_loss(theirs, rows).backward()
        return torch.tensor(
            [[(gradient[n] - p.grad).norm(), p.grad.norm()] for n, p in trained.items()]
        ).T

    # In fp32, single tensors of PEFT's own gradient on the real model are 2e-4 from its fp64 ones.
    difference, size = errors()
    whole = (difference.norm() / size.norm()).item()
    theirs.double()
    difference, size = errors()
    worst = (difference / size).max().item()
    print(f"relative error: {whole:.1e} in all against fp32, {worst:.1e} at worst against fp64")
    assert whole < 1e-4
    assert worst < 1e-4

    start = {name: parameter.detach().clone() for name, parameter in trained.items()}
    optimizer = torch.optim.AdamW(trained.values(), lr=1e-3, eps=1e-5, weight_decay=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        their_loss(theirs, rows).backward()
        torch.nn.utils.clip_grad_norm_(trained.values(), 0.1)
        optimizer.step()
    for name, value in ours("trained").items():
        assert (value - trained[name]).norm() < 1e-3 * (start[name] - trained[name]).norm(), name

    loaded = peft.PeftModel.from_pretrained(load(model), tmp_path / "trained")
    assert gap(tmp_path, loaded, model, "--adapter", tmp_path / "trained") < 1e-3


@pytest.mark.parametrize("penalty", [0.8, 1.3])
def test_a_repetition_penalty_draws_what_transformers_does(penalty):
    flags = [
        "--model",
        REAL,
        "--prompt",
        "Say cat ten times.",
        "--temperature=0",
        "--max-tokens=24",
    ]
    [plain] = results("sample", *flags)
    [ours] = results("sample", *flags, "--repetition-penalty", penalty)
    prompt = torch.tensor([ours["prompt_tokens"]])
    theirs = load(REAL).generate(
        prompt, do_sample=False, max_new_tokens=24, repetition_penalty=penalty
    )
    assert plain["tokens"] != ours["tokens"] == theirs[0, prompt.shape[1] :].tolist()
