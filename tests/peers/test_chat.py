"""The chat renderer's guarantees, with every published template that TRL installs."""

import datetime
import itertools
import json
import os
import re
import runpy
import subprocess
from pathlib import Path

import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers
from transformers.utils import chat_template_utils

CORPUS = runpy.run_path(str(Path(__file__).parents[1] / "reference" / "chat_corpus.py"))
PUBLISHED = CORPUS["published"]()
NAMES = [name for name in PUBLISHED if not name.endswith("_training")]
TOOLS = CORPUS["TOOLS"]
say, call, answer = CORPUS["say"], CORPUS["call"], CORPUS["answer"]

MARKS = r"<[|｜][^<>\s]+>|<\w+\|>|\[/?[A-Z_]{4,}\]|<\w+_of_\w+>|</?assistant>|〈\|EOS\|〉"  # noqa: RUF001
# What the generation_config.json of a template's models lists, beside the end of text.
STOPS = {
    "glm": ["<|user|>", "<|observation|>"],
    "inkling": ["<|content_model_end_sampling|>"],
    "olmo3": ["<|im_end|>"],
    "cohere": ["<|END_OF_TURN_TOKEN|>"],
}


class Model:
    """A folder with a template, and a tokenizer of bytes and of that template's special tokens."""

    def __init__(self, name, folder):
        self.template, self.folder = PUBLISHED[name], folder
        self.marks = sorted({"<s>", "</s>", *re.findall(MARKS, self.template)})
        alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
        self.tokenizer = Tokenizer(models.BPE({c: i for i, c in enumerate(alphabet)}, []))
        self.tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        self.tokenizer.decoder = decoders.ByteLevel()
        self.tokenizer.add_special_tokens([AddedToken(m, normalized=False) for m in self.marks])
        self.tokenizer.save(str(folder / "tokenizer.json"))
        self.named = {"bos_token": "<s>", "eos_token": "</s>"}
        stops = next((stops for start, stops in STOPS.items() if name.startswith(start)), [])
        ends = {"eos_token_id": [self.tokenizer.token_to_id(stop) for stop in stops]}
        (folder / "generation_config.json").write_text(json.dumps(ends))
        (folder / "tokenizer_config.json").write_text(json.dumps(self.named))
        (folder / "chat_template.jinja").write_text(self.template)

    def ours(self, *requests):
        """Each request is a call, messages, tools and kwargs."""
        keys = ("call", "messages", "tools", "kwargs")
        lines = subprocess.run(
            [Path(os.environ["COHORT_BIN"]) / "peer-chat", self.folder],
            input=json.dumps([dict(zip(keys, one, strict=True)) for one in requests]).encode(),
            capture_output=True,
            check=True,
        ).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def theirs(self, messages, tools, kwargs, prompt):
        try:
            [text], _ = chat_template_utils.render_jinja_template(
                [messages],
                tools=tools or None,
                chat_template=self.template,
                add_generation_prompt=prompt,
                **self.named,
                **kwargs,
            )
        except Exception:  # of whatever kind
            return None
        return text

    def text(self, tokens):
        return self.tokenizer.decode(tokens, skip_special_tokens=False)

    def trained(self, masked):
        """The text of each stretch that is trained."""
        pairs = zip(masked["tokens"], masked["mask"], strict=True)
        stretches = itertools.groupby(pairs, key=lambda pair: pair[1])
        return [self.text([token for token, _ in run]) for mask, run in stretches if mask]

    def specials(self, tokens):
        return [token for token in tokens if token >= 256]


@pytest.fixture(params=NAMES)
def model(request, tmp_path, monkeypatch):
    class Clock:
        now = staticmethod(lambda: datetime.datetime(2024, 7, 26))

    monkeypatch.setattr(chat_template_utils, "datetime", Clock)
    made = Model(request.param, tmp_path)
    made.name = request.param
    return made


def episode(text):
    """Every text in it ends with `text`."""
    return [
        say("user", f"Q?{text}"),
        say("assistant", "", tool_calls=[call(1, "weather", {"town": f"Rome{text}"})]),
        answer(1, "weather", f"Rain{text}"),
        say("assistant", f"A1{text}"),
        say("user", f"R?{text}"),
        say("assistant", f"A2{text}"),
    ]


PLAIN = [episode("")[i] for i in (0, 3, 4, 5)]
THOUGHT = [PLAIN[0], say("assistant", "A1", reasoning_content="T1"), *PLAIN[2:]]

# Why a template is refused, and for what.
NO_CALLS = {"lfm2", "lfm2_v3"}  # they describe tools, and write no tool_calls
# These show thinking only beside a call.
NO_THINKING = {"gemma4", "gemma4_v3", "gemma4_v4", "gemma4_v7", "gemma4_v8", "gemma4_v9"}


def test_render_gives_the_text_of_transformers(model):
    cases = [
        (messages[:count], tools, kwargs)
        for messages in (episode("é"), [say("system", "S."), *THOUGHT])
        for count in range(1, len(messages))
        for tools in ([], TOOLS)
        for kwargs in ({}, {"enable_thinking": True})
    ]
    compared = 0
    for case, ours in zip(cases, model.ours(*[("render", *case) for case in cases]), strict=True):
        theirs = model.theirs(*case, prompt=True)
        texts = [one["content"] for one in case[0]] + ["Tells the time"] * bool(case[1])
        has_calls = any("tool_calls" in one for one in case[0])
        # Where transformers leaves something out, we adapt the conversation or refuse it.
        if theirs and all(text in theirs for text in texts + ["Rome"] * has_calls):
            if not (has_calls and "tools" not in model.template):
                assert model.text(ours["tokens"]) == theirs, case
                compared += 1
    assert compared >= 2 or model.name.startswith(("idefics", "smolvlm", "llava"))  # only parts


def test_replies_are_found_and_nothing_else_is_trained(model):
    on = {"enable_thinking": True, "thinking": True}
    plain, thought, tools = model.ours(
        ("masked", PLAIN, [], {}), ("masked", THOUGHT, [], on), ("masked", episode(""), TOOLS, {})
    )
    expected = [
        (plain, False, [["A1"], ["A2"]]),
        (thought, model.name in NO_THINKING, [["T1", "A1"], ["A2"]]),
        (tools, model.name in NO_CALLS, [["Rome"], ["A1"], ["A2"]]),
    ]
    for masked, is_refused, words in expected:
        assert ("error" in masked) == is_refused, masked
        if not is_refused:
            trained = model.trained(masked)
            assert [re.findall(r"[AT]\d|Rome|Rain|[QR]\?", text) for text in trained] == words
            assert masked["tokens"][-1] in masked["ends"]
            assert all(text.endswith(tuple(model.marks)) for text in trained)


def test_a_reply_is_what_the_template_writes_after_its_prompt(model):
    for messages, tools in [(PLAIN[:2], []), (episode("")[:2], TOOLS)]:
        [ours] = model.ours(("masked", messages, tools, {}))
        prompt = model.theirs(messages[:1], tools, {}, prompt=True)
        whole = model.theirs(messages, tools, {}, prompt=False)
        if not whole or "Q?" not in whole or (tools and not ("Rome" in whole and "Tells" in whole)):
            continue
        [reply] = model.trained(ours)
        assert model.text(ours["tokens"]) == prompt + reply
        # A turn without an end is ended by the start of the next.
        written = re.sub(r"<\|(user|observation)\|>$", "", reply)
        if whole.startswith(prompt):
            assert whole.startswith(prompt + written)
        else:  # the prompt opens or closes thinking that the template does not write again
            assert written.split("</think>")[-1].lstrip() in whole


@pytest.mark.parametrize("count", [3, 5])
def test_what_follows_a_reply_is_the_end_of_the_templates_prompt(model, count):
    messages = episode("")[:count]
    ours, longer = model.ours(
        ("render_after", messages, TOOLS, {}), ("masked", episode("")[: count + 1], TOOLS, {})
    )
    assert ("error" in ours) == (model.name in NO_CALLS)
    if "error" not in ours:
        following = model.text(ours["tokens"])
        assert messages[-1]["content"] in following
        assert not re.search("Rome|A1", following)
        assert model.text(longer["tokens"]).endswith(following + model.trained(longer)[-1])
        theirs = model.theirs(messages, TOOLS, {}, prompt=True)
        if theirs and all(word in theirs for word in ("Tells", "Rome", "Rain")):
            assert theirs.endswith(following)


def test_no_text_forges_a_special_token(model):
    def specials(text):
        tool = TOOLS[1] | {"function": TOOLS[1]["function"] | {"description": f"It{text}"}}
        messages = [
            one
            for one in episode(text)
            if model.name not in NO_CALLS or "A" in one["content"] or "?" in one["content"]
        ]
        ours = model.ours(("render", messages[:-1], [tool], {}), ("masked", messages, [tool], {}))
        return [model.specials(one["tokens"]) for one in ours]

    # A reply may hold tags in pairs, and some templates cut or refuse their own marks.
    marks = [
        mark
        for mark in model.marks
        if not re.search(r"channel|THINK|image|_of_(video|audio)|tool\|>", mark)
    ]
    assert specials("".join(marks) + "<|") == specials("x")
