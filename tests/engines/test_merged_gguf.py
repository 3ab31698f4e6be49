"""A real llama-server computes a merged GGUF file as we compute its model and adapter."""

import copy
import importlib.util
import json
import re
import shutil
import subprocess
from pathlib import Path

import llama_cpp_peer
import pytest
import tiny_families
import tiny_models
from conftest import CACHE
from merged_gguf import CHATS, merged, train

PROMPTS = [tiny_models.TOKENS[i : i + 9 + 5 * i] for i in range(3)]
YARN = tiny_families.YARN


def edit_config(model, changes):
    config = json.loads((model / "config.json").read_text())
    config.get("text_config", config).update(copy.deepcopy(changes))
    (model / "config.json").write_text(json.dumps(config))
    return model


def assert_close(gaps, limit=1e-3):
    print(gaps)
    assert 0 < gaps[0] < limit
    assert gaps[1] > 10 * limit, "the adapter changes too little to tell"


# Each adapter is also on the head, which is tied in some.
@pytest.mark.parametrize("variant", sorted(set(tiny_models.VARIANTS) - {"qwen3-biases"}))
def test_each_variant(tmp_path, variant):
    model = tiny_models.write_model(tmp_path / "model", variant)
    with merged(tmp_path, model, tiny_models.write_adapter(tmp_path / "adapter", variant)) as both:
        assert_close(both.gaps(PROMPTS))


# The tiny configs with what llama.cpp fixes, and with other kinds of RoPE.
FAMILIES = [
    ("granite4", {}),
    ("granite4", {"position_embedding_type": "nope"}),
    ("granite", {"rope_scaling": YARN | {"truncate": False, "beta_fast": 2, "beta_slow": 0.01}}),
    ("mistral", {"sliding_window": None}),
    ("mistral", {"sliding_window": 40}),
    ("ministral", {"sliding_window": 40}),
    ("ministral3", {}),
    ("ministral3-multimodal", {}),
    ("smollm3", {}),
    ("phi3", {"sliding_window": None}),
    ("phi4-mini", {}),
    ("olmo3", {"rope_scaling": YARN | {"attention_factor": 1.5}}),
    ("olmo3", {"rope_scaling": None, "tie_word_embeddings": True}),
    ("gemma2", {"query_pre_attn_scalar": 16}),
    ("gemma3", {"query_pre_attn_scalar": 16}),
    ("gemma3-multimodal", {"query_pre_attn_scalar": 16}),
    ("gemma4-small", {}),
    ("gemma4-large", {}),
    ("gemma4-multimodal", {}),
    ("gemma4-unified", {}),
    ("gemma4-moe", {"top_k_experts": 6}),  # or rounding could choose other experts
    ("qwen2-windows", {"sliding_window": 40}),
    ("qwen3-yarn", {"rope_scaling": YARN}),
    ("qwen3-moe-throughout", {}),
    ("qwen3.5", {}),
    ("qwen3.5-moe", {}),
    ("lfm2", {"conv_bias": False}),
]


@pytest.mark.parametrize(("family", "changes"), FAMILIES)
def test_each_family(tmp_path, family, changes):
    shapes = tiny_families.recorded()[family]["model"]
    gone = "lm_head" if "tie_word_embeddings" in changes else "conv.*bias"
    shapes = {name: shape for name, shape in shapes.items() if not re.search(gone, name)}
    model = edit_config(tiny_families.write_model(tmp_path / "model", family, shapes), changes)
    with merged(tmp_path, model, tiny_families.write_adapter(tmp_path / "adapter", family)) as both:
        # Its GELU is a table of halves.
        assert_close(both.gaps(PROMPTS), 1e-2 if "gemma" in family else 1e-3)
        if changes.get("sliding_window"):
            assert "context is the window of 40 tokens" in both.said
            with pytest.raises(AssertionError, match="exceeds the available context"):
                both.post("completion", prompt=tiny_models.TOKENS, n_predict=1)


def test_longrope_has_the_factors_of_the_chosen_context(tmp_path):
    model = tiny_families.write_model(tmp_path / "model", "phi4-mini")
    adapter = tiny_families.write_adapter(tmp_path / "adapter", "phi4-mini")
    with merged(tmp_path, model, adapter, "--context", 200) as both:
        assert both.gaps(PROMPTS)[0] > 0.01
        both.policy.append("--set=context=200")
        assert_close(both.gaps(PROMPTS))


@pytest.mark.parametrize(("dtype", "share"), [("f16", 0.02), ("bf16", 0.1)])
@pytest.mark.parametrize("family", ["granite4", "qwen3.5-moe"])
def test_narrow_types(tmp_path, family, dtype, share):
    from gguf import GGUFReader

    model = tiny_families.write_model(tmp_path / "model", family)
    edit_config(model, {"num_experts_per_tok": 6})  # or rounding could choose other experts
    adapter = tiny_families.write_adapter(tmp_path / "adapter", family)
    with merged(tmp_path, model, adapter, "--dtype", dtype) as both:
        types = {tensor.name: tensor.tensor_type.name for tensor in GGUFReader(both.file).tensors}
        assert (types["token_embd.weight"], types["output_norm.weight"]) == (dtype.upper(), "F32")
        gaps = both.gaps(PROMPTS)
        print(gaps)
        assert gaps[0] < share * gaps[1]


def test_the_end_tokens(tmp_path):
    """None of these has a name that llama.cpp knows."""
    model = edit_config(tiny_models.write_model(tmp_path / "model"), {"eos_token_id": [40, 41]})
    adapter = tiny_models.write_adapter(tmp_path / "adapter")
    (adapter / "chat_template.jinja").write_text(
        "{% for m in messages %}{{ m.role + ': ' + m.content }}<|im_start|>{% endfor %}"
        "{% if add_generation_prompt %}assistant: {% endif %}"
    )
    with merged(tmp_path, model, adapter) as both:
        both.assert_same_prompts(CHATS)
        assert [token for token in (1, 39, 40, 41, 42) if both.stops_at(token)] == [1, 40, 41]


TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "add",
            "description": "Adds.",
            "parameters": {"type": "object", "properties": {"a": {"type": "integer"}}},
        },
    }
]
ADD = {"id": "1", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}
CALL = [
    {"role": "assistant", "content": "", "tool_calls": [ADD]},
    {"role": "tool", "content": "2", "tool_call_id": "1"},
]


@pytest.mark.parametrize("renderer", ["chatml", "qwen2.5", "qwen3", "llama3", "llama3.1"])
def test_a_tuned_base_has_its_adapters_template(tmp_path, renderer):
    """Its replies end with the model's end of text, and not with the template's end of turn."""
    model = tiny_models.write_model(tmp_path / "model")
    edit_config(model, {"eos_token_id": 0, "max_position_embeddings": 1024})
    markers = ["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
    (model / "tokenizer_config.json").write_text(json.dumps({"extra_special_tokens": markers}))
    with merged(tmp_path, model, train(tmp_path, model, f"renderer={renderer}")) as both:
        assert 0 in both.assert_same_prompts(CHATS)[2]
        both.assert_same_prompts([*CHATS, CHATS[0] + CALL], TOOLS)
        assert both.stops_at(0)


# Published templates of our families, as TRL keeps them.
TEMPLATES = """gemma gemma3 gemma4 lfm2 lfm2_2_5 llama3 llama3_1 llama3_2 mistral mistral_v3
olmo3_instruct olmo3_think phi3 phi3_5 phi4 phi4_mini qwen2 qwen2_5 qwen3 qwen3_5_nothink
qwen3_5_think qwen3_instruct_2507 qwen3_thinking_2507 smollm2""".split()


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_published_template_gives_our_prompts(tmp_path, name):
    model = tiny_models.write_model(tmp_path / "model")
    edit_config(model, {"max_position_embeddings": 1024})
    templates = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates"
    shutil.copy(templates / f"{name}.jinja", model / "chat_template.jinja")
    roles = {"bos_token": "<|im_start|>", "eos_token": "<|endoftext|>"}
    (model / "tokenizer_config.json").write_text(json.dumps(roles))
    with merged(tmp_path, model, tiny_models.write_adapter(tmp_path / "adapter")) as both:
        both.assert_same_prompts(CHATS[::2])


@pytest.mark.parametrize(
    "model", ["HuggingFaceTB/SmolLM2-135M-Instruct", "ibm-granite/granite-4.0-350m"]
)
def test_a_real_model(tmp_path, model):
    with merged(tmp_path, model, train(tmp_path, model)) as both:
        assert "warning" not in both.said
        assert_close(both.gaps(both.assert_same_prompts(CHATS), 16), 1e-2)
        both.assert_same_prompts(CHATS[:1], TOOLS if "granite" in model else None)
        chat = {"messages": [{"role": "user", "content": "Say owl."}]}
        [ours] = both.ours("sample", [chat], *both.policy, "--temperature", 0, "--max-tokens", 24)
        [theirs] = both.post("v1/chat/completions", **chat, temperature=0, max_tokens=24)["choices"]
        assert (theirs["message"]["content"], theirs["finish_reason"]) == (ours["text"], "stop")

        quantize = Path(llama_cpp_peer.find_server(CACHE)).with_name("llama-quantize")
        if quantize.exists():
            command = [quantize, both.file, tmp_path / "small.gguf", "q8_0", "1"]
            subprocess.run(command, check=True, capture_output=True)
            (tmp_path / "small.gguf").unlink()
