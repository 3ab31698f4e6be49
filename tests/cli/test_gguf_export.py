"""`merge --out FILE.gguf` writes one file, or says why not. tests/engines has llama.cpp load it."""

import json
import struct

import pytest
import tiny_families
import tiny_models
from program import error, run

NUMBERS = {4: "<I", 5: "<i", 6: "<f", 7: "<?"}


def read_gguf(path):
    """The metadata, and the values of the tensors, which must be in f32."""
    data, at = path.read_bytes(), 4
    assert data[:4] == b"GGUF"

    def number(form):
        nonlocal at
        at += struct.calcsize(form)
        return struct.unpack_from(form, data, at - struct.calcsize(form))[0]

    def value(kind):
        if kind == 9:
            inner = number("<I")
            return [value(inner) for _ in range(number("<Q"))]
        return number(f"{number('<Q')}s").decode() if kind == 8 else number(NUMBERS[kind])

    _, tensors, keys = number("<I"), number("<Q"), number("<Q")
    metadata = {value(8): value(number("<I")) for _ in range(keys)}
    places = {}
    for _ in range(tensors):
        name, count = value(8), 1
        for _ in range(number("<I")):
            count *= number("<Q")
        assert number("<I") == 0
        places[name] = count, number("<Q")
    at += -at % 32
    return metadata, {
        name: struct.unpack_from(f"<{count}f", data, at + offset)
        for name, (count, offset) in places.items()
    }


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def flags(tmp_path):
    model = tiny_models.write_model(tmp_path / "model", "qwen3")
    adapter = tiny_models.write_adapter(tmp_path / "adapter", "qwen3")
    return ["merge", "--model", model, "--adapter", adapter, "--out"]


def test_the_file_has_the_merged_folders_weights_and_template(tmp_path, flags):
    for out in ("merged", "one.gguf"):
        done = run(*flags, tmp_path / out, "--renderer", "chatml")
        assert (done.returncode, done.stderr) == (0, f"wrote {tmp_path / out}\n")
    metadata, tensors = read_gguf(tmp_path / "one.gguf")
    template = (tmp_path / "merged" / "chat_template.jinja").read_text()
    assert metadata["tokenizer.chat_template"] == template
    modelfile = (tmp_path / "one.gguf.Modelfile").read_text()
    assert modelfile.startswith('FROM """./one.gguf"""\nTEMPLATE')
    assert r'{{ "<|im_end|>\n<|im_start|>assistant\n" }}' in modelfile
    assert metadata["tokenizer.ggml.eos_token_id"] == 2
    assert metadata["tokenizer.ggml.tokens"][2::297] == ["<|im_end|>", "[PAD299]"]

    data = (tmp_path / "merged" / "model.safetensors").read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:start])
    places = [entry["data_offsets"] for entry in header.values() if "data_offsets" in entry]
    stored = [struct.unpack_from(f"<{(b - a) // 4}f", data, start + a) for a, b in places]
    assert sorted(tensors.values()) == sorted(stored)
    assert tensors["output.weight"] != tensors["token_embd.weight"]  # the head was tied


def test_what_differs_only_on_some_texts_is_said(tmp_path, flags):
    edit(tmp_path / "model" / "tokenizer.json", normalizer={"type": "NFC"})
    edit(tmp_path / "model" / "config.json", eos_token_id=[0, 1, 2, 35])
    done = run(*flags, tmp_path / "one.gguf")
    assert done.returncode == 0
    for text in ("form NFC", "may not stop at A", "no chat template"):
        assert text in done.stderr


def test_a_template_that_a_modelfile_cannot_say(tmp_path, flags):
    (tmp_path / "adapter" / "chat_template.jinja").write_text(
        "{% for m in messages %}{{ loop.index }} {{ m.role }}: {{ m.content }}<|im_end|>"
        "{% endfor %}{% if add_generation_prompt %}"
        "{{ messages | length + 1 }} assistant: {% endif %}"
    )
    done = run(*flags, tmp_path / "one.gguf")
    assert done.returncode == 0 and "one.gguf.Modelfile is not written" in done.stderr
    assert not (tmp_path / "one.gguf.Modelfile").exists()


@pytest.mark.parametrize(
    ("family", "changes", "cause"),
    [
        ("gpt-oss", {}, "its own YaRN"),
        ("qwen3-yarn", {}, "rope_type yarn and its own beta_fast, beta_slow or truncate"),
        ("qwen3-yarn", {"rope_scaling": tiny_models.LLAMA3}, "rope_type llama3"),
        ("qwen3-moe", {}, "layers that have no experts"),
        ("qwen3-moe-throughout", {"norm_topk_prob": False}, "norm_topk_prob"),
        ("smollm3-windows", {}, "the RoPE that layer 1 has"),
        ("smollm3", {"hidden_act": "gelu_new"}, "the activation gelu"),
        ("gemma3", {}, "attention scaled by 0.288"),
        ("olmo3", {"layer_types": ["full_attention"] + 3 * ["sliding_attention"]}, "layer_types"),
        ("lfm2", {}, "a bias in in_proj"),
    ],
)
def test_a_model_that_llama_cpp_would_compute_otherwise(tmp_path, family, changes, cause):
    model = tiny_families.write_model(tmp_path / "model", family)
    edit(model / "config.json", **changes)
    adapter = tiny_families.write_adapter(tmp_path / "adapter", family)
    assert cause in error(
        "merge", "--model", model, "--adapter", adapter, "--out", model / "a.gguf"
    )
    assert not (model / "a.gguf").exists()


def test_gemma_2_cannot_have_a_head_of_its_own(tmp_path, flags):
    tiny_families.write_model(tmp_path / "model", "gemma2")
    edit(tmp_path / "adapter" / "adapter_config.json", target_modules=["lm_head"])
    head = tiny_models.adapter_tensors("llama", ["lm_head"])
    tiny_models.write_tensors(tmp_path / "adapter" / "adapter_model.safetensors", head)
    assert "an lm_head that is adapted" in error(*flags, tmp_path / "one.gguf")


BYTES = {"type": "ByteLevel", "add_prefix_space": False}
SPLIT = {"type": "Split", "pattern": {"Regex": "[a-z]+"}, "behavior": "Isolated"}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"normalizer": {"type": "NFKC"}}, "the normalizer"),
        ({"pre_tokenizer": BYTES | {"add_prefix_space": True}}, "the pre_tokenizer"),
        ({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [SPLIT, BYTES]}}, "[a-z]+"),
        ({"pre_tokenizer": None, "decoder": {"type": "Fuse"}}, "neither ByteLevel"),
    ],
)
def test_a_tokenizer_that_llama_cpp_lacks(tmp_path, flags, changes, cause):
    edit(tmp_path / "model" / "tokenizer.json", **changes)
    said = error(*flags, tmp_path / "one.gguf")
    assert "llama.cpp has no tokenizer with" in said and cause in said


def test_a_failure_leaves_the_old_file_and_the_inputs(tmp_path, flags):
    out = tmp_path / "out" / "one.gguf"
    out.parent.mkdir()
    out.write_text("old")
    edit(tmp_path / "adapter" / "adapter_config.json", lora_alpha=1e9)
    assert "too large for its type" in error(*flags, out, "--dtype", "f16")
    assert [(file.name, file.read_text()) for file in out.parent.iterdir()] == [("one.gguf", "old")]

    (tmp_path / "link.gguf").symlink_to(tmp_path / "model" / "model.safetensors")
    assert "would overwrite the input" in error(*flags, tmp_path / "link.gguf")
    (tmp_path / "folder.gguf").mkdir()
    assert "not the name of a regular file" in error(*flags, tmp_path / "folder.gguf")
    (tmp_path / "model" / "tokenizer.json").unlink()
    assert "no tokenizer.json" in error(*flags, out)
