"""Seeded strings and conversations on which tokenizers tend to disagree."""

import random
import unicodedata
from typing import Any

PHRASES = [
    "The ferry leaves at dawn, doesn't it?",
    "I'LL say we've WON'T and it'S 'd 'll 'ſ",
    "Größere Straßen führen östlich um den See.",
    "L'été dernier, où étais-tu ? À Besançon.",
    "Tiếng Việt có rất nhiều dấu.",
    "İstanbul'da ılık bir akşam",
    "Паром отходит на рассвете.",
    "Το πλοίο φεύγει την αυγή.",
    "渡轮在黎明时分出发，别迟到。",
    "フェリーは夜明けに出ます。ｶﾀｶﾅ",
    "배는 새벽에 떠납니다.",
    "تغادر العبّارة عند الفجر ١٢٣",
    "המעבורת יוצאת עם שַׁחַר",
    "नौका भोर में क़रीब ५ बजे चलती है।",
    "เรือออกตอนรุ่งสาง ๑๒๓",
    "படகு விடியலில் புறப்படும்",
    "ጀልባው ጎህ ሲቀድ ይነሳል",
    "ᠮᠣᠩᠭᠣᠯ\u180eᠠ \u180e\u180e",
    "🙂👍🏽 👩‍👩‍👧‍👦🇳🇴 ❤️‍🔥 1️⃣",
    "def f(x):\n\tif x <= 0x1F:\n\t\treturn {'a': [1, 2]}\r\n",
    "for (int i = 0; i < n; ++i) {\n    sum += a[i]*b[i];  // dot\n}\n",
    '<a href="https://example.com/?q=1&r=%20">x</a>',
    "Steps:\n\n1. add\n  2. carry\n\n\n3) \\frac{10}{4} = \\boxed{2.5}",
    "$1,234,567.89 -42 3.14159e-10 ½ ² Ⅻ ①２３",
    "e\u0301 a\u0323\u0307 a\u0307\u0323 \u212b \u1100\u1161\u11a8 \uac00\u11a7 \u0344 \ufb01",
    "\x00\x04\x06\x13\x1c\x7f\xad\ufeff\ufffd\U000e0041\U0010ffff",
]
SPACES = [*" \t\n\r\x0b\x0c\x1f\x85\xa0\u2003\u200b\u2028\u202f\u3000", "\r\n", " ", " ", "\n"]
SPECIAL = ["<|im_start|>", "<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|begin_of_text|>"]
NEARLY_SPECIAL = ["<|im_", "end|>", "<|", "<think>", "</think>", "<tool_call>", "<repo_name"]


def old_characters() -> list[str]:
    """Characters that Unicode 3.2 had, which every version of every library classes alike."""
    characters = map(chr, range(0x30000))
    return [c for c in characters if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Cs", "Co")]


def strings(count: int, special: bool = True) -> list[str]:
    rng = random.Random(1)
    characters = old_characters()
    alphabets = [c for c in characters if c < "\u3400"]

    def excerpt() -> str:
        phrase = rng.choice(PHRASES)
        return phrase[rng.randrange(len(phrase)) :][: rng.randint(1, 30)]

    pieces = [
        excerpt,
        excerpt,
        lambda: unicodedata.normalize("NFD", excerpt()),
        lambda: rng.choice(SPACES) * rng.choice([1, 1, 2, 3, 4, 17]),
        lambda: "".join(rng.choices(SPACES, k=rng.randint(1, 4))),
        lambda: str(rng.randrange(10 ** rng.randint(1, 12))),
        lambda: rng.choice("=-.*#a!") * rng.randint(1, 40),
        lambda: "".join(rng.choices(rng.choice([characters, alphabets]), k=rng.randint(1, 4))),
        lambda: rng.choice(NEARLY_SPECIAL + SPECIAL if special else NEARLY_SPECIAL[2:]),
    ]
    texts = ["", *PHRASES]
    while len(texts) < count:
        texts.append("".join(rng.choice(pieces)() for _ in range(rng.randint(1, 8))))
    return texts


def conversations(count: int) -> list[list[dict[str, str]]]:
    """Any order of roles, with thinking and with white space at the edges of messages."""
    rng = random.Random(2)
    texts = strings(500, special=False)

    def text() -> str:
        edges = ["", "", "\n", "\n\n", *SPACES]
        return rng.choice(edges) + rng.choice(["", *rng.sample(texts, 5)]) + rng.choice(edges)

    def message(role: str) -> dict[str, str]:
        result = {"role": role, "content": text()}
        kind = rng.randrange(5)
        if role == "assistant" and kind < 2:
            result["content"] = f"<think>{text()}</think>{text()}"
        elif role == "assistant" and kind == 2:
            result["reasoning_content"] = text()
        elif role == "user" and kind == 0:
            result["content"] = f"<tool_response>{text()}</tool_response>"
        return result

    roles = ["system", "user", "user", "assistant", "assistant"]
    return [[message(r) for r in rng.choices(roles, k=rng.randint(1, 6))] for _ in range(count)]


def tool_conversations(count: int, most_calls: int) -> list[tuple[list[Any], list[Any]]]:
    """Messages and tools. Their JSON has unsorted keys, escapes, and floats of every size."""
    rng = random.Random(4)
    texts = strings(500, special=False)

    def value(depth: int) -> Any:
        number = rng.choice([rng.random(), 1.0, -2.5]) * 10.0 ** rng.randint(-8, 22)
        plain = [None, True, rng.randint(-(10**12), 10**12), number, -0.0, rng.choice(texts)]
        if depth > 2 or rng.random() < 0.6:
            return rng.choice(plain)
        return rng.choice([fields(depth + 1), [value(depth + 1) for _ in range(rng.randrange(3))]])

    def fields(depth: int) -> dict[str, Any]:
        return {rng.choice(texts): value(depth) for _ in range(rng.randrange(4))}

    def function(**rest: Any) -> dict[str, Any]:
        return {"type": "function", "function": {"name": f"tool_{rng.randrange(9)}", **rest}}

    cases = []
    for plain in conversations(count):
        messages: list[Any] = plain[:1] if plain[0]["role"] == "system" else []
        messages.append({"role": "user", "content": rng.choice(texts)})
        for message in plain[1:]:
            calls = rng.randint(0, most_calls) if message["role"] == "assistant" else 0
            asked = [function(arguments=fields(0)) for _ in range(calls)]
            messages.append({**message, "tool_calls": asked} if asked else message)
            answers = rng.choice([calls, calls, 1])
            messages += [{"role": "tool", "content": rng.choice(texts)} for _ in range(answers)]
        tools = [
            function(description=f"It {rng.choice(texts)}", parameters=fields(0))
            for _ in range(rng.randrange(4))
        ]
        cases.append((messages, tools))
    return cases
