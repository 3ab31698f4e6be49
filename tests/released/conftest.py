"""Builds a release's C++ programs as a user would: header-only, in a CMake project of their own.

Parsing the headers is most of the cost, so the quick tests build all of them as one program. The
slow ones build each file alone, which shows that it includes all that it needs.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
HEADER = re.compile(r'^#include (?!".*\.cpp").*', re.MULTILINE)
PROJECT = f"""cmake_minimum_required(VERSION 3.22)
project(user CXX)
add_subdirectory("{ROOT}" cohort)
link_libraries(cohort::io cohort::eigen cohort::dlpack)
"""
# In a namespace, main may not leave out its return. So each becomes `auto start()`.
START = """
#include <string_view>
#include <type_traits>
#define main() unused(); auto start()
template <class Result>
int status_of(Result (&start)()) {
  if constexpr (std::is_void_v<Result>) { return start(), 0; } else { return start(); }
}
"""


def is_program(source):
    return "\nint main() {" in source.read_text()


def joined(sources):
    """One program, whose argument chooses among those of `sources`."""
    programs = [source for source in sources if is_program(source)]
    lines = sorted({line for source in sources for line in HEADER.findall(source.read_text())})
    lines += [START, *(f'namespace {path.stem} {{\n#include "{path}"\n}}' for path in programs)]
    lines += ["#undef main", "int main(int, char** argv) {", "std::string_view name = argv[1];"]
    lines += [f'if (name == "{p.stem}") return status_of({p.stem}::start);' for p in programs]
    return "\n".join([*lines, "return 127;", "}\n"])


@pytest.fixture(scope="module", params=["joined", pytest.param("alone", marks=pytest.mark.slow)])
def programs(request, tmp_path_factory):
    """The command that runs each program beside the test, by its file's name."""
    sources = sorted(request.path.parent.rglob("*.cpp"))
    texts = "".join(source.read_text() for source in sources)
    for source in sources:
        assert is_program(source) or f'/{source.name}"' in texts, f"nothing calls {source}"

    folder = tmp_path_factory.mktemp(request.param)
    names = [source.stem for source in sources if is_program(source)]
    if request.param == "joined":
        (folder / "joined.cpp").write_text(joined(sources))
        targets = ["add_executable(joined joined.cpp)"]
        commands = {name: [folder / "build/joined", name] for name in names}
    else:
        targets = [
            f'add_{"executable" if is_program(source) else "library"}({source.stem} "{source}")'
            for source in sources
        ]
        commands = {name: [folder / "build" / name] for name in names}
    (folder / "CMakeLists.txt").write_text(PROJECT + "\n".join(targets))
    compiler = f"-DCMAKE_CXX_COMPILER={os.environ.get('COHORT_CXX', 'c++')}"
    for command in (["-B", "build", compiler], ["--build", "build"]):
        done = subprocess.run(["cmake", *command], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    return commands
