"""Compares our tokenizer of a folder with one of the tokenizers library."""

import json
import os
import random
import re
import subprocess
from pathlib import Path
from typing import Any

from text_corpus import strings

Case = tuple[dict[str, Any], Any]  # a request to peer-tokenizer, and the right answer


def texts_with(pieces: list[str], count: int) -> list[str]:
    """Seeded random text, with these pieces and with spaces at its edges and among it."""
    rng = random.Random(4)
    pieces = [*pieces, " ", " ", "  ", "\n", "▁", "▁▁", "a", "<0x41>"]
    texts = strings(count)
    for text in strings(count):
        parts = [text[:5], text[5:], *rng.choices(pieces, k=rng.randint(1, 6))]
        texts.append("".join(rng.sample(parts, rng.randint(1, len(parts)))))
    return texts


def assert_answers(folder: Path, cases: list[Case]) -> None:
    result = subprocess.run(
        [Path(os.environ["COHORT_BIN"]) / "peer-tokenizer", folder],
        input="".join(json.dumps(request) + "\n" for request, _ in cases).encode(),
        capture_output=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr.decode()
    answers = zip(cases, map(json.loads, result.stdout.splitlines()), strict=True)
    wrong = [(request, ours, theirs) for (request, theirs), ours in answers if ours != theirs]
    assert cases
    assert not wrong, f"{len(wrong)} of {len(cases)} differ; the first: {wrong[0]!a}"


def encodings(peer: Any, texts: list[str], flag: bool = False) -> list[Case]:
    """With `flag`, the post-processor adds its tokens, and special tokens' text stays text."""
    peer.encode_special_tokens = flag
    found = peer.encode_batch_fast(texts, add_special_tokens=flag)
    peer.encode_special_tokens = False
    options = {"add_special": flag, "special_as_text": flag}
    return [({"text": t, **options}, one.ids) for t, one in zip(texts, found, strict=True)]


def breaks_a_character(peer: Any, tokens: list[int]) -> bool:
    """ByteFallback then replaces each byte of the run, and we only what is broken."""
    names = [peer.id_to_token(token) or "" for token in tokens]
    return any(re.fullmatch("<0x..>", name) for name in names) and "\ufffd" in peer.decode(tokens)


def decodings(peer: Any, texts: list[str]) -> list[Case]:
    """The texts' own ids, and ids at random, of which some lie past the vocabulary."""
    rng = random.Random(5)
    size = peer.get_vocab_size()
    ranges = [range(size), range(130), range(size - 10, size + 10)]
    lists = [[rng.choice(rng.choice(ranges)) for _ in range(rng.randint(1, 6))] for _ in texts]
    lists += [one.ids for one in peer.encode_batch_fast(texts)]
    return [
        ({"tokens": tokens, "skip_special": skip}, peer.decode(tokens, skip_special_tokens=skip))
        for tokens in lists
        if not breaks_a_character(peer, tokens)
        for skip in (False, True)
    ]


def continuations(peer: Any, texts: list[str]) -> list[Case]:
    """What follows each added token must get the same ids alone as within the whole text."""
    added = peer.get_added_tokens_decoder()
    cases: list[Case] = []
    for text, whole in zip(texts, peer.encode_batch(texts, add_special_tokens=False), strict=True):
        for i, (token, (begin, end)) in enumerate(zip(whole.ids, whole.offsets, strict=True)):
            if token in added and added[token].content in text[begin:end]:
                rest = text[begin:].partition(added[token].content)[2]
                request = {"text": rest, "continues": True, "after": token}
                cases.append((request, whole.ids[i + 1 :]))
    assert len(cases) > 20
    return cases
