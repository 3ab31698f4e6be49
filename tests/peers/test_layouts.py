"""The layouts in which hybrid models and experts are published, as transformers reads them."""

import json

import peft
import pytest
import safetensors.torch
import tiny_families
import torch
import transformers
from families import fresh, load
from program import error, results, write_rows
from test_families import load_adapter
from test_model import SEVEN, adapted, gap


def written(folder, family, tensors, **changes):
    tiny_families.write_config(folder, family)
    (folder / "config.json").write_text(json.dumps(tiny_families.FAMILIES[family] | changes))
    tensors = {name: tensor.contiguous().clone() for name, tensor in tensors.items()}
    safetensors.torch.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


def trained(tmp_path, model):
    data = write_rows(tmp_path / "text.jsonl", [{"text": "one two three four"}] * 2)
    settings = ["--set=mode=sft", "--set=learning_rate=0.01", "--set=test_fraction=0"]
    out = tmp_path / "run"
    results("train", "--model", model, "--data", data, "--steps", 2, *settings, "--out", out)
    return out / "adapter"


@pytest.mark.parametrize("family", ["qwen3-moe", "qwen3.5-moe"])
def test_experts_load_singly_or_fused_as_one_model(tmp_path, family):
    theirs = fresh(tmp_path / "config", family)
    theirs.save_pretrained(tmp_path / "singly")
    singly = written(
        tmp_path / "singly",
        family,
        safetensors.torch.load_file(tmp_path / "singly/model.safetensors"),
    )
    fused = written(tmp_path / "fused", family, theirs.state_dict())
    for folder, name in ((singly, "experts.0.up_proj.weight"), (fused, "experts.gate_up_proj")):
        assert f"model.layers.0.mlp.{name}" in safetensors.torch.load_file(
            folder / "model.safetensors"
        )
        assert gap(tmp_path, load(folder), folder) < 1e-4
    adapter = trained(tmp_path, singly)  # it records the fingerprint, which the other must share
    assert gap(tmp_path, load_adapter(fused, adapter), fused, "--adapter", adapter) < 1e-4


def test_qwen35_with_experts_loads_from_its_multimodal_wrapper(tmp_path, monkeypatch):
    config = {
        "model_type": "qwen3_5_moe",
        "text_config": tiny_families.FAMILIES["qwen3.5-moe"],
        "vision_config": tiny_families.QWEN35_VISION,
    }
    monkeypatch.setitem(tiny_families.FAMILIES, "wrapped", config)
    theirs = fresh(tmp_path / "config", "wrapped")
    tensors = theirs.state_dict() | {"mtp.fc.weight": torch.ones(3, 5)}
    assert any(name.startswith("model.visual.") for name in tensors)
    model = written(tmp_path / "model", "wrapped", tensors)
    assert gap(tmp_path, load(model), model) < 1e-4
    adapter = trained(tmp_path, model)
    assert gap(tmp_path, load_adapter(model, adapter), model, "--adapter", adapter) < 1e-4

    extra = "model.language_model.layers.0.linear_attn.conv1d.bias"
    written(model, "wrapped", tensors | {extra: torch.ones(3)})
    assert extra in error("score", "--model", model, "--data", tmp_path / "rows.jsonl")


def test_an_adapter_of_the_text_model_alone_loads_on_the_wrapper(tmp_path):
    model = tiny_families.write_model(tmp_path / "model", "qwen3.5")
    text = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    targets = ["q_proj", "k_proj", "v_proj", "o_proj", "model.layers.1.linear_attn.in_proj_z"]
    theirs = peft.get_peft_model(
        text, peft.LoraConfig(target_modules=targets, init_lora_weights=False)
    )
    theirs.save_pretrained(tmp_path / "adapter")
    assert gap(tmp_path, theirs, model, "--adapter", tmp_path / "adapter") < 1e-4
    assert gap(tmp_path, theirs, model) > 1e-2


def test_gpt_oss_in_mxfp4(tmp_path):
    tensors = fresh(tmp_path / "config", "gpt-oss").state_dict()
    for name in [name for name in tensors if name.endswith(("gate_up_proj", "down_proj"))]:
        experts, inputs, outputs = tensors.pop(name).shape
        blocks = (experts, outputs, inputs // 32)
        tensors[name + "_blocks"] = torch.randint(256, (*blocks, 16), dtype=torch.uint8)
        tensors[name + "_scales"] = torch.randint(121, 125, blocks, dtype=torch.uint8)
    quantization = {"quant_method": "mxfp4", "modules_to_not_convert": ["lm_head"]}
    model = written(tmp_path / "model", "gpt-oss", tensors, quantization_config=quantization)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(
        model,
        dtype=torch.float32,
        attn_implementation="eager",
        quantization_config=transformers.Mxfp4Config(dequantize=True),
    ).float()
    assert gap(tmp_path, theirs, model) < 1e-4

    flags = ["--adapter", trained(tmp_path, model)]
    results("merge", "--model", model, *flags, "--out", tmp_path / "merged")
    assert gap(tmp_path, load(tmp_path / "merged"), model, *flags) < 1e-4
    assert gap(tmp_path, peft.PeftModel.from_pretrained(theirs, flags[1]), model, *flags) < 1e-4

    name = "model.layers.1.mlp.experts.down_proj_scales"
    tensors[name][2, 3] = 255
    written(model, "gpt-oss", tensors, quantization_config=quantization)
    said = error("score", "--model", model, "--data", tmp_path / "rows.jsonl")
    assert name in said and "not finite" in said


@pytest.mark.parametrize("targets", ["all-linear", SEVEN])
def test_we_load_what_peft_makes_of_dense_targets_on_experts(tmp_path, targets):
    model = tiny_families.write_model(tmp_path / "model", "qwen3-moe")
    theirs = adapted(model, target_modules=targets)
    theirs.save_pretrained(tmp_path / "adapter")
    assert json.loads((tmp_path / "adapter/adapter_config.json").read_text())["target_parameters"]
    flags = ["--adapter", tmp_path / "adapter"]
    assert gap(tmp_path, theirs, model, *flags) < 1e-4 < gap(tmp_path, theirs, model)
