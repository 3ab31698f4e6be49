"""Prints a header for Doxygen, with what it would take for markup in our comments escaped."""

import re
import sys
from pathlib import Path

PROSE = re.compile(r"(///<? )(?!   )(.*)")  # an indented comment is code
CODE_OR_MARKUP = re.compile(r"`[^`]*`|([\\@<])")


def escaped(comment: re.Match[str]) -> str:
    return comment[1] + CODE_OR_MARKUP.sub(lambda m: f"\\{m[1]}" if m[1] else m[0], comment[2])


sys.stdout.buffer.write(PROSE.sub(escaped, Path(sys.argv[1]).read_text("utf-8")).encode())
