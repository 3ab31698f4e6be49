"""Writes tests/fixtures/families.json: what transformers and PEFT save for each family, and the
log-probs that they give in fp32.

Run it as `PYTHONPATH=tests/support python tests/reference/families.py`.
"""

import collections
import json
import re
import tempfile
from pathlib import Path
from typing import Any

import peft
import safetensors.torch
import tiny_families
import tiny_models
import torch
import transformers
from models import rounded

TOKENS = tiny_models.TOKENS[:24]


def class_of(folder: Path) -> Any:
    """With the only attention that has softcaps."""
    config = transformers.AutoConfig.from_pretrained(folder, attn_implementation="eager")
    if config.model_type in ("mistral3", "qwen3_5", "qwen3_5_moe"):
        return transformers.AutoModelForImageTextToText, config
    return transformers.AutoModelForCausalLM, config


def load(folder: Path) -> Any:
    """It must find every tensor, and no other."""
    kind, config = class_of(folder)
    model, report = kind.from_pretrained(
        folder, config=config, dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values()), report
    return model


def fresh(folder: Path, family: str) -> Any:
    """Random weights. Their default values would hide a wrong formula for a norm or a scalar."""
    kind, config = class_of(tiny_families.write_config(folder, family))
    torch.manual_seed(0)
    model = kind.from_config(config, dtype=torch.float32)
    for name, tensor in model.state_dict().items():
        if tensor.dim() >= 2:
            tensor.normal_(std=tensor.shape[-1] ** -0.5)
        elif name.endswith(("A_log", "sinks")):
            tensor.normal_(mean=-1, std=1.5)
        elif name.endswith(("weight", "bias", "scalar", "scale")):
            tensor += 0.2 * torch.randn_like(tensor)
        if family.startswith("gemma4") and "q_norm" in name:
            tensor *= 0.3  # or its unscaled scores would magnify all rounding, transformers' too
    return model.eval()


def shapes_in(file: Path) -> dict[str, list[int]]:
    layers = collections.defaultdict(list)
    for name, tensor in sorted(safetensors.torch.load_file(file).items()):
        start, layer, end = (re.split(r"(?<=layers\.)(\d+)", name) + ["", ""])[:3]
        layers[start, end, tuple(tensor.shape)].append(layer)
    return {
        f"{start}{{{','.join(numbers)}}}{end}" if end else start: list(shape)
        for (start, end, shape), numbers in layers.items()
    }


def record(folder: Path, family: str) -> dict[str, Any]:
    model = fresh(folder, family)
    model.save_pretrained(folder / "saved")
    config = peft.LoraConfig(**tiny_families.adapter_config(family))
    peft.get_peft_model(model, config).save_pretrained(folder / "saved")
    shapes = {
        "model": shapes_in(folder / "saved" / "model.safetensors"),
        "adapter": shapes_in(folder / "saved" / "adapter_model.safetensors"),
    }
    model = load(tiny_families.write_model(folder, family, shapes["model"]))
    base = rounded(model, TOKENS)
    adapter = tiny_families.write_adapter(folder / "adapter", family, shapes["adapter"])
    adapted = rounded(peft.PeftModel.from_pretrained(model, adapter), TOKENS)
    return shapes | {"logprobs": base, "adapted": adapted}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        lines = ",\n".join(
            f'"{family}": {json.dumps(record(Path(scratch, family), family), separators=",:")}'
            for family in tiny_families.FAMILIES
        )
    (Path(__file__).parents[1] / "fixtures" / "families.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
