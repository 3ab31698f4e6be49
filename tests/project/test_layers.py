"""Includes point one way, and the maths needs nothing but the standard library."""

import graphlib
import re
from pathlib import PurePosixPath

import pytest

BASE = {"core", "ops"}
MATHS = BASE | {"experience", "advantage", "loss", "lora", "optim", "model", "sample"}

# The folders that each folder may include, besides itself.
ALLOWED = {
    "core": set(),
    "ops": {"core"},
    "backend": BASE,
    "interop": {"core"},
    **{folder: MATHS for folder in MATHS - BASE},
    "dist": MATHS,
    "text": {"core"},
    "data": MATHS | {"text"},
    "io": MATHS | {"text", "data", "dist"},
    "rollout": MATHS | {"text", "data"},
    "engine": MATHS | {"text", "io", "dist", "train"},
    "train": MATHS | {"text", "data", "io", "rollout", "dist"},
}
THIRD_PARTY = re.compile(r"(Eigen|nlohmann|curl|openssl|dlpack|CLI|fmt|yaml-cpp)/|pcre2|utf8proc")


def includes(header, text):
    """The library's headers that a text includes, relative to include/cohort, and the others."""
    ours, others = [], []
    for bracket, name in re.findall(r'^\s*#\s*include\s*(["<])([^">]+)', text, re.MULTILINE):
        if name.startswith("cohort/"):
            ours.append(name.removeprefix("cohort/"))
        elif bracket == "<":
            others.append(name)
        else:
            pytest.fail(f'{header}: "{name}" must be written from "cohort/"')
    return ours, others


def violations(header, text):
    folder = PurePosixPath(header).parts[0]
    if folder not in ALLOWED:
        return [f"{header}: {folder}/ has no place in the table of layers"]
    ours, others = includes(header, text)
    wrong = [name for name in ours if name.split("/")[0] not in ALLOWED[folder] | {folder}]
    wrong += [name for name in others if folder in MATHS and THIRD_PARTY.match(name)]
    return [f"{header} may not include {name}" for name in wrong]


@pytest.fixture(scope="module")
def headers(root):
    library = root / "include/cohort"
    paths = [path for path in library.rglob("*") if path.suffix in (".hpp", ".inc")]
    return {str(path.relative_to(library)): path.read_text() for path in paths}


def test_includes_point_one_way(headers):
    assert headers
    assert [line for name, text in headers.items() for line in violations(name, text)] == []


def test_includes_exist_and_form_no_cycle(headers):
    graph = {name: includes(name, text)[0] for name, text in headers.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(headers)


def test_the_examples_and_the_docs_use_only_the_public_surface(root):
    suffixes = (".hpp", ".cpp", ".cu", ".md")
    paths = [path for top in ("examples", "docs") for path in (root / top).rglob("*")]
    sources = {path: path.read_text() for path in paths if path.suffix in suffixes}
    assert sources
    assert [path for path, text in sources.items() if re.search(r"\bdetail::", text)] == []


@pytest.mark.parametrize(
    ("header", "included"),
    [
        ("loss/a.hpp", '"cohort/backend/cpu.hpp"'),
        ("model/a.hpp", "<cohort/io/hub.hpp>"),
        ("advantage/a.hpp", "<nlohmann/json.hpp>"),
        ("backend/cpu/a.hpp", '"cohort/model/decoder.hpp"'),
        ("elsewhere/a.hpp", "<vector>"),
    ],
)
def test_a_wrong_include_is_caught(header, included):
    assert len(violations(header, f"#include {included}\n")) == 1
