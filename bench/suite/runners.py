"""Starts the timed programs, and asks them for runs."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO, NoReturn

# For each case of a workload: its seconds, and whatever else the program knows.
Figures = dict[str, dict[str, float]]
Runner = AbstractContextManager[Callable[[], Figures]]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

FOR_PEERS = {
    # Without these two, page faults nearly double TRL's step.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 40),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # huge pages, as our backend asks for
    "OMP_PROC_BIND": "true",  # two threads on one core would spin at each other's barriers
}


def fail(words: list[str], log: IO[bytes]) -> NoReturn:
    log.seek(0)
    sys.exit(f"{' '.join(words)} failed:\n{log.read().decode(errors='replace')[-2000:]}")


@contextmanager
def served(
    command: Sequence[object], environment: dict[str, str] | None = None, *, warm_up: bool = True
) -> Iterator[Callable[[], Figures]]:
    """A program that stays loaded, and answers each line with a run."""
    words, pipe = [str(word) for word in command], subprocess.PIPE
    variables = os.environ | (environment or {})
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            words, bufsize=0, stdin=pipe, stdout=pipe, stderr=log, env=variables
        ) as child,
    ):

        def run() -> Figures:
            assert child.stdin and child.stdout
            try:
                child.stdin.write(b"\n")
            except BrokenPipeError:
                fail(words, log)
            return json.loads(child.stdout.readline() or fail(words, log))

        if warm_up:
            run()
        yield run


def output_of(
    command: Sequence[object], environment: dict[str, str] | None = None
) -> tuple[str, float]:
    """What a program prints, and its peak resident memory in MB."""
    words = [str(word) for word in command]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            words,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=os.environ | (environment or {}),
        ) as child,
    ):
        assert child.stdout
        output = child.stdout.read()
        _, child.returncode, usage = os.wait4(child.pid, 0)
        if child.returncode != 0:
            fail(words, log)
    return output, usage.ru_maxrss * 1024 / 1e6


def maths(program: Path) -> Runner:
    """Google Benchmark warms up while it finds the number of calls."""
    tokens = 4096 * 2049 / 2
    bytes_each = {"grpo": 5, "rloo": 5, "gae": 17, "clipped_loss": 17}  # floats, and a mask

    def run() -> Figures:
        output, peak = output_of([program, "--benchmark_min_time=0.2", "--benchmark_format=json"])
        times = {
            row["name"].split("/")[0]: row["real_time"] / 1e3
            for row in json.loads(output)["benchmarks"]
        }
        return {
            name: {"seconds": times[name], "flops": 0, "bytes": size * tokens, "peak_mb": peak}
            for name, size in bytes_each.items()
        }

    return nullcontext(run)


def gguf(build: Path, kind: str) -> Path:
    """The model as llama.cpp reads it, converted once by the sources that the build came from."""
    file = build / "cohort-models" / f"{kind}.gguf"
    if not file.exists():
        cache = (build / "CMakeCache.txt").read_text()
        sources = Path(cache.split("CMAKE_HOME_DIRECTORY:INTERNAL=")[1].splitlines()[0])
        file.parent.mkdir(exist_ok=True)
        partial = file.with_suffix(".partial")
        script = [sys.executable, sources / "convert_hf_to_gguf.py", model_folder()]
        if kind == "q4_0":
            output_of([build / "bin" / "llama-quantize", gguf(build, "bf16"), partial, kind])
        else:
            output_of([*script, "--outtype", kind, "--outfile", partial])
        partial.rename(file)
    return file


def model_folder() -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"]))


def llama(build: Path, threads: int, setting: str, rows: int | None) -> Runner:
    """Decodes so many rows, or with None computes a prompt.

    llama-batched-bench cannot stay loaded, but its clock leaves loading out. The prompts warm it up
    for decoding, and a first prompt for the second.
    """
    kind, flash = setting.split(":")
    command = [build / "bin" / "llama-batched-bench", "-m", gguf(build, kind), "-t", threads]
    command += ["-fa", "on" if flash == "flash" else "off", "--output-format", "jsonl"]
    # A mapped file gets no huge pages. Older builds have another name for the flag.
    newer = "--load-mode" in output_of([command[0], "--help"])[0]
    command += ["--load-mode", "none"] if newer else ["--no-mmap"]
    if rows:
        command += ["-npp", 64, "-ntg", 64, "-npl", rows, "-c", 256 * rows]
    else:
        command += ["-npp", "512,512", "-ntg", 0, "-npl", 1, "-c", 512]

    def run() -> Figures:
        output, peak = output_of(command, FOR_PEERS)
        times = re.findall(r'"t_tg": ([\d.]+)' if rows else r'"t_pp": ([\d.]+)', output)
        seconds = float(times[-1])
        speed = (64 * rows if rows else 512) / seconds
        return {"": {"seconds": seconds, "tokens_per_second": speed, "peak_mb": peak}}

    return nullcontext(run)
