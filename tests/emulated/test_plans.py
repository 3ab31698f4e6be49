"""The programs' plans for a GPU's memory, against the peak of an emulation that only counts."""

import json
import math
import os
import random
import re
import struct

import program
import pytest
import tiny_models
from client import Client, batch, datum
from serving import Server

KEYS = ["hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"]
KEYS += ["num_key_value_heads", "head_dim", "vocab_size"]
SHAPES = {
    "small": [256, 768, 12, 4, 2, 128, 20000],
    "teacher": [1024, 3072, 12, 4, 2, 128, 20000],
    "Qwen3-0.6B": [1024, 3072, 28, 16, 8, 128, 151936],
    "Qwen3-4B": [2560, 9728, 36, 32, 8, 128, 151936],
}


def write_model(folder, name):
    """Its weights are a hole in the file."""
    config = tiny_models.BASE | dict(zip(KEYS, SHAPES[name], strict=True))
    config |= {"model_type": "qwen3", "tie_word_embeddings": True}
    config |= {"max_position_embeddings": 262144}
    header, end = {}, 0
    for tensor, shape in tiny_models.model_shapes(config).items():
        start, end = end, end + 2 * math.prod(shape)
        header[tensor] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    model = folder / name
    model.mkdir()
    (model / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text)
    os.truncate(model / "model.safetensors", 8 + len(text) + end)
    (model / "config.json").write_text(json.dumps(config))
    tiny_models.write_tokenizer(model)
    return model


def write_prompts(folder, count, length, shared=0):
    draw = random.Random(0)
    prefix = draw.choices(range(3, 259), k=shared)
    rows = [
        {"tokens": prefix + draw.choices(range(3, 259), k=length - shared)} for _ in range(count)
    ]
    return program.write_rows(folder / "rows.jsonl", rows)


@pytest.fixture
def counts(tmp_path, monkeypatch):
    """Sets the GPU's size, and gives a function for the sums of its engines' counts."""

    def on_gpu(megabytes):
        monkeypatch.setenv("COHORT_EMULATED_MB", str(megabytes))
        monkeypatch.setenv("COHORT_EMULATED_COUNTS", str(tmp_path / "counts.jsonl"))
        return lambda key: sum(row[key] for row in program.read_rows(tmp_path / "counts.jsonl"))

    return on_gpu


def train(folder, name, *settings, prompts=16, length=256, shared=0):
    """Two steps with replies of `max_tokens`. It gives the sizes that the run says it chose."""
    usual = ["steps=2", f"prompts_per_step={prompts}", "ignore_eos=true", "reward=regex:.?"]
    done = program.run(
        *["train", "--backend", "cuda", "--model", write_model(folder, name)],
        *["--data", write_prompts(folder, prompts, length, shared), "--out", folder / "run"],
        *(f"--set={setting}" for setting in [*usual, "advantage=reinforce", *settings]),
    )
    assert done.returncode == 0, done.stderr
    said = re.search(r"(\d+) tokens in a micro-batch, (\d+) in the KV cache", done.stderr)
    return {
        "micro_batch": int(said[1]),
        "cache": int(said[2]),
        "reused": "reused 100%" in done.stderr,
    }


@pytest.mark.parametrize(
    "settings",
    [
        ["max_tokens=64"],
        ["max_tokens=64", "model_mode=fp32", "kl=k3:coefficient=0.1", "updates_per_rollout=2"],
        ["max_tokens=600", "test_fraction=0.1"],
        ["mode=sft"],
    ],
    ids=" ".join,
)
def test_a_run_uses_most_of_its_share_and_no_more(tmp_path, counts, settings):
    counted = counts(1500)
    # A long shared prefix makes the largest micro-batches.
    sizes = {"length": 5000, "shared": 4500} if "mode=sft" in settings else {}
    train(tmp_path, "small", *settings, **sizes)
    # The plan adds a pass's widest temporaries to its activations, and long rows never have both.
    assert (0.4 if sizes else 0.55) * 1500e6 < counted("peak_bytes") <= 0.85 * 1500e6


def test_a_gpus_micro_batches_save_most_of_an_updates_launches(tmp_path, counts):
    counts(80000)
    for folder, settings in [("own", []), ("cpu", ["micro_batch_tokens=768"])]:
        (tmp_path / folder).mkdir()
        assert train(tmp_path / folder, "small", "max_tokens=64", *settings)["reused"]
    own, cpus = program.read_rows(tmp_path / "counts.jsonl")
    assert 0 < own["launches_after_decoding"] < cpus["launches_after_decoding"] / 4


def test_a_budget_holds_on_a_gpu(tmp_path, counts):
    counted = counts(80000)
    assert train(tmp_path, "small", "max_tokens=64", "memory_mb=900")["micro_batch"] > 768
    assert 0.6 * 900e6 < counted("peak_bytes") <= 900e6


def test_a_teacher_has_its_room(tmp_path, counts):
    counted = counts(2500)
    teacher = f"teacher={write_model(tmp_path, 'teacher')}"
    train(tmp_path, "small", "max_tokens=64", "advantage=on_policy_distill", teacher)
    assert 0.5 * 2500e6 < counted("peak_bytes") <= 0.85 * 2500e6


def test_rows_that_might_fill_a_long_context_are_not_refused(tmp_path, counts):
    counted = counts(1500)
    chosen = train(tmp_path, "small", "max_tokens=64", "streaming=true", "shuffle=false")
    assert chosen["micro_batch"] >= 2048 and chosen["cache"] > 16 * (256 + 8 * 64)
    assert counted("peak_bytes") <= 0.85 * 1500e6


def test_a_model_that_nearly_fills_the_gpu_still_trains(tmp_path, counts):
    counted = counts(420)
    chosen = train(tmp_path, "teacher", "max_tokens=8", prompts=2, length=16)
    assert chosen["cache"] == 2 * (16 + 8 * 8) and 0.85 * 420e6 < counted("peak_bytes") <= 420e6


def test_sample_fills_the_gpu_with_its_cache(tmp_path, counts):
    counted = counts(3000)
    flags = ["--model", write_model(tmp_path, "small"), "--data", write_prompts(tmp_path, 256, 500)]
    program.results("sample", "--backend=cuda", *flags, "--samples=4", "--max-tokens=16")
    assert 0.5 * 3000e6 < counted("peak_bytes") <= 0.85 * 3000e6


def test_the_server_stays_within_its_budget(tmp_path, counts):
    counted = counts(2000)
    with Server(tmp_path, write_model(tmp_path, "small"), backend="cuda") as server:
        client = Client(server)
        model = client.model()
        client.sample(model.snapshot(), {"max_tokens": 80}, num_samples=256)
        model.run(
            "forward_backward", forward_backward_input=batch([datum(i, 500) for i in range(8)])
        )
        model.optimize()
        assert server.metric("cohort_passes_total") == 2
    assert 0.4 * 2000e6 < counted("peak_bytes") <= 0.75 * 2000e6


@pytest.mark.slow
@pytest.mark.parametrize("megabytes", [24000, 80000])
@pytest.mark.parametrize(("name", "reply"), [("Qwen3-0.6B", 256), ("Qwen3-4B", 4096)])
def test_real_shapes_fit(tmp_path, counts, megabytes, name, reply):
    counted = counts(megabytes)
    chosen = train(tmp_path, name, f"max_tokens={reply}", "steps=1")
    peak, launches = counted("peak_bytes"), counted("launches_after_decoding")
    print(f"{name} on {megabytes} MB: {chosen}, a peak of {peak // 10**6} MB, {launches} launches")
    assert 0.7 * megabytes * 1e6 < peak <= 0.85 * megabytes * 1e6
    assert chosen["micro_batch"] >= 4096
    # The short replies' activations take about 50 GB.
    assert chosen["reused"] == (reply == 256 and megabytes == 80000)
