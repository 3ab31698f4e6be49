"""Each family's whole tokenizer against transformers and the tokenizers library.

Granite's and SmolLM3's files are the published ones. The rest join a real vocabulary to the steps
that transformers' classes and converters give the family.
"""

import base64
import functools
import importlib.util
import json
import os
from pathlib import Path

import llama_cpp_peer
import pytest
from huggingface_hub import snapshot_download
from text_corpus import PHRASES
from tokenizer_peer import assert_answers, continuations, decodings, encodings, texts_with
from tokenizers import AddedToken, Regex, Tokenizer, normalizers
from tokenizers import pre_tokenizers as pre
from transformers import AutoTokenizer, GemmaTokenizer, LlamaTokenizer, TokenizersBackend
from transformers.convert_slow_tokenizer import bytes_to_unicode
from transformers.integrations.gguf import get_gguf_tokenizer
from transformers.integrations.gguf.gguf_tokenizer_mapping import GGUF_PRE_TOKENIZER_SPLITS
from transformers.integrations.mistral.tokenizer import MistralConverter
from transformers.models.qwen3_5.tokenization_qwen3_5 import PRETOKENIZE_REGEX as QWEN3_5_PATTERN
from transformers.tokenization_utils_base import generate_merges

GRANITE = "ibm-granite/granite-4.0-350m"
SMOLLM3 = "HuggingFaceTB/SmolLM3-3B"
CONTROL, USER_DEFINED = 3, 4  # kinds of token in a GGUF file
SEPARATOR = "\n__ggml_vocab_test__\n"


def vocabulary_file(name):
    return llama_cpp_peer.vocabularies(Path(os.environ["COHORT_CACHE"])) / name


@functools.cache
def vocabulary(name):
    """The ids, the merges and the special tokens."""
    fields = get_gguf_tokenizer(str(vocabulary_file(f"{name}.gguf")))[1]
    kinds = dict(zip(fields["tokens"], fields["token_type"], strict=True))
    ids = {token: i for i, token in enumerate(kinds) if not token.startswith("[PAD")}
    special = [token for token in ids if kinds[token] in (CONTROL, USER_DEFINED)]
    if "merges" in fields:
        return ids, [tuple(merge.split(" ")) for merge in fields["merges"]], special
    scores = dict(zip(ids, fields["scores"], strict=False))
    return ids, generate_merges(ids, scores, special), special


def published(model):
    return Path(snapshot_download(model, allow_patterns=["config.json", "*token*.json"]))


def set_keys(folder, **keys):
    path = folder / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def save(backend, folder, **keys):
    TokenizersBackend(tokenizer_object=backend).save_pretrained(folder)
    set_keys(folder, **keys)
    return backend


def sentencepiece(name, folder, legacy, rstrip=False):
    ids, merges, special = vocabulary(name)
    backend = LlamaTokenizer(ids, merges, add_bos_token=True).backend_tokenizer
    added = [AddedToken(token, normalized=False, rstrip=rstrip) for token in special]
    backend.add_special_tokens([token for token in added if token.content != "<s>"])
    if legacy:
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        backend.normalizer, backend.pre_tokenizer = normalizers.Sequence(steps), None
    keys = {"legacy": False, "add_bos_token": True, "add_prefix_space": None if legacy else True}
    return save(backend, folder, tokenizer_class="LlamaTokenizer", **keys)


def gemma(folder, add_runs):
    ids, merges, special = vocabulary("gemma-4")
    peer = GemmaTokenizer(ids, merges, add_bos_token=True, extra_special_tokens=special)
    if add_runs:  # Gemma 3 also has its runs of white space and its HTML tags as added tokens.
        runs = list(ids)[ids["\n"] : ids["<0x00>"]]
        peer.add_tokens([AddedToken(token, normalized=False) for token in runs])
    peer.save_pretrained(folder)
    return peer.backend_tokenizer


def on_granite(folder, pattern=None, **flags):
    """Granite has the vocabulary of Phi-4 and Olmo 3."""
    backend = Tokenizer.from_file(str(published(GRANITE) / "tokenizer.json"))
    if pattern:
        backend.pre_tokenizer[0] = pre.Split(Regex(pattern), "isolated")
    markers = ["<|im_start|>", "<|im_end|>"]
    backend.add_special_tokens([AddedToken(text, normalized=False, **flags) for text in markers])
    return save(backend, folder, tokenizer_class="GPT2Tokenizer", add_prefix_space=False)


def tekken(folder, pattern=GGUF_PRE_TOKENIZER_SPLITS["tekken"]):
    """Granite's words in Tekken's layout, through transformers' converter."""
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    file = json.loads((published(GRANITE) / "tokenizer.json").read_text())
    words = [bytes([byte]) for byte in range(256)]
    words += [bytes(map(byte_of.get, word)) for word in list(file["model"]["vocab"])[256:100256]]
    special = ["<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[TOOL_CALLS]"]
    source = {
        "config": {"pattern": pattern, "default_num_special_tokens": 1000},
        "vocab": [{"token_bytes": base64.b64encode(word).decode()} for word in words],
        "special_tokens": [{"rank": i, "token_str": text} for i, text in enumerate(special)],
    }
    (folder / "source.json").write_text(json.dumps(source))
    backend = MistralConverter(str(folder / "source.json")).converted()
    return save(backend, folder, tokenizer_class="LlamaTokenizerFast", add_prefix_space=True)


FAMILIES = {
    "llama2": lambda folder: sentencepiece("llama-spm", folder, legacy=True),
    "mistral": lambda folder: sentencepiece("llama-spm", folder, legacy=False),
    "phi3": lambda folder: sentencepiece("phi-3", folder, legacy=True, rstrip=True),
    "gemma3": lambda folder: gemma(folder, add_runs=True),
    "gemma4": lambda folder: gemma(folder, add_runs=False),
    "tekken": tekken,
    "olmo3": on_granite,
    "phi4": lambda folder: on_granite(folder, lstrip=True, rstrip=True),
    "phi4_mini": lambda folder: on_granite(
        folder, GGUF_PRE_TOKENIZER_SPLITS["gpt-4o"], rstrip=True
    ),
    "qwen3_5": lambda folder: on_granite(folder, QWEN3_5_PATTERN),
}
RECORDED = {"llama2": "llama-spm", "phi3": "phi-3", "gemma3": "gemma-4", "gemma4": "gemma-4"}


def texts_for(peer):
    added = [token.content for token in peer.get_added_tokens_decoder().values()]
    return texts_with(added[:12] + added[-6:], 2000)


def all_cases(peer):
    texts = texts_for(peer)
    runs = [unit * 50_000 for unit in ["ab", " ", "\n", "7", "語", "the cat "]]
    cases = encodings(peer, texts + runs) + encodings(peer, texts, True)
    return cases + decodings(peer, texts) + continuations(peer, texts)


def recorded_cases(name):
    """Ids from the model's original tokenizer, which show that the one built here is real."""
    texts = vocabulary_file(f"{name}.gguf.inp").read_bytes().decode()
    lines = vocabulary_file(f"{name}.gguf.out").read_text().splitlines()
    pairs = zip(texts.removesuffix(SEPARATOR).split(SEPARATOR), lines, strict=True)
    return [({"text": text}, list(map(int, line.split()))) for text, line in pairs]


@pytest.mark.parametrize("family", FAMILIES)
def test_family(family, tmp_path):
    cases = all_cases(FAMILIES[family](tmp_path))
    assert_answers(
        tmp_path, cases + (recorded_cases(RECORDED[family]) if family in RECORDED else [])
    )


@pytest.mark.parametrize("model", [GRANITE, SMOLLM3])
def test_published_files(model):
    folder = published(model)
    assert_answers(folder, all_cases(AutoTokenizer.from_pretrained(folder).backend_tokenizer))


@pytest.mark.parametrize(
    ("family", "name", "end"),
    [
        ("mistral", "mistral", "</s>"),
        ("llama2", "mistral", "</s>"),
        ("phi3", "phi3", "<|end|>"),
        ("phi3", "phi3_5", "<|end|>"),
        ("gemma4", "gemma4", "<turn|>"),
    ],
)
def test_replies_encoded_alone_keep_the_ids_of_the_whole_chat(family, name, end, tmp_path):
    FAMILIES[family](tmp_path)
    set_keys(tmp_path, eos_token=end, bos_token="<bos>" if family == "gemma4" else "<s>")
    templates = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates"
    (tmp_path / "chat_template.jinja").write_text((templates / f"{name}.jinja").read_text())
    peer = TokenizersBackend.from_pretrained(tmp_path)
    cases = []
    for turns in zip(*[iter(PHRASES[:12])] * 4, strict=True):
        roles = ["user", "assistant"] * 2
        messages = [{"role": r, "content": text} for r, text in zip(roles, turns, strict=True)]
        prompt = peer.apply_chat_template(messages[:3], add_generation_prompt=True)["input_ids"]
        whole = peer.apply_chat_template(messages)["input_ids"]
        while peer.decode(whole[-1:]).isspace() or whole[-2:] == whole[-1:] * 2:
            whole.pop()  # An example ends with its last reply's end of turn.
        cases += [
            ({"messages": messages[:3]}, prompt),
            ({"messages": messages, "masked": True}, whole),
        ]
    assert_answers(tmp_path, cases)


def test_tekken_gets_its_own_pattern_back(tmp_path):
    faulty = tekken(tmp_path, GGUF_PRE_TOKENIZER_SPLITS["llama3"])
    config = {"model_type": "mistral", "transformers_version": "4.50.0"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    fixed = AutoTokenizer.from_pretrained(tmp_path, fix_mistral_regex=True).backend_tokenizer
    texts = texts_for(faulty)
    assert encodings(fixed, texts) != encodings(faulty, texts)
    assert_answers(tmp_path, encodings(fixed, texts))
    set_keys(tmp_path, fix_mistral_regex=False)
    assert_answers(tmp_path, encodings(faulty, texts))


def test_llamas_class_differs_from_an_older_file_only_at_a_leading_space(tmp_path):
    """AutoTokenizer puts Metaspace in the place of the file's steps, which are SentencePiece's."""
    peer = FAMILIES["llama2"](tmp_path)
    auto = AutoTokenizer.from_pretrained(tmp_path).backend_tokenizer
    for text in (" a", "</s>a"):
        assert encodings(auto, [text]) != encodings(peer, [text])
    texts = [text for text in texts_with([], 2000) if not text.startswith((" ", "▁"))]
    assert_answers(tmp_path, encodings(auto, texts))
