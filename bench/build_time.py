"""Times builds from a fresh clone. Run it with nothing else running.

python3 bench/build_time.py rebuild|whole|quickstart [COMMIT]

rebuild     the README's program with cohort::compiled, after an edit
whole       everything that ./tests/run compiles
quickstart  from the command to the start of training
"""

import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROJECT = """cmake_minimum_required(VERSION 3.22)
project(mine CXX)
add_subdirectory(cohort)
add_executable(mine main.cpp)
target_link_libraries(mine PRIVATE cohort::compiled)
"""


def core_seconds(folder: Path, *command: str) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return used() - before


def rebuild(clone: Path) -> None:
    project = clone.parent
    (project / "CMakeLists.txt").write_text(PROJECT)
    source = (clone / "README.md").read_text().split("```cpp\n")[1].split("```")[0]
    (project / "main.cpp").write_text(source)
    core_seconds(project, "cmake", "-S", ".", "-B", "build", "-DCMAKE_BUILD_TYPE=Release")
    for label in ("first build", "after an edit", "after an edit"):
        (project / "main.cpp").touch()
        seconds = core_seconds(project, "cmake", "--build", "build", "-j", str(os.cpu_count()))
        print(f"{label}: {seconds:.1f} core-seconds", flush=True)


def whole(clone: Path) -> None:
    print(f"{core_seconds(clone, 'tests/run', '--build'):.0f} core-seconds")


def quickstart(clone: Path) -> None:
    start = time.perf_counter()
    with subprocess.Popen(
        ["examples/quickstart"], cwd=clone, stderr=subprocess.PIPE, text=True, process_group=0
    ) as process:
        for line in process.stderr or []:
            if line.startswith(("watch the run", "step ")):
                what = "step 1 has ended" if line.startswith("step ") else "the run has begun"
                print(f"{what} after {time.perf_counter() - start:.0f} s", flush=True)
            if line.startswith("step "):
                os.killpg(process.pid, signal.SIGKILL)
                return
    sys.exit("the quickstart ended before its first step")


def main() -> None:
    measures = {"rebuild": rebuild, "whole": whole, "quickstart": quickstart}
    if len(sys.argv) not in (2, 3) or sys.argv[1] not in measures:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        clone = Path(folder) / "cohort"
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        subprocess.run(["git", "checkout", "--quiet", *sys.argv[2:]], cwd=clone, check=True)
        measures[sys.argv[1]](clone)


if __name__ == "__main__":
    main()
