"""Runs clang-tidy over the given C++ files, in as few translation units as will cover them.

    tidy.py BUILD_FOLDER FILE...

A source that the build compiles is checked as it is compiled, so a folder of tests is one unit.
Any other source is checked with the tests' flags, and one last unit has the headers left over.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INCLUDE_FOLDERS = [
    ROOT / name for name in ("include", "tests", "bench", "examples", "examples/server")
]


def build_flags(build: Path) -> dict[Path, list[str]]:
    """The flags that matter to a parser, for each translation unit of the build."""
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        units[Path(entry["file"]).resolve()] = [
            w for w in words[1 : words.index("-o")] if w != "-Werror"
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
    """Clang 14 cannot parse today's CUDA headers, so nvcc's own warnings check such a header."""
    wanted = re.compile(r"#include <(cuda_|cublas|nccl|thrust/)")
    return any(wanted.search(path.read_text()) for path in included_by(header, set()))


def plan(build: Path, files: set[Path]) -> dict[Path, list[str]]:
    built = build_flags(build)
    units = {
        unit: flags
        for unit, flags in built.items()
        if any(path.suffix == ".cpp" for path in included_by(unit, set()) & files)
    }
    general = [
        *built[ROOT / "tests/support/main.cpp"],
        *(f"-I{folder}" for folder in INCLUDE_FOLDERS),
    ]

    def uncovered(suffix: str) -> list[Path]:
        seen: set[Path] = set()
        for unit in units:
            included_by(unit, seen)
        return sorted(path for path in files - seen if path.suffix == suffix)

    for source in uncovered(".cpp"):
        arm = ["--target=aarch64-linux-gnu"] if source.parent.name == "neon" else []
        units[source] = general + arm
    if headers := [path for path in uncovered(".hpp") if not needs_toolkit(path)]:
        rest = build / "other_headers.cpp"
        rest.write_text("".join(f'#include "{header}"\n' for header in headers))
        units[rest] = general
    return units


def passes(unit: Path, flags: list[str]) -> bool:
    start = time.monotonic()
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(unit), "--"]
    result = subprocess.run(command + flags, capture_output=True, text=True)
    report = result.stdout + result.stderr if result.returncode else ""
    print(
        f"{time.monotonic() - start:4.0f} s  {os.path.relpath(unit)}\n{report}", end="", flush=True
    )
    return result.returncode == 0


def main() -> int:
    units = plan(Path(sys.argv[1]).resolve(), {Path(name).resolve() for name in sys.argv[2:]})
    with ThreadPoolExecutor(int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", "1"))) as pool:
        return 0 if all(list(pool.map(passes, units, units.values()))) else 1


if __name__ == "__main__":
    sys.exit(main())
