"""Replies that published chat templates write, read back by us and by transformers."""

import json
import os
import random
import re
import subprocess
from pathlib import Path

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast
from transformers.utils.chat_parsing import parse_response
from trl import chat_template_utils

TEMPLATES = Path(chat_template_utils.__file__).parent / "chat_templates"
KINDS = {"text": "string", "count": "integer", "ratio": "number", "on": "boolean"}
KINDS |= {"items": "array", "more": "object"}
SCHEMA = {key: {"type": kind, "description": key} for key, kind in KINDS.items()}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": name,
            "parameters": {"type": "object", "properties": SCHEMA},
        },
    }
    for name in ("find", "get_time")
]
QUESTION = [{"role": "user", "content": "Go on."}]
WORDS = ["é", "two words", "75001", "true", "a, b: c", "{x}", "(y)", "1 < 2", "天"]
MARK = re.compile(r"<\|[\w\"/]+\|?>|<\w+\|>|<\uff5c[^<>]+\uff5c>|\[/?[A-Z_]{4,}\]|<\w+_of_turn>")


def write_folder(folder, template, end="</s>", **config):
    """A tokenizer of single bytes, in which the template's marks are special tokens."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    inner = Tokenizer(models.BPE({letter: i for i, letter in enumerate(letters)}, []))
    inner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = decoders.ByteLevel()
    inner.add_special_tokens(sorted(set(MARK.findall(template))))
    peer = PreTrainedTokenizerFast(tokenizer_object=inner, bos_token="<s>", eos_token=end, **config)
    peer.chat_template = template
    peer.save_pretrained(folder)
    return peer


def random_reply(rng, words, most_calls):
    def arguments():
        values = {"text": rng.choice(words), "count": rng.randint(-9, 99), "ratio": 0.25}
        values |= {"on": rng.random() < 0.5, "items": [1, rng.choice(words)]}
        values["more"] = {"key": [rng.choice(words)]}
        return {key: values[key] for key in rng.sample(sorted(values), rng.randint(0, 4))}

    calls = [
        {"name": rng.choice(["find", "get_time"]), "arguments": arguments()}
        for _ in range(rng.randint(0, most_calls))
    ]
    reply = {"role": "assistant", "content": "" if calls else rng.choice(words)}
    if calls:
        reply["tool_calls"] = [{"type": "function", "function": call} for call in calls]
    if rng.random() < 0.5:
        reply["reasoning_content"] = reply["thinking"] = "Well, " + rng.choice(words)
    return reply


def written(peer, reply):
    """A prompt, and the text with which a model would give `reply`."""

    def render(messages, **options):
        return peer.apply_chat_template(messages, tools=TOOLS, tokenize=False, **options)

    prompt = render(QUESTION, add_generation_prompt=True)
    whole = render([*QUESTION, reply])
    # A prompt may end with marks of thinking that the template does not write in a whole reply.
    turn = re.sub(r"(<think>|</think>|<\|channel>thought|<channel\|>)[^|]{0,16}$", "", prompt)
    if whole.startswith(prompt):
        turn = prompt
    assert whole.startswith(turn)
    text = whole[len(turn) :].removesuffix("\n")
    if prompt.rstrip().endswith("<think>") and "</think>" not in text:
        return prompt, "</think>" + text
    return turn, text


def read(folder, requests):
    result = subprocess.run(
        [Path(os.environ["COHORT_BIN"]) / "peer-replies", folder],
        input="".join(json.dumps(request | {"tools": TOOLS}) + "\n" for request in requests),
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    if result.returncode != 0:
        raise RuntimeError(result.stderr)
    messages = [json.loads(line) for line in result.stdout.split("\n")[:-1]]
    for message in messages:
        assert message["streamed"] == [message.get("reasoning_content", ""), message["content"]]
    return messages


def parts(message):
    thinking = message.get("reasoning_content") or message.get("thinking") or ""
    return thinking.strip(), message.get("content", "").strip(), message.get("tool_calls", [])


# Each response template of TRL, with a chat template that it is for.
PAIRS = {
    "deepseek_r1_distill": "deepseek_r1_distill",
    "deepseekv3": "deepseekv3_training",
    "deepseekv3_v5": "deepseekv3_v5_training",
    "gemma4": "gemma4_v5",
    "glm4moe": "glm4moe",
    "gptoss": "gptoss",
    "laguna": "laguna",
    "lfm2_2_5": "lfm2_2_5",
    "lfm2_2_5_v3": "lfm2_2_5_v3",
    "llama3": "llama3_1",
    "nemotron_3": "nemotron_3_nano",
    "qwen3": "qwen3",
    "qwen3_5": "qwen3_5_think",
}


def published(name):
    return (TEMPLATES / f"{name}.jinja").read_text(encoding="utf-8")


def test_every_response_template_of_trl_is_paired():
    found = {
        name.removesuffix("_template")
        for name, value in vars(chat_template_utils).items()
        if name.endswith("_template") and isinstance(value, dict)
    }
    assert found == set(PAIRS)


@pytest.mark.parametrize("name", PAIRS)
def test_a_response_template_reads_what_transformers_reads(name, tmp_path):
    spec = getattr(chat_template_utils, f"{name}_template")
    peer = write_folder(tmp_path, published(PAIRS[name]))
    rng = random.Random(name)
    most_calls = 1 if name == "llama3" else 3
    texts = [written(peer, random_reply(rng, WORDS, most_calls)) for _ in range(40)]
    requests = [{"response_template": spec, "prompt": p, "reply": r} for p, r in texts]
    for (prompt, reply), ours in zip(texts, read(tmp_path, requests), strict=True):
        theirs = parse_response(reply, spec, prefix=prompt, tools=TOOLS)
        assert parts(ours) == parts(theirs), reply


@pytest.mark.parametrize(
    ("parser", "settings", "text"),
    [
        ("python-call-list", {}, r"""[find(text='it\'s "\u00e9"\n', more={"a": [None]}), a.b()]"""),
        ("json", {"unquoted_keys": True}, '{text: "a, b: c", more: {k: 1e3}}'),
        ("kv-lines", {"line_sep": ";", "kv_sep": "="}, " count = 3.0; on=1 ;x; text=a=b"),
        ("kv-lines", {"value_parser": {"name": "bool"}}, "a: TRUE\nb: 1\nc: yes"),
        ("kv-lines", {"value_parser": {"name": "float"}}, "a: 1.5\nb: -2"),
        (
            "xml-inline",
            {"tag_pattern": r"<(?P<key>\w+)>(?P<value>.*?)</>", "merge_duplicates": True},
            "<a>1</><a> 2</><b>3</><a>4</>",
        ),
        (
            "xml-inline",
            {
                "tag_pattern": r"<(?P<key>\w+) (?P<kind>\w)>(?P<value>.*?)</>",
                "value_parser_by": {"group": "kind", "parsers": {"n": {"name": "int"}}},
            },
            "<text n>1</><count s>2</>",
        ),
    ],
)
def test_a_content_parser_reads_what_transformers_reads(parser, settings, text, tmp_path):
    listed = parser == "python-call-list"
    call = {"name": "{name}", "arguments": "{arguments}" if listed else "{content}"}
    field = {"open_pattern": r"@(?P<name>\w+)@", "content": parser, "content_args": settings}
    field |= {"transform": {"type": "function", "function": call}, "transform_each": listed}
    spec = {"start_anchor": "!", "fields": {"tool_calls": field | {"repeats": not listed}}}
    write_folder(tmp_path, "")
    [ours] = read(tmp_path, [{"response_template": spec, "prompt": "", "reply": "@find@" + text}])
    theirs = parse_response("@find@" + text, spec, prefix="", tools=TOOLS)
    assert ours["tool_calls"] == theirs["tool_calls"]
