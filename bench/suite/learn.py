"""The `learn` workload: each run trains the quickstart's task from the next seed, to a goal."""

import itertools
import json
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from . import runners
from .runners import Figures, Runner

RECIPE = Path(__file__).parents[2] / "examples" / "recipes" / "arithmetic.yaml"
GOAL = 0.65
TEST_EVERY = 4


def whole_lines(file: Path) -> list[Any]:
    return [json.loads(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []


def ours(command: Sequence[object], data: Path) -> Runner:
    """The time is that of the steps. A run that misses the goal has all of them."""
    seeds = itertools.count()

    def run() -> Figures:
        with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile() as log:
            flags = [RECIPE, "--out", out, "--seed", next(seeds), f"--set=eval_every={TEST_EVERY}"]
            flags += ["--data", data / "arithmetic_train.jsonl"]
            flags += ["--test-data", data / "arithmetic_test.jsonl"]
            words = [str(word) for word in [*command, *flags]]

            def at_goal() -> list[Any]:
                tests = whole_lines(Path(out, "tests.jsonl"))
                return [test for test in tests if test["accuracy"] >= GOAL]

            with subprocess.Popen(words, stdout=log, stderr=log) as child:
                while child.poll() is None and not at_goal():
                    time.sleep(0.5)
                child.kill()
            if child.returncode != 0 and not at_goal():
                runners.fail(words, log)
            last = [*at_goal(), whole_lines(Path(out, "tests.jsonl"))[-1]][0]
            steps = whole_lines(Path(out, "metrics.jsonl"))[: last["step"]]
        seconds = sum(step["step_seconds"] for step in steps)
        return {"": {"seconds": seconds, "steps": last["step"], "accuracy": last["accuracy"]}}

    return nullcontext(run)


def peer(command: Sequence[object], data: Path) -> Runner:
    seeds = itertools.count()

    def run() -> Figures:
        flags = ["--data", data, "--seed", next(seeds), "--goal", GOAL, "--test-every", TEST_EVERY]
        return {"": json.loads(runners.output_of([*command, *flags], runners.FOR_PEERS)[0])}

    return nullcontext(run)
