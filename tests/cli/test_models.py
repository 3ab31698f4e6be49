"""score, sample and merge, against log-probs that transformers and PEFT computed."""

import json
import re
import struct
from pathlib import Path

import pytest
import tiny_models
from program import error, results, write_rows

EXPECTED = json.loads((Path(__file__).parents[1] / "fixtures" / "models.json").read_text())
REAL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def scored(model, data, *flags):
    return results("score", "--model", model, "--data", data, *flags)[0]["logprobs"]


def tensor_bytes(folder):
    data = (folder / "model.safetensors").read_bytes()
    (size,) = struct.unpack("<Q", data[:8])
    header = json.loads(data[8 : 8 + size])
    header.pop("__metadata__", None)
    return {name: data[8 + size :][slice(*info["data_offsets"])] for name, info in header.items()}


@pytest.mark.parametrize("variant", tiny_models.VARIANTS)
def test_every_family_and_option_matches_transformers_and_peft(tmp_path, tokens, variant):
    model = tiny_models.write_model(tmp_path / "model", variant)
    adapter = tiny_models.write_adapter(tmp_path / "adapter", variant)
    adapted = pytest.approx(EXPECTED[f"{variant} adapted"], abs=1e-4)
    assert scored(model, tokens) == pytest.approx(EXPECTED[variant], abs=1e-4)
    for backend in ("cpu", "serial", "eigen"):
        assert scored(model, tokens, "--adapter", adapter, "--backend", backend) == adapted
    results("merge", "--model", model, "--adapter", adapter, "--out", tmp_path / "merged")
    assert scored(tmp_path / "merged", tokens) == adapted


def test_the_real_model_matches_transformers_and_its_own_sampler(tmp_path):
    expected = EXPECTED[REAL]
    data = write_rows(tmp_path / "rows.jsonl", [{"prompt": "What is the capital of France?"}])
    flags = ["--model", REAL, "--data", data]
    replies = results("sample", *flags, "--samples", 2, "--max-tokens", 10, "--top-k", 2)
    assert "Paris" in replies[0]["text"] + replies[1]["text"]

    rows = [{"tokens": reply["prompt_tokens"] + reply["tokens"]} for reply in replies]
    write_rows(data, [{"messages": expected["messages"]}, *rows])
    chat, *rescored = results("score", *flags, "--threads", 1)
    assert chat["tokens"] == expected["tokens"]
    assert chat["logprobs"] == pytest.approx(expected["logprobs"], abs=1e-3)
    for reply, row in zip(replies, rescored, strict=True):
        assert row["logprobs"][-len(reply["tokens"]) :] == reply["logprobs"]


def test_shards_give_the_same_bits(model, tokens):
    expected = scored(model, tokens)
    tensors = tiny_models.model_tensors(tiny_models.BASE)
    shards = {name: f"model-{i % 3}.safetensors" for i, name in enumerate(tensors)}
    for shard in set(shards.values()):
        own = {name: tensor for name, tensor in tensors.items() if shards[name] == shard}
        tiny_models.write_tensors(model / shard, own, "BF16")
    (model / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    (model / "model.safetensors").unlink()
    assert scored(model, tokens) == expected


def test_tied_weights_may_be_stored_as_the_head_alone(tmp_path, tokens):
    model = tiny_models.write_model(tmp_path / "model", "qwen3")
    expected = scored(model, tokens)
    config = json.loads((model / "config.json").read_text())
    tensors = tiny_models.model_tensors(config)
    tensors["lm_head.weight"] = tensors.pop("model.embed_tokens.weight")
    tiny_models.write_tensors(model / "model.safetensors", tensors, "BF16")
    assert scored(model, tokens) == expected
    (model / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": False}))
    assert "embed_tokens" in error("score", "--model", model, "--data", tokens)


def test_a_folder_that_transformers_reads_another_way_is_refused(model, tokens):
    flags = ["score", "--model", model, "--data", tokens]
    tiny_models.write_adapter(model)
    assert "also holds an adapter" in error(*flags)
    (model / "adapter_config.json").unlink()
    for key, value in {
        "transformers_weights": "other.safetensors",
        "configuration_files": ["config.4.0.0.json"],
        "per_layer_config": {"1": {"rms_norm_eps": 1.0}},
    }.items():
        (model / "config.json").write_text(json.dumps(tiny_models.BASE | {key: value}))
        assert key in error(*flags)


def test_merging_a_head_adapter_unties_the_head_and_keeps_the_embeddings(tmp_path):
    model = tiny_models.write_model(tmp_path / "model", "qwen3")
    adapter = tiny_models.write_adapter(tmp_path / "adapter", "qwen3")
    out = tmp_path / "merged"
    merge = ["merge", "--model", model, "--adapter", adapter, "--dtype", "bf16", "--out"]
    results(*merge, out)
    assert json.loads((out / "config.json").read_text())["tie_word_embeddings"] is False
    before, after = tensor_bytes(model), tensor_bytes(out)
    embeddings = "model.embed_tokens.weight"
    assert before[embeddings] == after[embeddings] != after["lm_head.weight"]
    assert "already holds a model" in error(*merge, model)
    assert "holds an adapter" in error(*merge, adapter)
    config = adapter / "adapter_config.json"
    config.write_text(config.read_text().replace("0.5", "1e41"))
    assert "too large" in error(*merge, tmp_path / "overflowed")


def test_samples_come_in_order_and_follow_the_seed(tmp_path, model):
    data = write_rows(
        tmp_path / "rows.jsonl", [{"tokens": [5, 6]}, {"prompt": "hi"}, {"text": "a"}]
    )
    flags = ["sample", "--model", model, "--data", data, "--renderer", "chatml", "--samples", 3]
    limits = ["--max-tokens", 30, *(f"--stop={letter}" for letter in "abcdefghij")]
    replies = results(*flags, *limits)
    assert [reply["row"] for reply in replies] == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert {reply["stop_reason"] for reply in replies} == {"stop", "length"}
    assert any(re.search("[a-j]$", reply["text"]) for reply in replies)
    assert not any(re.search("[a-j].", reply["text"], re.DOTALL) for reply in replies)
    assert replies == results(*flags, *limits, "--threads", 1)
    assert replies != results(*flags, *limits, "--seed", 1)


def test_either_end_token_of_the_generation_config_stops_a_reply(model, tokens):
    flags = ["sample", "--model", model, "--data", tokens, "--max-tokens", 3]
    free = results(*flags)[0]["tokens"]
    (model / "generation_config.json").write_text(json.dumps({"eos_token_id": [0, free[1]]}))
    reply = results(*flags)[0]
    assert (reply["tokens"], reply["stop_reason"]) == (free[:2], "stop")
