"""`cohort process`, as a user's script calls it."""

import json
import os
import subprocess
from pathlib import Path

import pytest


def process(rows, *ops):
    flags = [word for op in ops for word in ("--op", op)]
    return subprocess.run(
        [Path(os.environ["COHORT_BIN"]) / "cohort", "process", "--data", "/dev/stdin", *flags],
        input="".join(json.dumps(row) + "\n" for row in rows),
        capture_output=True,
        text=True,
        check=False,
    )


def output(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def step(run, number, reward, **others):
    ids = {"task": "a", "run": run, "step": number}
    return {**ids, "tokens": [1, 2, 3], "prompt_length": 1, "reward": reward, **others}


ROWS = [
    step(0, 1, 1.0, info={"note": "é", "list": [1, None, 2.5]}, logprobs=[-0.1, -2.5]),
    step(1, 0, 0.0, action_mask=[1, 0]),
    step(0, 0, 0.0),
]


def test_rows_pass_through_unchanged():
    assert output(process(ROWS, "drop_placeholders")) == ROWS


def test_padding_changes_no_real_row():
    plain = output(process(ROWS, "step_wise_grpo:scale=none"))
    padded = output(process(ROWS, "pad_steps:steps=3", "step_wise_grpo:scale=none"))
    assert [row["advantages"] for row in plain] == [[0.5, 0.5], [-0.5, 0], [0.5, 0.5]]
    assert [row for row in padded if not row.get("placeholder")] == plain
    placeholders = [(row["run"], row["reward"]) for row in padded if row.get("placeholder")]
    assert placeholders == [(0, 0.5), (1, 0), (1, 0)]


def test_a_missing_reward_is_counted():
    result = process([step(0, 0, 1), step(1, 0, None), step(2, 0, 0)], "rloo")
    assert [row["advantages"][0] for row in output(result)] == [1, 0, -1]
    assert "rloo/missing_rewards: 1" in result.stderr


@pytest.mark.parametrize(
    ("row", "op", "message"),
    [
        (step(1, 0, float("nan")), "grpo", "line 2: row 1: reward is nan"),
        (step(1, 0, 0, logprobs=[0]), "grpo", "line 2: row 1: logprobs has 1 values"),
        (step(1, 0, 0), "gpro", "grpo"),
        (step(1, 0, 0), "pad_steps:count=4", "steps, too_long"),
    ],
)
def test_bad_input_is_named(row, op, message):
    result = process([step(0, 0, 1), row], op)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
