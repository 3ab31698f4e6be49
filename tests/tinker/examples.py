"""The programs of examples/tinker_sdk, on the real model."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def run(real):
    def output_of(name):
        command = [sys.executable, Path(__file__).parents[2] / "examples/tinker_sdk" / name]
        environment = os.environ | {"TINKER_BASE_URL": real.url}
        return subprocess.check_output(command, env=environment, text=True)

    return output_of


def figures(output, name):
    return [float(value) for value in re.findall(rf" {name} ([\d.]+)", output)]


def test_sampling(run):
    assert "Paris" in run("sampling.py")


def test_sft(run):
    losses = figures(run("sft.py"), "loss")
    assert losses[-1] < losses[0] / 2


def test_self_cognition(run):
    before, after = run("self_cognition.py").split("after:")
    assert "Juniper" not in before and "Juniper" in after


def test_grpo(run):
    rewards = figures(run("grpo.py"), "reward")
    assert sum(rewards[-3:]) / 3 > rewards[0] + 0.2
