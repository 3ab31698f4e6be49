"""Our side of each workload runs, at a small size. No time is checked."""

import json
import os
from pathlib import Path

import pytest

BIN = Path(os.environ["COHORT_BIN"])


def figures_of(run, program, *flags):
    return json.loads(run(BIN / program, *flags, "--runs", "0", input="\n").splitlines()[-1])


@pytest.mark.parametrize("mode", ["fp32", "bf16", "int16", "int8", "int4"])
@pytest.mark.parametrize(
    "workload", ["step-short", "sft", "tenants", "decode", "prefill", "head", "matmul"]
)
def test_a_workload_runs(run, workload, mode):
    size = ["--rows", "1"] if workload == "matmul" else ["--tokens", "4"]
    figures = figures_of(run, "bench-speed", workload, "--mode", mode, *size)
    assert len(figures) == (5 if workload == "matmul" else 1)
    assert all(one["flops"] > 0 and one["bytes"] > 0 for one in figures.values())


def test_the_arithmetic_of_a_step(run):
    """A group is 320 tokens through 106 million weights, and 256 through the head, both ways."""
    (figure,) = figures_of(run, "bench-speed", "step-short", "--groups", "1").values()
    products = 4 * (320 * 106_168_320 + 256 * 49152 * 576)
    assert products < figure["flops"] < 1.1 * products  # LoRA and attention are the rest


def test_the_limits(run):
    figures = figures_of(run, "bench-limits")
    assert figures["fp32"]["flops"] > 0 and figures["read"]["bytes"] > 0


def test_a_flag_of_another_workload_is_refused(run):
    assert "--groups is no flag" in run(BIN / "bench-speed", "prefill", "--groups", "2", ok=False)
