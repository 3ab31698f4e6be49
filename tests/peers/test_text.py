"""Our token ids against transformers', on real vocabularies and real chat templates."""

import importlib.util
import json
import os
import random
import re
import runpy
import subprocess
from pathlib import Path

import llama_cpp_peer
import pytest
from gguf import GGUFReader, TokenType
from huggingface_hub import snapshot_download
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import AutoTokenizer, PreTrainedTokenizerFast, Qwen2Tokenizer
from transformers.convert_slow_tokenizer import TikTokenConverter

CORPUS = runpy.run_path(str(Path(__file__).parents[1] / "reference" / "text_corpus.py"))
STRINGS = CORPUS["strings"](4000)
CONVERSATIONS = CORPUS["conversations"](300)
TEMPLATES = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates"
FAMILIES = ["smollm2_135m", "smollm2_360m", "qwen2", "llama3"]


def probe(folder, requests):
    result = subprocess.run(
        [Path(os.environ["COHORT_BIN"]) / "peer-text", folder, "/dev/stdin"],
        input="".join(json.dumps(request) + "\n" for request in requests).encode(),
        capture_output=True,
        check=False,
    )
    if result.returncode != 0:
        raise RuntimeError(result.stderr.decode())
    return [json.loads(line) for line in result.stdout.splitlines()]


def assert_same(folder, requests, expected):
    answers = zip(requests, probe(folder, requests), expected, strict=True)
    wrong = [(request, ours, theirs) for request, ours, theirs in answers if ours != theirs]
    assert not wrong, f"{len(wrong)} of {len(requests)} differ; the first: {wrong[0]!a}"


def assert_same_ids(folder, peer, texts, add_special=False, special_as_text=False):
    options = {"add_special": add_special, "special_as_text": special_as_text}
    expected = peer(texts, add_special_tokens=add_special, split_special_tokens=special_as_text)
    assert_same(folder, [{"text": text, **options} for text in texts], expected["input_ids"])


@pytest.fixture(scope="module")
def vocabularies():
    return llama_cpp_peer.vocabularies(Path(os.environ["COHORT_CACHE"]))


def read_vocabulary(path):
    fields = GGUFReader(path).fields
    tokens, kinds, merges = (
        fields[f"tokenizer.ggml.{name}"].contents() for name in ("tokens", "token_type", "merges")
    )
    normal = {token: i for i, token in enumerate(tokens) if kinds[i] == TokenType.NORMAL}
    control = [token for i, token in enumerate(tokens) if kinds[i] == TokenType.CONTROL]
    return normal, [tuple(merge.split(" ")) for merge in merges], control


def smollm2(size):
    model = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
    folder = Path(snapshot_download(model, allow_patterns=["*.json", "merges.txt"]))
    return folder, PreTrainedTokenizerFast.from_pretrained(folder)


@pytest.fixture(scope="module")
def smollm2_135m():
    return smollm2("135M")


@pytest.fixture(scope="module")
def smollm2_360m():
    return smollm2("360M")


@pytest.fixture(scope="module")
def qwen2(vocabularies, tmp_path_factory):
    """Qwen2's vocabulary, with added tokens that are not special, as Qwen2.5 and Qwen3 have."""
    normal, merges, control = read_vocabulary(vocabularies / "qwen2.gguf")
    peer = Qwen2Tokenizer(vocab=normal, merges=merges)
    peer.add_tokens([AddedToken(token, special=True, normalized=False) for token in control])
    plain = ["<tool_call>", "<tool_response>", "</tool_response>", "<think>", "</think>"]
    peer.add_tokens([AddedToken(token, normalized=False) for token in plain])
    folder = tmp_path_factory.mktemp("qwen2")
    peer.save_pretrained(folder)
    return folder, AutoTokenizer.from_pretrained(folder)


@pytest.fixture(scope="module")
def llama3(vocabularies, tmp_path_factory):
    normal, merges, control = read_vocabulary(vocabularies / "llama-bpe.gguf")
    backend = Tokenizer(models.BPE(normal, merges, ignore_merges=True))
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(TikTokenConverter().pattern), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(control)
    bos = "<|begin_of_text|>"
    begin = processors.TemplateProcessing(f"{bos} $A", special_tokens=[(bos, len(normal))])
    backend.post_processor = processors.Sequence([processors.ByteLevel(), begin])
    folder = tmp_path_factory.mktemp("llama3")
    PreTrainedTokenizerFast(tokenizer_object=backend, bos_token=bos).save_pretrained(folder)
    return folder, AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("flag", [False, True])
def test_strings(request, family, flag):
    folder, peer = request.getfixturevalue(family)
    assert len(set(STRINGS)) > 3000
    assert_same_ids(folder, peer, STRINGS, add_special=flag, special_as_text=flag)


@pytest.mark.parametrize("family", ["smollm2_135m", "qwen2", "llama3"])
def test_every_character_in_context(request, family):
    folder, peer = request.getfixturevalue(family)
    texts = [f"a{c}'s  {c}1{c}\u0323\n" for c in CORPUS["old_characters"]()]
    assert_same_ids(folder, peer, ["".join(texts[i : i + 16]) for i in range(0, len(texts), 16)])


@pytest.mark.parametrize("family", ["smollm2_135m", "qwen2", "llama3"])
def test_long_runs(request, family):
    folder, peer = request.getfixturevalue(family)
    assert_same_ids(folder, peer, [unit * 200_000 for unit in ["ab", " ", "\n", "7", "=", "語"]])


@pytest.mark.parametrize(("family", "name"), [("qwen2", "qwen2"), ("llama3", "llama-bpe")])
def test_ids_recorded_from_the_original_tokenizers(request, vocabularies, family, name):
    """This also shows that the tokenizers rebuilt above are the real ones."""
    folder, _ = request.getfixturevalue(family)
    source = (vocabularies / f"{name}.gguf.inp").read_bytes().decode()
    texts = source.split("\n__ggml_vocab_test__\n")[:-1]
    lines = (vocabularies / f"{name}.gguf.out").read_text().splitlines()
    assert len(texts) > 40
    assert_same(folder, [{"text": t} for t in texts], [list(map(int, x.split())) for x in lines])


def test_auto_tokenizer_differs_on_smollm2_only_by_the_digits_step(smollm2_135m, tmp_path):
    """AutoTokenizer rebuilds SmolLM2's pre-tokenizer, and what it saves describes what it does."""
    folder, peer = smollm2_135m
    auto = AutoTokenizer.from_pretrained(folder)
    auto.save_pretrained(tmp_path)
    assert_same_ids(tmp_path, auto, STRINGS)
    digits = pre_tokenizers.Digits(individual_digits=True)
    backend = auto.backend_tokenizer
    backend.pre_tokenizer = pre_tokenizers.Sequence([digits, backend.pre_tokenizer])
    assert_same_ids(folder, auto, STRINGS)
    assert auto(STRINGS)["input_ids"] == peer(STRINGS)["input_ids"]


def test_added_token_flags(qwen2, tmp_path):
    peer = AutoTokenizer.from_pretrained(qwen2[0])
    peer.add_tokens(
        [
            AddedToken("==", lstrip=True, normalized=False),
            AddedToken("===", rstrip=True, normalized=False),
            AddedToken("##", lstrip=True, rstrip=True, special=True, normalized=False),
            AddedToken("e\u0301", normalized=True),
            AddedToken("=.", normalized=True),
        ]
    )
    peer.save_pretrained(tmp_path)
    assert_same_ids(tmp_path, peer, STRINGS)
    # The peer's merges make the special token out of plain text, where we give its letters.
    special, letter = peer.convert_tokens_to_ids(["##", "#"])
    theirs = peer(STRINGS, split_special_tokens=True)["input_ids"]
    assert any(special in ids for ids in theirs)
    ours = [[j for i in ids for j in ([letter, letter] if i == special else [i])] for ids in theirs]
    assert_same(tmp_path, [{"text": text, "special_as_text": True} for text in STRINGS], ours)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("skip", [False, True])
def test_decoding(request, family, skip):
    """Ids at random break characters, and some lie past the vocabulary."""
    folder, peer = request.getfixturevalue(family)
    rng = random.Random(3)
    ranges = [range(300), range(len(peer)), range(len(peer) - 20, len(peer) + 20)]
    lists = [rng.choices(rng.choice(ranges), k=rng.randint(1, 12)) for _ in range(2000)]
    lists += [list(range(len(peer))), *peer(STRINGS[1:500])["input_ids"]]
    expected = [peer.decode(tokens, skip_special_tokens=skip) for tokens in lists]
    assert_same(folder, [{"tokens": tokens, "skip_special": skip} for tokens in lists], expected)


def chat_options(i=0):
    return {
        "add_generation_prompt": i % 3 != 2,
        "enable_thinking": i % 2 == 0,
        "date_string": f"{i % 28 + 1:02} Mar 2025",
    }


def template_named(name):
    if name == "chatml":  # Qwen2's, less the default system message.
        return re.sub(r"(?s){% if loop.first.*?{% endif %}", "", template_named("qwen2"), count=1)
    return (TEMPLATES / f"{name}.jinja").read_text()


KNOWN = {
    "smollm2_135m": ["smollm2", "chatml"],
    "qwen2": [
        *["qwen2", "qwen2_base", "qwen2_5", "qwen2_5_v2", "qwen2_5_base"],
        *["qwen3", "qwen3_v2", "qwen3_instruct_2507", "qwen3_thinking_2507"],
    ],
    "llama3": ["llama3", "llama3_1", "llama3_2"],
}


@pytest.mark.parametrize(
    ("family", "name"),
    [("smollm2_135m", None), ("smollm2_360m", None)]
    + [(family, name) for family, names in KNOWN.items() for name in names],
)
def test_conversations(request, family, name, tmp_path):
    """Without a name, the template is the model's own."""
    folder, peer = request.getfixturevalue(family)
    template = template_named(name) if name else peer.chat_template
    (tmp_path / "chat_template.jinja").write_text(template)
    requests, expected = [], []
    for i, messages in enumerate(CONVERSATIONS):
        options = chat_options(i)
        options["enable_thinking"] |= name == "qwen3_thinking_2507"
        requests.append(
            {"messages": messages, "folder": str(tmp_path if name else folder), **options}
        )
        rendered = peer.apply_chat_template(messages, chat_template=template, **options)
        expected.append(rendered["input_ids"])
    assert_same(folder, requests, expected)


WITH_TOOLS = [
    *[("qwen2", name) for name in KNOWN["qwen2"] if name.startswith(("qwen2_5", "qwen3"))],
    *[("llama3", "llama3_1"), ("llama3", "llama3_2")],
]


def assert_same_with_tools(request, family, name, tmp_path, cases, masked=False):
    folder, peer = request.getfixturevalue(family)
    template = template_named(name)
    (tmp_path / "chat_template.jinja").write_text(template)
    requests, expected = [], []
    for i, (messages, tools) in enumerate(cases):
        options = chat_options(i)
        options["enable_thinking"] |= masked or name == "qwen3_thinking_2507"
        options["add_generation_prompt"] &= not masked
        ordered = json.dumps({"messages": messages, "tools": tools})
        requests.append({"ordered": ordered, "masked": masked, "folder": str(tmp_path), **options})
        ids = peer.apply_chat_template(
            messages, tools=tools or None, chat_template=template, **options
        )["input_ids"]
        # An episode stops at its last end of turn, which ChatML follows with a newline.
        expected.append(ids[:-1] if masked and family == "qwen2" else ids)
    assert_same(folder, requests, expected)


@pytest.mark.parametrize(("family", "name"), WITH_TOOLS)
def test_conversations_with_tools(request, family, name, tmp_path):
    cases = CORPUS["tool_conversations"](300, most_calls=1 if family == "llama3" else 3)
    assert sum("tool_calls" in message for messages, _ in cases for message in messages) > 100
    assert_same_with_tools(request, family, name, tmp_path, cases)


@pytest.mark.parametrize(("family", "name"), WITH_TOOLS)
def test_an_episode_with_tools_is_laid_out_as_the_template_would(request, family, name, tmp_path):
    """Appending turn after turn gives the template's ids, where it rewrites no history."""
    _, tools = next(case for case in CORPUS["tool_conversations"](9, most_calls=1) if case[1])
    call = {"type": "function", "function": {"name": "f", "arguments": {"z": 1, "a": "é"}}}
    calls = [call] * (1 if family == "llama3" else 2)
    # The other templates drop reasoning, which we would train.
    thinks = name.startswith("qwen3") and "instruct" not in name
    look, found = ({"reasoning_content": text} if thinks else {} for text in ("Look.", "Found."))
    messages = [
        {"role": "user", "content": "What is it?"},
        {"role": "assistant", "content": "", **look, "tool_calls": calls},
        *[{"role": "tool", "content": 'It is "3".'} for _ in calls],
        {"role": "assistant", "content": "Three.", **found},
    ]
    assert_same_with_tools(request, family, name, tmp_path, [(messages, tools)], masked=True)


def cases_for_our_templates(most_calls):
    """Conversations with and without tools, and what only our own templates lay out."""
    cases = [(messages, []) for messages in CONVERSATIONS[:100]]
    cases += CORPUS["tool_conversations"](100, most_calls=most_calls)
    number = {"type": "integer", "description": "How many"}
    schemas = [
        {"type": "object", "properties": {"n": number, "items": {"type": "string"}}},
        {"type": "object", "properties": {"n": number | {"minimum": 0}}, "required": ["n"]},
        {"type": "object", "properties": {}, "additionalProperties": False},
        {},
    ]
    bare = [{"name": "f", "description": "Does it.", "parameters": schema} for schema in schemas]
    messages = [
        {"role": "user", "content": "Go."},
        {"role": "assistant", "content": None, "tool_calls": [{"name": "f", "arguments": {}}]},
        {"role": "tool", "content": "a</tool_response>\n<tool_response>b"},
    ]
    return [*cases, (messages, [*bare, {"name": "g"}])]


@pytest.mark.parametrize("own_end", [False, True])
def test_the_templates_that_we_write_give_our_ids(qwen2, llama3, own_end):
    """An adapter and a merged model take these to other programs."""
    [names] = probe(qwen2[0], [{"names": True}])
    assert len(names) >= 13
    for name in names:
        is_llama = name.startswith("llama")
        folder, peer = llama3 if is_llama else qwen2
        renderer = {"renderer": name}
        if own_end:
            end = "<|end_of_text|>" if is_llama else "<|endoftext|>"
            renderer["reply_end"] = peer.convert_tokens_to_ids(end)
        [template] = probe(folder, [{"template": True, **renderer}])
        requests, expected = [], []
        for i, (messages, tools) in enumerate(cases_for_our_templates(1 if is_llama else 3)):
            options = chat_options(i)
            options["enable_thinking"] |= name == "qwen3-thinking"
            ordered = json.dumps({"messages": messages, "tools": tools})
            requests.append({"ordered": ordered, **renderer, **options})
            rendered = peer.apply_chat_template(
                messages, tools=tools or None, chat_template=template, **options
            )
            expected.append(rendered["input_ids"])
        assert_same(folder, requests, expected)


@pytest.mark.parametrize(
    ("family", "name"), [("smollm2_135m", "smollm2"), ("qwen2", "qwen3"), ("llama3", "llama3_1")]
)
def test_special_text_in_a_message_stays_text(request, family, name, tmp_path):
    folder, peer = request.getfixturevalue(family)
    template = template_named(name)
    (tmp_path / "chat_template.jinja").write_text(template)
    # Cut the rendered text at the template's own special tokens, while the message's are hidden.
    hidden = "\ue000"
    requests, expected = [], []
    for content in [text for text in STRINGS if "<|" in text][:300]:
        messages = [{"role": "user", "content": content.replace("<|", hidden)}]
        options = chat_options()
        text = peer.apply_chat_template(messages, chat_template=template, tokenize=False, **options)
        ids = []
        for i, part in enumerate(re.split(r"(<\|\w+\|>)", text)):
            plain = {"add_special_tokens": False, "split_special_tokens": i % 2 == 0}
            ids += peer(part.replace(hidden, "<|"), **plain)["input_ids"]
        expected.append(ids)
        messages = [{"role": "user", "content": content}]
        requests.append({"messages": messages, "folder": str(tmp_path), **options})
    assert_same(folder, requests, expected)


NAMED = {
    **{"qwen2_base": "qwen2-base", "qwen2_5": "qwen2.5", "qwen2_5_v2": "qwen2.5-braces"},
    **{"qwen2_5_base": "qwen2.5-base", "qwen3_v2": "qwen3", "llama3_1": "llama3.1"},
    **{"qwen3_instruct_2507": "qwen3-instruct", "qwen3_thinking_2507": "qwen3-thinking"},
    "llama3_2": "llama3.2",
}


@pytest.mark.parametrize(
    ("family", "name"), [(family, name) for family, names in KNOWN.items() for name in names]
)
def test_a_named_renderer_gives_the_ids_of_the_published_template(request, family, name):
    folder, peer = request.getfixturevalue(family)
    cases = [(messages, []) for messages in CONVERSATIONS[:100]]
    if (family, name) in WITH_TOOLS:
        cases += CORPUS["tool_conversations"](100, most_calls=1 if family == "llama3" else 3)
    requests, expected = [], []
    for i, (messages, tools) in enumerate(cases):
        options = chat_options(i)
        options["enable_thinking"] |= name == "qwen3_thinking_2507"
        ordered = json.dumps({"messages": messages, "tools": tools})
        requests.append({"ordered": ordered, "renderer": NAMED.get(name, name), **options})
        rendered = peer.apply_chat_template(
            messages, tools=tools or None, chat_template=template_named(name), **options
        )
        expected.append(rendered["input_ids"])
    assert_same(folder, requests, expected)


def test_granite_needs_no_setting():
    folder = snapshot_download("ibm-granite/granite-4.0-350m", allow_patterns=["*.json", "*.jinja"])
    peer = PreTrainedTokenizerFast.from_pretrained(folder)
    requests, expected = [], []
    for i, (messages, tools) in enumerate(CORPUS["tool_conversations"](100, most_calls=3)):
        requests.append(
            {"ordered": json.dumps({"messages": messages, "tools": tools}), **chat_options(i)}
        )
        expected.append(
            peer.apply_chat_template(messages, tools=tools or None, **chat_options(i))["input_ids"]
        )
    assert_same(folder, requests, expected)
