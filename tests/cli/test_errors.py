"""Bad input gives one line that names the cause."""

import json
import socket

import pytest
import tiny_models
from program import error, results, write_rows


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "gemma"}, 'model_type = "gemma" is not supported'),
        ({"architectures": ["LlamaForSequenceClassification"]}, "SequenceClassification"),
        ({"hidden_act": "gelu"}, "hidden_act"),
        ({"rope_scaling": {"rope_type": "dynamic", "factor": 4}}, '"dynamic" is not supported'),
        ({"rope_parameters": {"rope_type": "dynamic"}}, '"dynamic" is not supported'),
        ({"rope_parameters": {"mrope_section": [1, 2]}}, "mrope_section"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"use_sliding_window": True}, "use_sliding_window"),
        ({"layer_types": ["full_attention", "sliding_attention"]}, "sliding_attention"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"num_key_value_heads": 3}, "not a multiple of 3"),
        ({"num_attention_heads": 0}, "heads is 0"),
        ({"hidden_size": "24"}, "'hidden_size' must be an integer"),
        ({"eos_token_id": 300}, "token id 300"),
        ({"intermediate_size": 41}, "has shape [24, 40], but the config needs [24, 41]"),
        ({"num_hidden_layers": 3}, "has no tensor 'model.layers.2."),
        ({"num_hidden_layers": 1}, "is no part of the model"),
        ({"tie_word_embeddings": True}, "lm_head.weight differs"),
    ],
)
def test_a_config_that_we_would_get_wrong_is_refused(model, tokens, changes, cause):
    edit(model / "config.json", **changes)
    assert cause in error("score", "--model", model, "--data", tokens)


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("model.safetensors", lambda data: data[:-100], "truncated"),
        ("model.safetensors", lambda data: data[:5], "truncated"),
        ("model.safetensors", lambda data: data[:20] + b"\xff" * 20 + data[40:], "JSON"),
        ("model.safetensors", lambda data: data[:-2000] + b"\xff" * 2000, "not finite"),
        ("config.json", lambda data: data[:-10], "not valid JSON"),
    ],
)
def test_a_damaged_file_is_named(model, tokens, name, damage, cause):
    (model / name).write_bytes(damage((model / name).read_bytes()))
    message = error("score", "--model", model, "--data", tokens)
    assert cause in message
    assert name in message


@pytest.mark.parametrize("command", ["score", "sample"])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"tokens": [1, 300]}, "line 2: token id 300 at position 1 is out of range"),
        ({"tokens": [1] * 129}, "line 2: 129 tokens are longer than the model's context of 128"),
        ({"tokens": []}, "line 2: there are no tokens"),
        ({"tokens": [1.5]}, "must be an integer"),
        ({"prompt": "hi"}, "choose a chat renderer by name: "),
    ],
)
def test_a_bad_row_is_named(tmp_path, model, command, row, cause):
    data = write_rows(tmp_path / "rows.jsonl", [{"tokens": [1, 2]}, row])
    assert cause in error(command, "--model", model, "--data", data)


@pytest.mark.parametrize(
    "changes",
    [
        {"use_dora": True},
        {"lora_alpha": None},
        {"lora_alpha": 0},
        {"bias": "all"},
        {"lora_bias": True},
        {"fan_in_fan_out": True},
        {"rank_pattern": {"k_proj": 0}},
        {"alpha_pattern": {"(": 2}},
        {"modules_to_save": ["norm"]},
        {"init_lora_weights": "pissa"},
        {"layer_replication": [[0, 2]]},
        {"trainable_token_indices": [1]},
        {"alora_invocation_tokens": [1]},
        {"ensure_weight_tying": True},
        {"peft_type": "IA3"},
        {"target_modules": ["k_proj", "embed_tokens"]},
        {"target_modules": "(k_proj"},
        {"target_modules": "(.*)*(.*)*(.*)*[!?]"},
        {"an_option_of_the_future": 1},
    ],
)
def test_a_peft_option_that_changes_the_maths_is_refused(tmp_path, model, tokens, changes):
    adapter = tiny_models.write_adapter(tmp_path / "adapter")
    edit(adapter / "adapter_config.json", **changes)
    message = error("score", "--model", model, "--adapter", adapter, "--data", tokens)
    assert next(iter(changes)) in message


def test_adapter_tensors_that_do_not_match_are_never_skipped(tmp_path, model, tokens):
    adapter = tiny_models.write_adapter(tmp_path / "adapter")
    flags = ["score", "--model", model, "--adapter", adapter, "--data", tokens]
    edit(adapter / "adapter_config.json", target_modules=["k_proj"])
    tensors = tiny_models.adapter_tensors("llama", ["k_proj"])
    for written, cause in [
        ({f"other.{name}": value for name, value in tensors.items()}, "matches no target"),
        (dict(list(tensors.items())[1:]), "has no tensor"),
        (tiny_models.adapter_tensors("llama", ["k_proj"], rank=4), "has shape [4, 24]"),
    ]:
        tiny_models.write_tensors(adapter / "adapter_model.safetensors", written)
        assert cause in error(*flags)
    tiny_models.write_tensors(adapter / "adapter_model.safetensors", tensors)
    assert results(*flags)


def test_a_model_that_cannot_be_had_is_named(tmp_path, tokens):
    flags = ["score", "--data", tokens, "--model"]
    assert "neither a folder nor a hub id" in error(*flags, tmp_path / "none")
    home = str(tmp_path / "home")
    assert "offline" in error(*flags, "some/model", HF_HOME=home, HF_HUB_OFFLINE="1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        message = error(*flags, "some/model", status=1, HF_HOME=home, HF_ENDPOINT=endpoint)
    assert "network" in message


def test_bad_usage_is_named(model, tokens):
    flags = ["sample", "--model", model, "--data", tokens]
    assert "--model is required" in error("score", "--data", tokens)
    assert "cpu, serial, eigen" in error(*flags, "--backend", "gpu")
    assert "temperature must be a number" in error(*flags, "--temperature", "hot")
    assert "top_p is 2" in error(*flags, "--top-p", 2)
    assert "samples is 0" in error(*flags, "--samples", 0)
    assert "threads is -1" in error(*flags, "--threads", -1)
