"""Each step of a tokenizer against the tokenizers library, on seeded random text."""

import functools
import json

import pytest
from text_corpus import old_characters
from tokenizer_peer import assert_answers, continuations, decodings, encodings, texts_with
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, trainers
from tokenizers import pre_tokenizers as pre

ADDED = ["<s>", "</s>", "[x]", "[ y]"]
TEXTS = texts_with([*ADDED, "ab", "==", "."], 500)
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
SPACES = normalizers.Replace(" ", "▁")
LEGACY = normalizers.Sequence([normalizers.Prepend("▁"), SPACES])
UNDO = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]


@functools.cache
def trained(byte_level):
    """Its merges cross all that could end a word, so that a wrong cut changes the ids."""
    tokenizer = Tokenizer(models.BPE())
    options = {"limit_alphabet": 300}
    if byte_level:
        tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=False, use_regex=False)
        options = {"initial_alphabet": pre.ByteLevel.alphabet()}
    trainer = trainers.BpeTrainer(vocab_size=2500, max_token_length=4, **options)
    texts = [text.replace("<", "").replace("[", "") for text in TEXTS]  # no added token is learnt
    tokenizer.train_from_iterator(texts + [text.replace(" ", "▁") for text in texts], trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return list(model["vocab"]), [tuple(merge) for merge in model["merges"]]


def build(byte_level=False, byte_names=BYTES, model=None, flags=None, **stages):
    words, merges = trained(byte_level)
    names = ["<unk>", "<s>", *([] if byte_level else byte_names), *words]
    options = {"byte_fallback": not byte_level} | (model or {})
    peer = Tokenizer(models.BPE({name: i for i, name in enumerate(names)}, merges, **options))
    peer.decoder = decoders.ByteLevel() if byte_level else decoders.Sequence(UNDO)
    for name, stage in stages.items():
        setattr(peer, name, stage)
    flags = {"normalized": False} | (flags or {})
    peer.add_tokens([AddedToken(text, special="s" in text, **flags) for text in ADDED])
    return peer


@pytest.fixture
def check(tmp_path):
    def compare(peer, cases=None):
        peer.save(str(tmp_path / "tokenizer.json"))
        if cases is None:
            cases = encodings(peer, TEXTS) + encodings(peer, TEXTS, True) + decodings(peer, TEXTS)
            cases += continuations(peer, TEXTS)
        assert_answers(tmp_path, cases)

    return compare


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
def test_unicode_forms(check, form):
    peer = build(normalizer=getattr(normalizers, form)())
    check(peer)
    every = [f"a{character}\u0323" for character in old_characters()]
    check(peer, encodings(peer, ["".join(every[i : i + 64]) for i in range(0, len(every), 64)]))


NORMALIZERS = {
    "prepend": normalizers.Prepend("▁"),
    "spaces": SPACES,
    "legacy": LEGACY,
    "delete": normalizers.Replace("==", ""),
    "literal": normalizers.Replace(".", "$1"),
    "runs": normalizers.Replace(Regex(r"\s{2,}"), " "),
    "edges": normalizers.Replace(Regex(r"\A +| +\z"), ""),
    "empty_matches": normalizers.Replace(Regex("=*"), "-"),
    "nested": normalizers.Sequence([normalizers.NFKC(), LEGACY, normalizers.Sequence([])]),
}


@pytest.mark.parametrize("name", NORMALIZERS)
@pytest.mark.parametrize("scheme", [None, "first"])
def test_normalizers(check, name, scheme):
    metaspace = {"pre_tokenizer": pre.Metaspace(prepend_scheme=scheme)} if scheme else {}
    check(build(normalizer=NORMALIZERS[name], **metaspace))


@pytest.mark.parametrize("pattern", [" ", ".", "==", "", r"/\s/", r"/\p{L}+/", "/=*/", "/(?=a)/"])
@pytest.mark.parametrize("behavior", BEHAVIORS)
@pytest.mark.parametrize("invert", [False, True])
def test_split(check, pattern, behavior, invert):
    pattern = Regex(pattern[1:-1]) if pattern.startswith("/") else pattern
    peer = build(pre_tokenizer=pre.Split(pattern, behavior, invert))
    check(peer, encodings(peer, TEXTS))


@pytest.mark.parametrize("scheme", ["always", "first", "never"])
@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("before", [[], [pre.Digits()], [pre.Split("a", "removed")]])
def test_metaspace(check, scheme, split, before):
    steps = pre.Sequence([*before, pre.Metaspace(prepend_scheme=scheme, split=split)])
    check(build(pre_tokenizer=steps, decoder=decoders.Metaspace(prepend_scheme=scheme)))


@pytest.mark.parametrize("space", [False, True])
@pytest.mark.parametrize("regex", [False, True])
@pytest.mark.parametrize("before", [[], [pre.Digits(individual_digits=True)]])
def test_byte_level(check, space, regex, before):
    steps = pre.Sequence([*before, pre.ByteLevel(add_prefix_space=space, use_regex=regex)])
    check(build(byte_level=True, pre_tokenizer=steps))


@pytest.mark.parametrize("byte_names", [BYTES, BYTES[:0xE0]], ids=["all", "some"])
@pytest.mark.parametrize("fallback", [False, True])
@pytest.mark.parametrize("unknown", [{}, {"fuse_unk": False}, {"fuse_unk": True}])
def test_characters_without_a_token(check, byte_names, fallback, unknown):
    model = {"byte_fallback": fallback} | (unknown and unknown | {"unk_token": "<unk>"})
    peer = build(byte_names=byte_names, model=model)
    check(peer, encodings(peer, TEXTS))


def test_whole_words(check):
    peer = build(model={"ignore_merges": True}, pre_tokenizer=pre.Metaspace())
    check(peer, encodings(peer, TEXTS))


@pytest.mark.parametrize(
    "steps",
    [
        [decoders.ByteFallback()],
        [decoders.Fuse()],
        [decoders.Replace("ab", ""), *UNDO],
        [*UNDO, decoders.Strip(" ", 1, 0)],
        [*UNDO, decoders.Strip("=", 3, 0)],
        [decoders.Metaspace(), decoders.ByteFallback(), decoders.Fuse()],
    ],
)
def test_decoders(check, steps):
    peer = build(normalizer=LEGACY, decoder=decoders.Sequence(steps))
    check(peer, decodings(peer, TEXTS))


@pytest.mark.parametrize(
    "stages",
    [
        {"normalizer": LEGACY},
        {"normalizer": normalizers.NFKC(), "pre_tokenizer": pre.Metaspace()},
        {"normalizer": SPACES, "pre_tokenizer": pre.Metaspace(prepend_scheme="first")},
    ],
    ids=["legacy", "always", "first"],
)
@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("strip", [{}, {"lstrip": True}, {"rstrip": True}])
def test_added_tokens(check, stages, normalized, strip):
    peer = build(flags={"normalized": normalized, **strip}, **stages)
    # The library decodes a special token in its normalized form, and then fails to skip it.
    specials = {peer.token_to_id("<s>"), peer.token_to_id("</s>")} if normalized else set()
    cases = [case for case in decodings(peer, TEXTS) if not specials & set(case[0]["tokens"])]
    cases += encodings(peer, TEXTS) + encodings(peer, TEXTS, True) + continuations(peer, TEXTS)
    check(peer, cases)
