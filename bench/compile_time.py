"""Times the compilation of a program that computes GRPO advantages."""

import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCE = "tests/project/consumer/grpo.cpp"


def seconds(command: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([*command, "-o", f"{folder}/grpo"], cwd=ROOT, check=True)
        return time.perf_counter() - start


def main() -> None:
    for compiler in ("g++", "clang++"):
        if shutil.which(compiler) is None:
            print(f"{compiler} is not installed")
            continue
        for optimise in ([], ["-O2"]):
            command = [compiler, "-std=c++20", "-I", "include", *optimise, SOURCE]
            seconds(command)  # a warm-up
            print(f"{statistics.median(seconds(command) for _ in range(5)):.2f} s ", *command)


if __name__ == "__main__":
    main()
