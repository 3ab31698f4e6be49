"""The C++ in the README and the docs compiles.

Parsing the headers is most of the cost, so the blocks share one compiler run, each in a namespace.
test_headers.py compiles each block alone.
"""

import re

INCLUDE = re.compile(r"^[ \t]*#include .*$", re.MULTILINE)
NEEDS_GLOBAL_SCOPE = re.compile(r"^namespace (cohort|std)\b|^template <>|^#define", re.MULTILINE)


def joined(blocks):
    includes = sorted({line for block in blocks for line in INCLUDE.findall(block)})
    bodies = [
        f"namespace block{number} {{\n{INCLUDE.sub('', block)}}}\n"
        for number, block in enumerate(blocks)
    ]
    # In a namespace, main is a function like any other, and may not leave out its return.
    return "\n".join([*includes, '#pragma GCC diagnostic ignored "-Wreturn-type"', *bodies])


def test_code_blocks_compile(code_blocks, check_syntax):
    assert code_blocks
    alone = [block for block in code_blocks if NEEDS_GLOBAL_SCOPE.search(block)]
    for source in [*alone, joined([block for block in code_blocks if block not in alone])]:
        errors = check_syntax(source)
        assert not errors, errors


def test_a_block_cannot_lean_on_another(check_syntax):
    assert "missing" in check_syntax(joined(["int missing = 0;\n", "int copy = missing;\n"]))
