"""Whatever a release let a program name is still there."""

from pathlib import Path

import pytest
import surface

LISTS = sorted(Path(__file__).parent.glob("*/surface.txt"))
assert LISTS


def breaks(released, present):
    for owner, names in released.items():
        if owner not in present:
            yield f"{owner} is gone"
        elif owner.startswith("fields") and present[owner][: len(names)] != names:
            yield f"{owner} must still start with {' '.join(names)}"
        elif lost := [name for name in names if name not in present[owner]]:
            yield f"{owner} lacks {' '.join(lost)}"


@pytest.mark.parametrize("file", LISTS, ids=lambda file: file.parent.name)
def test_nothing_released_is_gone(file):
    lines = [line.partition(":") for line in file.read_text().splitlines()]
    released = {owner: names.split() for owner, _, names in lines}
    assert list(breaks(released, surface.surface())) == []


HEADER = """namespace detail {
inline int hidden() {}
}  // namespace detail
enum class Side { left, right };
struct Options {
  int first = 1;
  std::function<void(int)> second{};
  void check() const {}
};
inline int run(Options options) {}
"""


@pytest.mark.parametrize(
    ("old", "new", "count"),
    [
        ("hidden", "other", 0),
        ("second{};", "second{};\n  int third = 0;", 0),
        ("int first", "int zeroth = 0;\n  int first", 1),
        ("second", "other", 1),
        ("check", "other", 1),
        ("left, right", "left", 1),
        ("run", "other", 1),
    ],
)
def test_a_break_is_caught(old, new, count):
    before, after = (surface.declarations("a", text) for text in (HEADER, HEADER.replace(old, new)))
    assert len(list(breaks(before, after))) == count
