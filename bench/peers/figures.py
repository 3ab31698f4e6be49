"""The peers' side of the exchange with speed.py, as bench/figures.hpp is ours."""

import argparse
import ctypes
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

Figures = dict[str, dict[str, float]]


def torch_flags(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    return parser


def megabytes(key: str) -> float:
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return float(fields[key].split()[0]) * 1024 / 1e6


def seconds_of(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


class Exchange:
    """Make it once all is loaded: working memory is the peak less what is resident now."""

    def __init__(self) -> None:
        ctypes.CDLL(None).malloc_trim(0)
        self.loading = megabytes("VmHWM")
        Path("/proc/self/clear_refs").write_text("5")
        self.loaded = megabytes("VmRSS")

    def wait(self) -> None:
        """Returns when a run is asked for, and exits at the end of the input."""
        if not sys.stdin.readline():
            sys.exit()

    def answer(self, figures: Figures) -> None:
        most = megabytes("VmHWM")
        memory = {"peak_mb": max(most, self.loading), "working_mb": most - self.loaded}
        line = json.dumps({name: figure | memory for name, figure in figures.items()})
        print(line, file=sys.__stdout__, flush=True)


def serve(run: Callable[[], Figures]) -> None:
    exchange = Exchange()
    while True:
        exchange.wait()
        exchange.answer(run())
