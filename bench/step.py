"""Runs step-short through cohort and through TRL in turn, and prints the ratios.

    python bench/step.py [--bin build/bin] [--threads N] [--rounds 3]

The interpreter needs the packages of tests/reference/requirements.txt. TRL first tries each
setting that `--trl` lists, and keeps its fastest.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

# Without these, page faults nearly double TRL's step.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}


class Figure(NamedTuple):
    seconds: float
    megabytes: float


def measure(command: list[str], environment: dict[str, str]) -> tuple[Any, float]:
    """The JSON that a program prints, and its peak resident memory in MB."""
    child = subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment)
    assert child.stdout is not None
    output = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{' '.join(command)} failed")
    return json.loads(output), usage.ru_maxrss * 1024 / 1e6


def ours(folder: Path, threads: int) -> Figure:
    command = [
        str(folder / "bench-step"),
        "--benchmark_filter=step-short",
        "--benchmark_format=json",
    ]
    report, megabytes = measure(command, {"COHORT_THREADS": str(threads)})
    (run,) = report["benchmarks"]
    if run.get("error_occurred"):
        sys.exit(run["error_message"])
    return Figure(run["real_time"], megabytes)


def trl(setting: str, threads: int) -> Figure:
    dtype, micro_batch = setting.split(":")
    script = Path(__file__).parent / "peers" / "trl_step.py"
    flags = ["--threads", str(threads), "--dtype", dtype, "--micro-batch", micro_batch]
    report, megabytes = measure([sys.executable, str(script), *flags], KEEP_MEMORY)
    return Figure(report["seconds"], megabytes)


def default_settings() -> list[str]:
    """bfloat16 is emulated, and many times slower, on a processor without instructions for it."""
    flags = Path("/proc/cpuinfo").read_text()
    dtypes = ["float32", "bfloat16"] if "bf16" in flags else ["float32"]
    return [f"{dtype}:{rows}" for dtype in dtypes for rows in (4, 8, 16, 32)]


def show(name: str, figure: Figure) -> Figure:
    print(f"{name:<24}{figure.seconds:7.2f} s{figure.megabytes:8.0f} MB", flush=True)
    return figure


def median(figures: tuple[Figure, ...]) -> Figure:
    return Figure(*(statistics.median(values) for values in zip(*figures)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=Path("build/bin"))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--trl", nargs="+", default=default_settings(), metavar="DTYPE:ROWS")
    given = parser.parse_args()

    best = given.trl[0]
    if len(given.trl) > 1:
        best = min(given.trl, key=lambda one: show(f"trying TRL {one}", trl(one, given.threads)))
    rounds = [
        (
            show("cohort", ours(given.bin, given.threads)),
            show(f"TRL {best}", trl(best, given.threads)),
        )
        for _ in range(given.rounds)
    ]
    us, them = (median(figures) for figures in zip(*rounds))
    show("median, cohort", us)
    show(f"median, TRL {best}", them)
    print(
        f"step-short on {given.threads} threads: {them.seconds / us.seconds:.2f} times as fast, "
        f"in {us.megabytes / them.megabytes:.2f} of the peak memory"
    )


if __name__ == "__main__":
    main()
