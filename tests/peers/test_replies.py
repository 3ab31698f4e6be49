"""Replies that published chat templates write, read back by us and by transformers."""

import json
import os
import random
import re
import subprocess
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from test_chat import NAMES, PUBLISHED, Model
from transformers import AutoTokenizer
from transformers.utils.chat_parsing import parse_response
from trl import chat_template_utils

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
THINKING = ("reasoning_content", "thinking")
QUESTION = [{"role": "user", "content": "Go on."}]
WORDS = ["é", "two words", "75001", "true", "a, b: c", "{x}", "(y)", "1 < 2", "天"]
HARSH = ["it's", 'say "a"', "a\\b", "two\nlines", "</tool_call>", "f(a=1)]"]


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


def written(model, reply, **kwargs):
    """A prompt, and the text with which a model would give `reply`. Or None, if it raises."""
    prompt = model.theirs(QUESTION, TOOLS, kwargs, prompt=True)
    whole = model.theirs([*QUESTION, reply], TOOLS, kwargs, prompt=False)
    if whole is None:
        return None
    # A prompt may end with marks of thinking that the template does not write in a whole reply.
    turn = re.sub(r"(<think>|</think>|<\|channel>thought)[^Q]{0,16}$", "", prompt)
    turn = prompt if whole.startswith(prompt) else turn
    assert whole.startswith(turn)
    text = whole[len(turn) :]
    if prompt.rstrip().endswith("<think>"):
        text = text.removeprefix("<think>")
        return {"prompt": prompt, "reply": text if "</think>" in text else "</think>" + text}
    return {"prompt": turn, "reply": text}


def read(folder, requests):
    lines = subprocess.run(
        [Path(os.environ["COHORT_BIN"]) / "peer-replies", folder],
        input="".join(json.dumps(one | {"tools": TOOLS}) + "\n" for one in requests).encode(),
        capture_output=True,
        check=True,
    ).stdout.splitlines()
    messages = [json.loads(line) for line in lines]
    for message in messages:
        if "streamed" in message:
            assert message["streamed"] == [message.get("reasoning_content", ""), message["content"]]
    return messages


def parts(message):
    assert "error" not in message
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
    model = Model(PAIRS[name], tmp_path)
    config = model.named | {"response_template": spec}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    rng = random.Random(name)
    most_calls = 1 if name in ("llama3", "gptoss") else 3
    requests = [written(model, random_reply(rng, WORDS, most_calls)) for _ in range(40)]
    for request, ours in zip(requests, read(tmp_path, requests), strict=True):
        reply = request["reply"].removesuffix("\n")
        theirs = parse_response(reply, spec, prefix=request["prompt"], tools=TOOLS)
        assert parts(ours) == parts(theirs), reply


# These need a response_template of their own.
UNKNOWN = ("deepseekv3", "deepseekv4", "glm", "inkling", "laguna", "muse")


@pytest.mark.parametrize("name", NAMES)
def test_a_reply_that_a_template_writes_reads_back_to_itself(name, tmp_path):
    model = Model(name, tmp_path)
    rng = random.Random(name)
    # The older templates of LFM2.5 do not escape a string.
    escapes = name not in ("lfm2_2_5", "lfm2_2_5_v2", "lfm2_2_5_vl_v2")
    most_calls = 1 if name.startswith(("llama3_", "gptoss")) else 3
    replies = [random_reply(rng, WORDS + HARSH * escapes, most_calls) for _ in range(10)]
    plain = [{key: one[key] for key in one if key not in THINKING} for one in replies]
    found = read(tmp_path, [{"message": one} for one in plain])
    if name in ("lfm2", "lfm2_v3"):  # They describe tools, and write no calls.
        assert any("no place for tool_calls" in one.get("error", "") for one in found)
        return
    if name.startswith(UNKNOWN) and "error" in found[0]:
        assert all("no tool calls that cohort can read" in one["error"] for one in found)
        return
    assert [parts(one) for one in found] == [parts(one) for one in plain]

    # Where transformers shows a part of the reply, that part is read from its text too.
    kwargs = {"enable_thinking": True}
    requests, expected = [], []
    for reply in replies if "tool_calls" in PUBLISHED[name] else []:
        thinking, content, calls = parts(reply)
        request = written(model, reply, **kwargs)
        if request and (not calls or calls[0]["function"]["name"] in request["reply"]):
            requests.append(request | {"kwargs": kwargs})
            expected.append((thinking if "Well, " in request["reply"] else "", content, calls))
    assert [parts(one) for one in read(tmp_path, requests)] == expected


def test_granites_own_template_and_tokenizer():
    patterns = ["*.json", "*.jinja", "merges.txt"]
    folder = snapshot_download("ibm-granite/granite-4.0-350m", allow_patterns=patterns)
    peer = AutoTokenizer.from_pretrained(folder)
    rng = random.Random(0)
    replies = [random_reply(rng, WORDS + HARSH, 3) for _ in range(40)]
    options = {"tools": TOOLS, "tokenize": False}
    prompt = peer.apply_chat_template(QUESTION, add_generation_prompt=True, **options)
    texts = [peer.apply_chat_template([*QUESTION, reply], **options) for reply in replies]
    found = read(folder, [{"prompt": prompt, "reply": text.removeprefix(prompt)} for text in texts])
    assert [parts(one) for one in found] == [("", *parts(one)[1:]) for one in replies]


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
    Model("qwen3", tmp_path)
    [ours] = read(tmp_path, [{"syntax": spec, "prompt": "", "reply": "@find@" + text}])
    theirs = parse_response("@find@" + text, spec, prefix="", tools=TOOLS)
    assert ours["tool_calls"] == theirs["tool_calls"]
