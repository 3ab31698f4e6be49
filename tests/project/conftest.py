"""What the checks of the project's sources and packaging share. They are run by ctest."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest


def _run(*command, **options):
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


@pytest.fixture(scope="session")
def root():
    return Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def run():
    """Runs a command that must succeed, or with ok=False must fail, and returns its output."""

    def run(*command, ok=True, **options):
        result = _run(*command, **options)
        assert (result.returncode == 0) == ok, result.stdout
        return result.stdout

    return run


@pytest.fixture(params=["g++", "clang++"])
def compiler(request):
    if shutil.which(request.param) is None:
        pytest.skip(f"{request.param} is not installed")
    return request.param


@pytest.fixture(scope="session")
def check_syntax(root):
    """Compiles a source text without warnings, and returns the errors, if any.

    Given the path of a header instead, it precompiles that, for later use with -include.
    """
    own = str(root / "include")
    folders = set(os.environ.get("COHORT_INCLUDES", "").split(":")) - {"", own, "/usr/include"}
    flags = ["-std=c++20", "-Wall", "-Wextra", "-Werror", "-I", own]
    flags += [f"-isystem{folder}" for folder in sorted(folders)]

    def check_syntax(source, compiler=None, *more):
        compiler = compiler or os.environ.get("COHORT_CXX", "c++")
        if isinstance(source, Path):
            result = _run(compiler, *flags, "-x", "c++-header", source, "-o", f"{source}.gch")
        else:
            result = _run(compiler, *flags, *more, "-fsyntax-only", "-x", "c++", "-", input=source)
        return result.stdout or "failed" if result.returncode else ""

    return check_syntax


@pytest.fixture(scope="session")
def code_blocks(root):
    """The C++ in the README and the docs, each block starting with a #line that says where."""
    blocks = []
    for page in [*root.glob("README.md"), *sorted(root.glob("docs/**/*.md"))]:
        inside = False
        for number, line in enumerate(page.read_text().splitlines(), start=1):
            if line.strip() in ("```cpp", "```c++"):
                inside = True
                blocks.append(f'#line {number + 1} "{page}"\n')
            elif line.strip() == "```":
                inside = False
            elif inside:
                blocks[-1] += line + "\n"
    return blocks


@pytest.fixture(scope="session")
def checkout(root, run, tmp_path_factory):
    """A git repository of the library, outside this one."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("cmake", "include"):
        shutil.copytree(root / name, folder / name)
    for name in ("CMakeLists.txt", "CMakePresets.json", "LICENSE"):
        shutil.copy(root / name, folder)
    plain = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    plain |= {"GIT_CONFIG_GLOBAL": os.devnull}
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Release"]):
        run("git", *author, *command, cwd=folder, env=plain)
    return folder


@pytest.fixture(scope="session")
def package(checkout, run, tmp_path_factory):
    """The release archive, unpacked at a path with a space in it."""
    run("cmake", "--preset", "package", cwd=checkout)
    run("cmake", "--build", "--preset", "package", cwd=checkout)
    (archive,) = checkout.glob("build/package/cohort-*.tar.gz")
    folder = tmp_path_factory.mktemp("archive") / "un packed"
    folder.mkdir()
    run("cmake", "-E", "tar", "xf", archive, cwd=folder)
    (prefix,) = folder.iterdir()
    return prefix
