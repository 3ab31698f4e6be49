"""The four examples, on the real model."""

import pytest
from native_support import before_and_after, run_example
from serving import REAL, Server


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("real"), REAL) as running:
        yield running


def test_the_sft_loss_falls_by_a_fifth(real):
    before, after = before_and_after(run_example("lora_sft", real))
    assert after < 0.8 * before


def test_the_grpo_reward_rises(real):
    before, after = before_and_after(run_example("math_grpo", real))
    assert after > before + 0.2


def test_sampling(real):
    text, messages, *ids = run_example("sample", real).splitlines()
    assert "Paris" in text and "Rome" in messages and len(ids) == 3


def test_self_cognition(real):
    answers = [
        line for line in run_example("self_cognition_sft", real).splitlines() if "->" in line
    ]
    assert len(answers) == 2 and all("Juniper" in line for line in answers)
