"""Our Jinja against Jinja2, as transformers sets it up."""

import datetime
import itertools
import json
import os
import random
import runpy
import subprocess
from pathlib import Path

import pytest
from transformers.utils import chat_template_utils

REFERENCE = Path(__file__).parents[1] / "reference"
CORPUS = runpy.run_path(str(REFERENCE / "chat_corpus.py"))
CASES = runpy.run_path(str(REFERENCE / "jinja_cases.py"))
PUBLISHED = CORPUS["published"]()


@pytest.fixture(autouse=True)
def _stopped_clock(monkeypatch):
    class Clock:
        now = staticmethod(lambda: datetime.datetime(2025, 3, 9))

    monkeypatch.setattr(chat_template_utils, "datetime", Clock)


def theirs(template, variables):
    try:
        return chat_template_utils._compile_jinja_template(template).render(variables)
    except Exception:  # of whatever kind
        return None


def compare(templates, variables):
    """Returns the texts, with None where both raise."""
    request = {"templates": templates, "variables": variables, "date": "2025-03-09"}
    lines = subprocess.run(
        [Path(os.environ["COHORT_BIN"]) / "peer-jinja"],
        input=json.dumps(request).encode(),
        capture_output=True,
        check=True,
    ).stdout.splitlines()
    pairs = list(itertools.product(templates, variables))
    texts = [theirs(*pair) for pair in pairs]
    wrong = [
        (template[:200], ours, text)
        for (template, _), ours, text in zip(pairs, map(json.loads, lines), texts, strict=True)
        if ours.get("text") != text
    ]
    assert not wrong, f"{len(wrong)} of {len(pairs)} differ: {wrong[:5]!a}"
    return texts


def settings():
    tools = CORPUS["TOOLS"]
    options = [
        {"tools": None, "add_generation_prompt": True},
        {"tools": None, "add_generation_prompt": False, "enable_thinking": False},
        {"tools": tools, "add_generation_prompt": True, "enable_thinking": False},
        {"tools": tools[:1], "add_generation_prompt": False, "enable_thinking": True},
        {"tools": tools, "add_generation_prompt": True, "reasoning_effort": "high"},
    ]
    tokens = {"bos_token": "<s>", "eos_token": "</s>", "documents": None}
    return [
        {"messages": chat_template_utils._alias_reasoning_fields(messages), **tokens, **option}
        for messages in CORPUS["conversations"]()
        for option in options
    ]


def test_there_are_108_published_templates():
    assert sum(not name.endswith("_training") for name in PUBLISHED) >= 108


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_template_gives_the_same_text_or_raises_alike(name):
    texts = compare([PUBLISHED[name]], settings())
    assert sum(text is not None for text in texts) >= 10


def test_the_recorded_cases_are_current():
    recorded = json.loads((REFERENCE.parent / "fixtures" / "jinja.json").read_text())["cases"]
    texts = compare(CASES["TEMPLATES"], [CASES["VARIABLES"]])
    assert recorded == [list(case) for case in zip(CASES["TEMPLATES"], texts, strict=True)]


def test_white_space_around_random_tags():
    rng = random.Random(1)

    def piece():
        left, right = rng.choices(["", "", "-", "+"], k=2)
        tags = [f"{{%{left} set a = 1 {right}%}}", f"{{#{left} a {right}#}}", f"{{{{{left} 1 }}}}"]
        return rng.choice([*tags, "{{ 2 -}}", " ", "  ", "\t", "\n", "\n", "\r\n", "\u2003", "x"])

    assert all(
        t is not None
        for t in compare(["".join(piece() for _ in range(9)) for _ in range(1500)], [{}])
    )


def test_random_expressions():
    rng = random.Random(2)
    atoms = ["0", "2", "(-3)", "1.5", "true", "none", "no", "''", "'b a'", "word", "[]", "[2, 1]"]
    atoms += ["(1, 'a')", "schema", "rows", "rows[0]"]
    symbols = ["+", "-", "*", "//", "~", "==", "<", ">=", "in", "not in", "and", "or"]
    postfixes = [
        "[0]",
        "[-1]",
        "[1:]",
        "[::-1]",
        ".n",
        "['s']",
        ".strip()",
        ".split()",
        ".get('n')",
    ]
    filters = [
        "length",
        "list",
        "first",
        "last",
        "string",
        "trim",
        "upper",
        "tojson",
        "join",
        "int",
    ]
    filters += ["float", "sort", "default(1, true)", "select | list", "dictsort", "items | list"]
    tests = ["defined", "iterable", "sequence", "string", "number", "none"]

    def expression(depth):
        if depth == 0:
            return rng.choice(atoms)
        a, b = expression(depth - 1), expression(rng.randrange(depth))
        return rng.choice(
            [
                f"({a} {rng.choice(symbols)} {b})",
                f"({a}{rng.choice(postfixes)})",
                f"({a} | {rng.choice(filters)})",
                f"({a} is {rng.choice(tests)})",
            ]
        )

    # Jinja2 folds constants with other rules for slices, so these come through a variable.
    atoms = [f"({atom} if word)" for atom in atoms]
    templates = [f"{{{{ [{expression(rng.randint(1, 3))}] }}}}" for _ in range(3000)]
    assert sum(text is not None for text in compare(templates, [CASES["VARIABLES"]])) > 1000
