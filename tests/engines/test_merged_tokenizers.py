"""A real llama-server cuts text into the ids of each family's tokenizer, from our GGUF file."""

import importlib.util
import json
import re
import runpy
import unicodedata
from pathlib import Path

import pytest
import tiny_models
from merged_gguf import CHATS, merged
from text_corpus import PHRASES
from tokenizer_peer import texts_with
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, processors
from tokenizers import pre_tokenizers as pre
from transformers.integrations.gguf.gguf_tokenizer_mapping import GGUF_PRE_TOKENIZER_SPLITS

# There our own tokenizer is shown to give the ids of these.
PEERS = runpy.run_path(str(Path(__file__).parents[1] / "peers" / "test_tokenizer_families.py"))
TEMPLATES = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates"


def byte_level(folder, name, pattern, begin=None):
    ids, merges, special = PEERS["vocabulary"](name)
    backend = Tokenizer(models.BPE(ids, merges, ignore_merges=bool(begin)))
    split = pre.Split(Regex(GGUF_PRE_TOKENIZER_SPLITS[pattern]), "isolated")
    bytes_only = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.pre_tokenizer, backend.decoder = pre.Sequence([split, bytes_only]), decoders.ByteLevel()
    backend.add_special_tokens(special)
    if begin:
        first = [(begin, ids[begin])]
        backend.post_processor = processors.TemplateProcessing(f"{begin} $A", special_tokens=first)
    else:
        backend.normalizer = normalizers.NFC()
    return PEERS["save"](backend, folder)


def smollm2(folder):
    file = PEERS["published"]("HuggingFaceTB/SmolLM2-135M-Instruct") / "tokenizer.json"
    return PEERS["save"](Tokenizer.from_file(str(file)), folder)


def phi3(folder):
    """As it is published, three tokens leave the spaces after them."""
    PEERS["FAMILIES"]["phi3"](folder)
    file = json.loads((folder / "tokenizer.json").read_text())
    for token in file["added_tokens"]:
        token["rstrip"] = token["content"] not in ("<unk>", "<s>", "<|endoftext|>")
    (folder / "tokenizer.json").write_text(json.dumps(file))
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


BUILDERS = PEERS["FAMILIES"] | {
    "smollm2": smollm2,
    "phi3": phi3,
    "qwen2": lambda folder: byte_level(folder, "qwen2", "qwen2"),
    "llama3": lambda folder: byte_level(folder, "llama-bpe", "llama3", "<|begin_of_text|>"),
}

# A published template, with its first and its end token.
CHAT = {
    "smollm2": ("smollm2", "<|im_start|>", "<|im_end|>"),
    "qwen2": ("qwen2_5", None, "<|im_end|>"),
    "llama3": ("llama3", "<|begin_of_text|>", "<|eot_id|>"),
    "llama2": ("mistral", "<s>", "</s>"),
    "mistral": ("mistral", "<s>", "</s>"),
    "tekken": ("mistral", "<s>", "</s>"),
    "phi3": ("phi3", "<s>", "<|end|>"),
    "gemma4": ("gemma4", "<bos>", "<turn|>"),
    "olmo3": ("olmo3_instruct", None, "<|end_of_text|>"),
}


def is_cased_ascii(text):
    kinds = {unicodedata.category(letter) for letter in text if not letter.isascii()}
    return not kinds & {"Lu", "Lt", "Ll", "Mn", "Mc", "Me"}


def excused(said, text, added):
    """Whether the export has warned of this text."""
    return any(
        warning in said and applies
        for warning, applies in {
            "NFC": not unicodedata.is_normalized("NFC", text),
            "capitals outside ASCII": not is_cased_ascii(text),
            "spaces beside tokens": any(token in text for token in added),
            "only ASCII spaces": re.search(r">\s*[^\S \t\n\r]", text),
            "the sign ▁": "▁" in text,
            "must bring its own": not text.startswith((" ", "▁", "<s>")),
        }.items()
    )


def write_model(folder, peer, family):
    template, begin, end = CHAT.get(family, (None, None, peer.id_to_token(2)))
    if template:
        (folder / "chat_template.jinja").write_text((TEMPLATES / f"{template}.jinja").read_text())
        PEERS["set_keys"](folder, bos_token=begin, eos_token=end)
    sizes = {"hidden_size": 4, "num_attention_heads": 2, "max_position_embeddings": 1024}
    sizes |= {"vocab_size": peer.get_vocab_size() + 3, "eos_token_id": peer.token_to_id(end)}
    config = tiny_models.BASE | sizes | {"tie_word_embeddings": True}
    (folder / "config.json").write_text(json.dumps(config))
    tiny_models.write_tensors(folder / "model.safetensors", tiny_models.model_tensors(config))
    adapter = folder.with_name("adapter")
    adapter.mkdir()
    lora = {"peft_type": "LORA", "r": 1, "lora_alpha": 1, "target_modules": ["q_proj"]}
    (adapter / "adapter_config.json").write_text(json.dumps(lora))
    stems = [f"base_model.model.model.layers.{i}.self_attn.q_proj.lora_" for i in range(2)]
    shapes = {f"{s}{m}.weight": n for s in stems for m, n in (("A", [1, 4]), ("B", [4, 1]))}
    tensors = tiny_models.random_tensors(shapes)
    tiny_models.write_tensors(adapter / "adapter_model.safetensors", tensors)
    return adapter


@pytest.mark.parametrize("family", BUILDERS)
def test_family(tmp_path, family):
    model = tmp_path / "model"
    model.mkdir()
    peer = BUILDERS[family](model)
    added = [token.content for token in peer.get_added_tokens_decoder().values()]
    with merged(tmp_path, model, write_model(model, peer, family)) as both:
        texts = texts_with(added[:12] + added[-6:], 500)
        texts += [" " + text for text in texts[:200]]
        texts = [text for text in texts if not excused(both.said, text, added)]
        wrong = [
            text
            for text in texts
            if both.ids(text) != peer.encode(text, add_special_tokens=False).ids
        ]
        assert len(texts) > 200
        assert not wrong, f"{len(wrong)} of {len(texts)} differ: {min(wrong, key=len)!a}"
        for text in PHRASES[:-1]:
            ids = peer.encode(text, add_special_tokens=False).ids
            pieces = both.post("detokenize", tokens=ids)["content"]
            assert pieces.lstrip() == peer.decode(ids).lstrip()
        if family in CHAT:
            assert ("--reasoning off" in both.said) == (family == "gemma4")
            both.assert_same_prompts(CHATS)
            assert both.stops_at(peer.token_to_id(CHAT[family][2]))
