"""Small checkpoints and adapters from seeds, written with the standard library alone."""

import json
import math
import random
import struct
from pathlib import Path
from typing import Any

Tensors = dict[str, tuple[list[int], list[float]]]

BASE: dict[str, Any] = {
    "model_type": "llama",
    "vocab_size": 300,
    "hidden_size": 24,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
    "eos_token_id": 2,
}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}

# Each family, and each option that changes the arithmetic: (changes to BASE, stored type).
VARIANTS: dict[str, tuple[dict[str, Any], str]] = {
    "llama": ({}, "BF16"),
    "llama-tied-f16": ({"tie_word_embeddings": True, "rms_norm_eps": 0.01}, "F16"),
    "llama-biases-f32": ({"attention_bias": True, "mlp_bias": True, "head_dim": 10}, "F32"),
    "llama-all-key-heads": ({"num_key_value_heads": None, "rope_theta": 500.0}, "BF16"),
    "llama-linear-rope": ({"rope_scaling": {"type": "linear", "factor": 4.0}}, "BF16"),
    "llama3-rope": ({"rope_scaling": LLAMA3, "rope_theta": 1000.0, "head_dim": 16}, "BF16"),
    "llama3-rope-parameters": ({"rope_parameters": LLAMA3 | {"rope_theta": 300.0}}, "F32"),
    "qwen2": ({"model_type": "qwen2", "sliding_window": 8, "num_key_value_heads": 1}, "BF16"),
    "qwen3": ({"model_type": "qwen3", "head_dim": 16, "tie_word_embeddings": True}, "BF16"),
    "qwen3-biases": ({"model_type": "qwen3", "attention_bias": True}, "F16"),
}
TOKENS = [int(random.Random(i).random() * 300) for i in range(60)]


def linear_shapes(config: dict[str, Any]) -> dict[str, list[int]]:
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    heads = config["num_attention_heads"]
    size = config.get("head_dim", 128 if config["model_type"] == "qwen3" else hidden // heads)
    keys = (config["num_key_value_heads"] or heads) * size
    block = {
        "self_attn.q_proj": [heads * size, hidden],
        "self_attn.k_proj": [keys, hidden],
        "self_attn.v_proj": [keys, hidden],
        "self_attn.o_proj": [hidden, heads * size],
        "mlp.gate_proj": [inner, hidden],
        "mlp.up_proj": [inner, hidden],
        "mlp.down_proj": [hidden, inner],
    }
    layers = range(config["num_hidden_layers"])
    shapes = {f"model.layers.{i}.{name}": shape for i in layers for name, shape in block.items()}
    return shapes | {"lm_head": [config["vocab_size"], hidden]}


def random_tensors(shapes: dict[str, list[int]]) -> Tensors:
    tensors = {}
    for name, shape in shapes.items():
        draw = random.Random(name).random
        count, reach = math.prod(shape), 2 / shape[-1] ** 0.5 if shape[1:] else 0.3
        centre = (
            1 if name.endswith(("norm.weight", "scalar", "scale", "_1.weight", "_2.weight")) else 0
        )
        tensors[name] = (shape, [centre + reach * (2 * draw() - 1) for _ in range(count)])
    return tensors


def model_shapes(config: dict[str, Any]) -> dict[str, list[int]]:
    family, hidden = config["model_type"], config["hidden_size"]
    shapes = {
        "model.embed_tokens.weight": [config["vocab_size"], hidden],
        "model.norm.weight": [hidden],
    }
    for name, shape in linear_shapes(config).items():
        if name != "lm_head" or not config.get("tie_word_embeddings"):
            shapes[f"{name}.weight"] = shape
        if (
            ("self_attn" in name and config.get("attention_bias"))
            or ("mlp" in name and config.get("mlp_bias"))
            or (family == "qwen2" and name.endswith(("q_proj", "k_proj", "v_proj")))
        ):
            shapes[f"{name}.bias"] = shape[:1]
        if name.endswith("q_proj"):
            layer = name.removesuffix("self_attn.q_proj")
            shapes[f"{layer}input_layernorm.weight"] = [hidden]
            shapes[f"{layer}post_attention_layernorm.weight"] = [hidden]
            for norm in ("q_norm", "k_norm") if family == "qwen3" else ():
                shapes[f"{layer}self_attn.{norm}.weight"] = [
                    shape[0] // config["num_attention_heads"]
                ]
    return shapes


def model_tensors(config: dict[str, Any]) -> Tensors:
    return random_tensors(model_shapes(config))


def write_tensors(path: Path, tensors: Tensors, dtype: str = "F32") -> None:
    header, data = {}, b""
    for name, (shape, values) in tensors.items():
        packed = struct.pack(f"<{len(values)}{'e' if dtype == 'F16' else 'f'}", *values)
        if dtype == "BF16":
            packed = b"".join(packed[i + 2 : i + 4] for i in range(0, len(packed), 4))
        offsets = [len(data), len(data) + len(packed)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        data += packed
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_tokenizer(folder: Path) -> None:
    """One token for each byte, after three special ones."""
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = [chr(byte) for byte in plain] + [chr(256 + i) for i in range(256 - len(plain))]
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    tokenizer = {
        "added_tokens": [
            {"id": i, "content": text, "special": True} | flags for i, text in enumerate(special)
        ],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {text: i for i, text in enumerate(special + letters)},
            "merges": [],
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


def write_model(folder: Path, variant: str = "llama") -> Path:
    changes, dtype = VARIANTS[variant]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(BASE | changes))
    write_tensors(folder / "model.safetensors", model_tensors(BASE | changes), dtype)
    write_tokenizer(folder)
    return folder


def adapter_tensors(variant: str, targets: list[str], rank: int = 3) -> Tensors:
    shapes = {}
    for name, (outputs, inputs) in linear_shapes(BASE | VARIANTS[variant][0]).items():
        if name.endswith(tuple(targets)):
            shapes[f"base_model.model.{name}.lora_A.weight"] = [rank, inputs]
            shapes[f"base_model.model.{name}.lora_B.weight"] = [outputs, rank]
    return random_tensors(shapes)


def write_adapter(folder: Path, variant: str = "llama") -> Path:
    """An rsLoRA adapter on three kinds of layer and the head."""
    targets = ["k_proj", "o_proj", "gate_proj", "lm_head"]
    config = {"peft_type": "LORA", "r": 3, "lora_alpha": 0.5, "use_rslora": True}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "adapter_config.json").write_text(json.dumps(config | {"target_modules": targets}))
    write_tensors(folder / "adapter_model.safetensors", adapter_tensors(variant, targets))
    return folder
