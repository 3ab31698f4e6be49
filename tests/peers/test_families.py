"""Each family, on checkpoints that transformers writes, against transformers and PEFT."""

import json
import os
import subprocess
import warnings
from pathlib import Path

import peft
import pytest
import safetensors.torch
import tiny_families
import tiny_models
import torch
from families import fresh, load
from program import results, write_rows
from test_model import gap, group_of_rows, their_loss


def saved(tmp_path, family):
    theirs = fresh(tmp_path / "config", family)
    theirs.save_pretrained(tmp_path / "model", max_shard_size="40KB")
    tiny_models.write_tokenizer(tmp_path / "model")
    return theirs, tmp_path / "model"


def load_adapter(model, folder):
    """PEFT only warns of tensors that it misses."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*missing adapter keys")
        return peft.PeftModel.from_pretrained(load(model), folder)


@pytest.mark.parametrize("family", tiny_families.FAMILIES)
def test_logprobs_gradients_adapters_and_merges(tmp_path, family):
    theirs, model = saved(tmp_path, family)
    base_gap = gap(tmp_path, theirs, model)
    assert base_gap < 1e-4

    config = tiny_families.adapter_config(family)
    config = peft.LoraConfig(**config | {"target_modules": config["target_modules"] + "|lm_head"})
    theirs = peft.get_peft_model(theirs, config).eval()
    trained = {
        n.replace(".default", ""): p for n, p in theirs.named_parameters() if p.requires_grad
    }
    for name, parameter in trained.items():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.2)
    theirs.save_pretrained(tmp_path / "adapter")
    rows = group_of_rows(theirs)
    data = write_rows(tmp_path / "group.jsonl", rows)
    probe = Path(os.environ["COHORT_BIN"]) / "peer-model"
    subprocess.run([probe, model, tmp_path / "adapter", data, tmp_path], check=True)
    ours = safetensors.torch.load_file(tmp_path / "gradient" / "adapter_model.safetensors")
    assert ours.keys() == trained.keys()
    their_loss(theirs, rows).backward()
    worst = max(((ours[n] - p.grad).norm() / p.grad.norm()).item() for n, p in trained.items())
    print(f"{family}: log-probs {base_gap:.1e}, the worst tensor's gradient {worst:.1e}")
    assert worst < 1e-4

    flags = ["--adapter", tmp_path / "trained"]
    assert gap(tmp_path, load_adapter(model, tmp_path / "trained"), model, *flags) < 1e-4
    results("merge", "--model", model, *flags, "--out", tmp_path / "merged")
    assert gap(tmp_path, load(tmp_path / "merged"), model, *flags) < 1e-4


@pytest.mark.parametrize("family", tiny_families.FAMILIES)
def test_peft_loads_an_adapter_with_the_default_targets(tmp_path, family):
    _, model = saved(tmp_path, family)
    data = write_rows(tmp_path / "text.jsonl", [{"text": "one two three four"}] * 2)
    settings = ["--set=mode=sft", "--set=learning_rate=0.01", "--set=test_fraction=0"]
    results(
        "train",
        "--model",
        model,
        "--data",
        data,
        "--steps",
        2,
        *settings,
        "--out",
        tmp_path / "run",
    )
    adapter = tmp_path / "run" / "adapter"
    theirs = load_adapter(model, adapter)
    assert gap(tmp_path, theirs, model, "--adapter", adapter) < 1e-4 < gap(tmp_path, theirs, model)
    assert json.loads((adapter / "adapter_config.json").read_text())["rank_pattern"] == {}


def test_longrope_past_its_original_context(tmp_path):
    theirs, model = saved(tmp_path, "phi4-mini")
    rows = [{"tokens": tiny_models.TOKENS * 3}]
    assert gap(tmp_path, theirs, model, "--set=context=200", rows=rows) < 1e-4
