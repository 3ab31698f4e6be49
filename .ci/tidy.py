"""Runs clang-tidy over the given C++ files, in as few translation units as will cover them.

    tidy.py BUILD_FOLDER FILE...

A source that the build compiles is checked as it is compiled, so a program of tests is one unit.
Any other source is checked with the tests' flags, and one last unit has the headers left over.
Most of a unit's time goes to the headers of its dependencies, so units with the same flags are
joined. If their names clash, they are checked apart.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INCLUDE_FOLDERS = [
    ROOT / name
    for name in (
        "include",
        "tests",
        "bench",
        "examples",
        "examples/server",
        "examples/libtorch_backend",
    )
]
NOT_FOR_PARSERS = re.compile(r"^(-Werror|-Wno-maybe-uninitialized|-O.|-fno-(inline|tree)-.*)$")


def build_flags(build: Path) -> dict[Path, list[str]]:
    """The flags that matter to a parser, for each translation unit of the build."""
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        units[Path(entry["file"]).resolve()] = [
            word for word in words[1 : words.index("-o")] if not NOT_FOR_PARSERS.search(word)
        ]
    return units


def included_by(unit: Path, seen: set[Path]) -> set[Path]:
    """Adds a file to `seen`, with all of the project's files that it includes."""
    if unit not in seen:
        seen.add(unit)
        for name in re.findall(r'#include "([^"]+)"', unit.read_text()):
            for folder in (unit.parent, *INCLUDE_FOLDERS):
                if (folder / name).is_file():
                    included_by((folder / name).resolve(), seen)
                    break
    return seen


def needs_toolkit(header: Path) -> bool:
    """Clang 14 cannot parse today's CUDA headers, and only the slow tests install libtorch.

    The compiler's own warnings check such a file.
    """
    wanted = re.compile(r"#include <(cuda_|thrust/|ATen/)")
    return any(wanted.search(path.read_text()) for path in included_by(header, set()))


def plan(build: Path, files: set[Path]) -> dict[Path, list[str]]:
    built = build_flags(build)
    units = {
        unit: flags
        for unit, flags in built.items()
        if any(path.suffix == ".cpp" for path in included_by(unit, set()) & files)
    }
    # A folder of tests has a unit of its own, and is also a part of one that is joined.
    sources = {
        unit: {path for path in included_by(unit, set()) & files if path.suffix == ".cpp"}
        for unit in units
    }
    units = {
        unit: flags
        for unit, flags in units.items()
        if not any(sources[unit] < others for others in sources.values())
    }
    general = [
        *next(flags for unit, flags in built.items() if "test-core.dir" in unit.parts),
        *(f"-I{folder}" for folder in INCLUDE_FOLDERS),
    ]

    def uncovered(suffix: str) -> list[Path]:
        seen: set[Path] = set()
        for unit in units:
            included_by(unit, seen)
        return sorted(path for path in files - seen if path.suffix == suffix)

    for source in uncovered(".cpp"):
        arm = ["--target=aarch64-linux-gnu"] if source.parent.name == "neon" else []
        if not needs_toolkit(source):
            units[source] = general + arm
    if headers := [path for path in uncovered(".hpp") if not needs_toolkit(path)]:
        rest = build / "other_headers.cpp"
        rest.write_text("".join(f'#include "{header}"\n' for header in headers))
        units[rest] = general
    return units


def faults_of(unit: Path, flags: list[str], name: str) -> str:
    start = time.monotonic()
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(unit), "--"]
    result = subprocess.run(command + flags, capture_output=True, text=True)
    print(f"{time.monotonic() - start:4.0f} s  {name}", flush=True)
    return f"{name} failed\n{result.stdout}{result.stderr}" if result.returncode else ""


def faults_of_group(joined: Path, units: list[Path], flags: list[str]) -> str:
    names = [os.path.relpath(unit) for unit in units]
    if len(units) > 1:
        parts = (
            f'#define main main_{number}\n#include "{unit}"\n#undef main\n'
            for number, unit in enumerate(units)
        )
        joined.write_text("".join(parts))
        faults = faults_of(joined, flags, f"{names[0]} and {len(units) - 1} more")
        if "[clang-diagnostic-" not in faults:  # a clash would show as one of the compiler's own
            return faults
    return "".join(faults_of(unit, flags, name) for unit, name in zip(units, names))


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    by_flags = defaultdict(list)
    for unit, flags in plan(build, {Path(name).resolve() for name in sys.argv[2:]}).items():
        by_flags[tuple(flags)].append(unit)
    groups = sorted(by_flags.items(), key=lambda group: -len(group[1]))
    with ThreadPoolExecutor(int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", "1"))) as pool:
        jobs = [
            pool.submit(faults_of_group, build / f"joined_{number}.cpp", units, list(flags))
            for number, (flags, units) in enumerate(groups)
        ]
    faults = "".join(job.result() for job in jobs)
    print(faults, end="")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
