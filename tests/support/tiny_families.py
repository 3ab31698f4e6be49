"""A small checkpoint of each family, with a config in the form of its published ones.

The names and shapes of the tensors are those that transformers and PEFT wrote, as
tests/reference/families.py recorded them. The values come from seeds.
"""

import copy
import functools
import json
from pathlib import Path
from typing import Any

import tiny_models

Config = dict[str, Any]

BASE: Config = tiny_models.BASE | {"bos_token_id": 1, "pad_token_id": 0, "num_hidden_layers": 4}
WINDOW = 7  # the sequences of the tests are longer
ALTERNATING = ["sliding_attention", "full_attention"] * 2
YARN = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 16}
MULTIPLIERS = {
    "attention_multiplier": 0.25,
    "embedding_multiplier": 3,
    "residual_multiplier": 0.4,
    "logits_scaling": 1.5,
}
MINISTRAL3 = {
    "head_dim": 16,
    "rope_parameters": YARN
    | {"rope_theta": 100.0, "mscale": 1.0, "mscale_all_dim": 0.5, "llama_4_scaling_beta": 0.3},
}
GEMMA3 = {
    "head_dim": 16,
    "query_pre_attn_scalar": 12,
    "sliding_window": WINDOW,
    "sliding_window_pattern": 2,
    "rope_theta": 1000.0,
    "rope_local_base_freq": 50.0,
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    "final_logit_softcapping": 3.0,
}
GEMMA4 = {
    "num_hidden_layers": 6,
    "head_dim": 8,
    "global_head_dim": 16,
    "sliding_window": WINDOW,
    "layer_types": ["sliding_attention", "full_attention"] * 3,
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 50.0},
        "full_attention": {
            "rope_type": "proportional",
            "partial_rotary_factor": 0.25,
            "rope_theta": 1000.0,
        },
    },
    "final_logit_softcapping": 3.0,
    "num_kv_shared_layers": 0,
    "hidden_size_per_layer_input": 0,
}
GEMMA4_SMALL = GEMMA4 | {  # as E2B
    "hidden_size_per_layer_input": 8,
    "vocab_size_per_layer_input": 300,
    "num_kv_shared_layers": 4,
    "use_double_wide_mlp": True,
    "num_key_value_heads": 1,
}
GEMMA4_LARGE = GEMMA4 | {"attention_k_eq_v": True, "num_global_key_value_heads": 1}  # as 31B
QWEN35 = {
    "head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_conv_kernel_dim": 4,
    "full_attention_interval": 3,
    "rms_norm_eps": 1e-3,  # the norm of a head that reads almost nothing magnifies all rounding
    "attn_output_gate": True,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 100.0,
        "partial_rotary_factor": 0.5,
        "mrope_interleaved": True,
        "mrope_section": [2, 1, 1],
    },
}
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 12}
QWEN35_VISION = {
    "depth": 1,
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_heads": 2,
    "out_hidden_size": 24,
    "patch_size": 2,
    "num_position_embeddings": 4,
}
VISION = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 8,
    "patch_size": 2,
}


def text(model_type: str, *changes: Config, **more: Any) -> Config:
    return functools.reduce(dict.__or__, changes, BASE) | more | {"model_type": model_type}


def longrope(pairs: int) -> Config:
    factors = [1 + i / 4 for i in range(pairs)]
    return {"type": "longrope", "short_factor": factors, "long_factor": [f**3 for f in factors]}


FAMILIES: dict[str, Config] = {
    "granite4": text(
        "granitemoehybrid",
        MULTIPLIERS,
        layer_types=["attention"] * 4,
        num_local_experts=0,
        num_experts_per_tok=0,
        shared_intermediate_size=36,
        position_embedding_type="rope",
        mamba_n_heads=4,
        tie_word_embeddings=True,
    ),
    "granite": text("granite", MULTIPLIERS, attention_bias=True, mlp_bias=True),
    "mistral": text("mistral", sliding_window=WINDOW, head_dim=8),
    "ministral": text("ministral", sliding_window=WINDOW, head_dim=8, layer_types=ALTERNATING),
    "ministral3": text("ministral3", MINISTRAL3),
    "ministral3-multimodal": {
        "model_type": "mistral3",
        "text_config": text("ministral3", MINISTRAL3, tie_word_embeddings=False),
        "vision_config": VISION | {"model_type": "pixtral", "head_dim": 4},
        "image_token_index": 300,
        "tie_word_embeddings": False,
    },
    "smollm3": text("smollm3"),
    "smollm3-windows": text(
        "smollm3", no_rope_layers=[1, 0, 1, 0], use_sliding_window=True, sliding_window=WINDOW
    ),
    "phi3": text(
        "phi3",
        sliding_window=WINDOW,
        auto_map={"AutoModelForCausalLM": "modeling_phi3.Phi3ForCausalLM"},
    ),
    "phi4-mini": text(
        "phi3",
        auto_map={},
        hidden_size=32,
        partial_rotary_factor=0.75,
        rope_scaling=longrope(3),
        original_max_position_embeddings=96,
        max_position_embeddings=1024,
        tie_word_embeddings=True,
    ),
    "olmo3": text(
        "olmo3",
        sliding_window=WINDOW,
        rope_theta=500000,
        rope_scaling=YARN | {"attention_factor": 1.2, "beta_fast": 2, "beta_slow": 0.01},
    ),
    "gemma2": text(
        "gemma2",
        head_dim=16,
        query_pre_attn_scalar=4,
        sliding_window=WINDOW,
        attn_logit_softcapping=2.0,
        final_logit_softcapping=3.0,
    ),
    "gemma3": text("gemma3_text", GEMMA3, attn_logit_softcapping=2.0),
    "gemma3-multimodal": {
        "model_type": "gemma3",
        "text_config": text("gemma3_text", GEMMA3),
        "vision_config": VISION | {"model_type": "siglip_vision_model"},
        "mm_tokens_per_image": 4,
    },
    "gemma4-small": text("gemma4_text", GEMMA4_SMALL),
    "gemma4-large": text("gemma4_text", GEMMA4_LARGE),
    "gemma4-multimodal": {
        "model_type": "gemma4",
        "text_config": text("gemma4_text", GEMMA4_SMALL),
        "vision_config": VISION
        | {
            "model_type": "gemma4_vision",
            "num_key_value_heads": 2,
            "head_dim": 4,
            "position_embedding_size": 4,
        },
    },
    "gemma4-unified": {
        "model_type": "gemma4_unified",
        "text_config": text("gemma4_unified_text", GEMMA4_LARGE),
    },
    "qwen2-windows": text(
        "qwen2", use_sliding_window=True, sliding_window=WINDOW, max_window_layers=2
    ),
    "qwen3-yarn": text("qwen3", head_dim=16, rope_scaling=YARN | {"truncate": False}),
    "qwen3.5": {
        "model_type": "qwen3_5",
        "text_config": text("qwen3_5_text", QWEN35, tie_word_embeddings=True),
        "vision_config": QWEN35_VISION,
        "tie_word_embeddings": True,
    },
    "qwen3.5-moe": text("qwen3_5_moe_text", QWEN35, EXPERTS, shared_expert_intermediate_size=10),
    "qwen3-moe": text("qwen3_moe", EXPERTS, head_dim=8, mlp_only_layers=[1], norm_topk_prob=False),
    "qwen3-moe-throughout": text("qwen3_moe", EXPERTS, head_dim=8, norm_topk_prob=True),
    "lfm2": text(
        "lfm2",
        full_attn_idxs=[1, 2],
        block_ff_dim=50,
        block_multiple_of=8,
        block_ffn_dim_multiplier=1.1,
        conv_bias=True,
    ),
    "gemma4-moe": text(
        "gemma4_text", GEMMA4_LARGE, EXPERTS, enable_moe_block=True, top_k_experts=2
    ),
    "gpt-oss": text(
        "gpt_oss",
        hidden_size=32,
        intermediate_size=32,
        head_dim=8,
        sliding_window=WINDOW,
        num_local_experts=5,
        num_experts_per_tok=3,
        swiglu_limit=1.5,
        rope_scaling=YARN | {"truncate": False},
    ),
}
WITH_EXPERTS = ("qwen3.5-moe", "qwen3-moe", "qwen3-moe-throughout", "gemma4-moe", "gpt-oss")

# On every linear layer of the text model, with other ranks and alphas on some.
ADAPTER: Config = {
    "peft_type": "LORA",
    "task_type": "CAUSAL_LM",
    "r": 3,
    "lora_alpha": 0.75,
    "target_modules": r"model\.(language_model\.)?(layers\..*(proj|linear|gate)|.*layer_.*ion)",
    "rank_pattern": {"layers.1.self_attn.o_proj": 5, "o_proj": 2, r"qkv_.*|input_linear": 4},
    "alpha_pattern": {r"layers\.[02]\..*": 0.25},
}


def adapter_config(family: str) -> Config:
    """A copy, since PEFT changes what it is given."""
    return copy.deepcopy(ADAPTER | own_targets(family))


def own_targets(family: str) -> Config:
    """PEFT adapts experts, and a router that is no nn.Linear, through `target_parameters`."""
    linear = r".*(proj|proj_\w+|_gate|\.w\d)"
    if family in ("qwen3.5", "lfm2"):
        return {"target_modules": r"model\.(language_model\.)?layers\." + linear}
    if family not in WITH_EXPERTS:
        return {}
    if family.startswith("qwen3-moe"):  # there PEFT takes an MLP's names for the experts'
        linear = ".*self_attn.*proj"
    parameters = ["experts.gate_up_proj", "experts.down_proj", "mlp.gate.weight"]
    return {
        "target_modules": r"model\.layers\." + linear,
        "target_parameters": parameters[1:] if family == "qwen3.5-moe" else parameters,
        "rank_pattern": {"o_proj": 2, "layers.2.*experts.down_proj": 2},
    }


def write_config(folder: Path, family: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(FAMILIES[family]))
    tiny_models.write_tokenizer(folder)
    return folder


@functools.cache
def recorded() -> dict[str, Any]:
    return json.loads((Path(__file__).parents[1] / "fixtures" / "families.json").read_text())


def tensors_of(shapes: dict[str, list[int]]) -> tiny_models.Tensors:
    """A name such as "layers.{0,2}.norm" stands for those of several layers."""
    whole = {}
    for name, shape in shapes.items():
        start, _, rest = name.partition("{")
        layers, _, end = rest.partition("}")
        whole |= {start + layer + end: shape for layer in layers.split(",")}
    return tiny_models.random_tensors(whole)


def write_model(folder: Path, family: str, shapes: dict[str, list[int]] | None = None) -> Path:
    tensors = tensors_of(shapes or recorded()[family]["model"])
    tiny_models.write_tensors(write_config(folder, family) / "model.safetensors", tensors, "BF16")
    return folder


def write_adapter(folder: Path, family: str, shapes: dict[str, list[int]] | None = None) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "adapter_config.json").write_text(json.dumps(adapter_config(family)))
    tensors = tensors_of(shapes or recorded()[family]["adapter"])
    tiny_models.write_tensors(folder / "adapter_model.safetensors", tensors)
    return folder
