"""A backend that lacks a member gets a short compile error that names the member."""

import re

import pytest

MEMBERS = {
    "space": "using space = cohort::Host;",
    "allocate": "cohort::Allocation allocate(std::size_t);",
    "copy": "void copy(void*, const void*, std::size_t, cohort::Direction);",
    "for_each": "template <class F> void for_each(cohort::Index, F);",
}
USES = {
    "assertion": "static_assert(cohort::Backend<Mine>);",
    "call": """void f(Mine& mine, cohort::View<float> values, cohort::View<int> ids) {
        cohort::advantages(mine, cohort::Grpo{}, values, ids, values);
    }""",
}


def source(use, without=None):
    members = "\n".join(text for name, text in MEMBERS.items() if name != without)
    return f'#include "cohort/advantage/grpo.hpp"\nstruct Mine {{\n{members}\n}};\n{use}\n'


def test_a_whole_backend_compiles(compiler, check_syntax):
    assert check_syntax(source("\n".join(USES.values())), compiler) == ""


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("member", MEMBERS)
def test_the_missing_member_is_named(member, use, compiler, check_syntax):
    errors = check_syntax(source(USES[use], without=member), compiler)
    assert {name for name in MEMBERS if re.search(rf"(\.|::){name}\b", errors)} == {member}, errors
    assert errors.count("error:") == 1 and len(errors.splitlines()) <= 25, errors
