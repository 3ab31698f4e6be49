"""Each header, and each block of C++ in the docs, compiles alone and without warnings.

Most of the time would go to parsing the same includes again. So sources are grouped by the slow
headers that they reach, and what all of a group include is precompiled. No source is given a
header that it does not include.
"""

import functools
import os
import re
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

LIBRARY = Path(__file__).resolve().parents[2] / "include"
SLOW = {
    "<nlohmann/json.hpp>",
    "<filesystem>",
    '"cohort/core/error.hpp"',
    '"cohort/core/buffer.hpp"',
    '"cohort/experience/experience.hpp"',
    '"cohort/model/model.hpp"',
    '"cohort/backend/cpu.hpp"',
}
WORTH_PRECOMPILING = 4  # sources in a group


@functools.cache
def reached_by(source):
    """The names that a source includes, at any depth, other than under an #if."""
    names, depth = set(), 0
    for word, rest in re.findall(r"^#\s*(if|endif|include) ?(\S*)", source, re.MULTILINE):
        depth += {"if": 1, "endif": -1, "include": 0}[word]
        if word == "include" and depth == 0 and not rest.endswith(('.inc"', '.py"')):
            names.add(rest)
            if rest.startswith('"') and (LIBRARY / rest[1:-1]).is_file():
                names |= reached_by((LIBRARY / rest[1:-1]).read_text())
    return frozenset(names)


def errors_of(sources, compiler, check_syntax):
    """`sources` maps each text to compile to the names that may be included before it."""
    assert sources
    groups = defaultdict(list)
    for source, names in sources.items():
        groups[names & SLOW].append(source)

    def check_group(group):
        with tempfile.TemporaryDirectory() as folder:
            flags = []
            if len(group) >= WORTH_PRECOMPILING:
                names = frozenset.intersection(*(sources[source] for source in group))
                shared = Path(folder) / "shared.hpp"
                shared.write_text("".join(f"#include {name}\n" for name in sorted(names)))
                if errors := check_syntax(shared, compiler):
                    return errors
                flags = ["-include", shared, "-Winvalid-pch"]
            return "".join(check_syntax(source, compiler, *flags) for source in group)

    with ThreadPoolExecutor(int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", "2"))) as pool:
        return "".join(pool.map(check_group, sorted(groups.values(), key=len, reverse=True)))


@pytest.fixture(scope="module")
def headers():
    headers = {str(path.relative_to(LIBRARY)) for path in LIBRARY.rglob("*.hpp")}
    headers.remove("cohort/data/parquet.hpp")  # the trainer has Arrow for it
    headers.remove("cohort/dist/mpi.hpp")  # dist/ compiles it, where MPI is installed
    # gpu/ compiles these, where nvcc is installed.
    for name in ("cuda", "cuda/instructions", "cuda/runtime", "cuda/status", "thrust"):
        headers.remove(f"cohort/backend/{name}.hpp")
    return sorted(headers)


def test_no_two_headers_define_the_same_name(headers, check_syntax):
    errors = check_syntax("".join(f'#include "{name}"\n' for name in headers))
    assert not errors, errors


def test_each_header_compiles_alone(headers, compiler, check_syntax):
    sources = {f'#include "{name}"\n': reached_by((LIBRARY / name).read_text()) for name in headers}
    errors = errors_of(sources, compiler, check_syntax)
    assert not errors, errors


def test_each_code_block_compiles_alone(code_blocks, compiler, check_syntax):
    errors = errors_of({block: reached_by(block) for block in code_blocks}, compiler, check_syntax)
    assert not errors, errors


@pytest.mark.parametrize(
    ("fault", "named"), [("std::bitset<8> bits;", "bitset"), ("void f() { int idle; }", "idle")]
)
def test_a_fault_is_not_hidden_by_the_rest_of_its_group(fault, named, compiler, check_syntax):
    sound = [f"#include <bitset>\n#include <cstddef>\nint n = {n};\n" for n in range(4)]
    sources = {source: reached_by(source) for source in [*sound, f"#include <cstddef>\n{fault}\n"]}
    assert named in errors_of(sources, compiler, check_syntax)
