"""`cohort train` on a small model that learns to prefer low token ids."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import program
import pytest
from program import error, read_rows, results, write_rows

REWARD = """
import json, sys
for line in sys.stdin:
    row = json.loads(line)
    reward = sum(letter in row["letters"] for letter in row["response"]) / 8
    print(json.dumps({"reward": reward}), flush=True)
"""


@pytest.fixture
def train(tmp_path, model):
    """The arguments of a run, up to its folder."""
    letters = "".join(map(chr, range(48, 123)))
    rows = [{"prompt": f"row {i}", "letters": letters} for i in range(7)]
    (tmp_path / "reward.py").write_text(REWARD)
    settings = tmp_path / "settings.yaml"
    settings.write_text("renderer: chatml\nmax_tokens: 8\nlearning_rate: 0.02\nlora:\n  rank: 4\n")
    data = write_rows(tmp_path / "rows.jsonl", rows)
    reward = f"exec:{sys.executable} {tmp_path / 'reward.py'}"
    return ["train", settings, "--model", model, "--data", data, "--reward", reward, "--out"]


def weights(folder):
    return (folder / "adapter" / "adapter_model.safetensors").read_bytes()


def timeless(folder):
    rows = read_rows(folder / "metrics.jsonl")
    return [{key: value for key, value in row.items() if "seconds" not in key} for row in rows]


def test_a_run_learns_and_repeats_on_any_number_of_threads(tmp_path, train):
    results(*train, tmp_path / "one", "--steps", 30, "--threads", 1, "--set", "temperature=0.8")
    metrics = read_rows(tmp_path / "one" / "metrics.jsonl")
    assert [row["step"] for row in metrics] == list(range(1, 31))
    assert all(row["logprob_gap_max"] == 0 < row["step_seconds"] for row in metrics)
    assert metrics[-1]["reward_mean"] > metrics[0]["reward_mean"] + 0.3

    # The resolved configuration alone repeats the run.
    resolved = tmp_path / "one" / "config.yaml"
    results("train", resolved, "--out", tmp_path / "two", "--threads", 2)
    assert weights(tmp_path / "two") == weights(tmp_path / "one")
    results("train", resolved, "--out", tmp_path / "other", "--seed", 1)
    assert weights(tmp_path / "other") != weights(tmp_path / "one")


def test_two_steps_and_two_more_are_four(tmp_path, train):
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    results(*train, whole, "--steps", 4)
    results(*train, parts, "--steps", 2)
    assert "pass --resume" in error(*train, parts, "--steps", 4)
    assert "lora.rank" in error(*train, parts, "--resume", "--set", "lora.rank=8")
    results("train", "--out", parts, "--steps", 4, "--resume")
    assert weights(parts) == weights(whole)
    assert timeless(parts) == timeless(whole)
    assert "past steps = 3" in error(*train, parts, "--steps", 3, "--resume")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes_to_the_same_bits(tmp_path, train, how):
    flags = ["--steps", 60, "--set", "checkpoint_every=3", "--resume"]
    results(*train, tmp_path / "whole", *flags)
    for step in (2, 11, 18):
        command = program.command(*train, tmp_path / "broken", *flags)
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
            for line in run.stderr:
                if (found := re.match(r"step +(\d+)/", line)) and int(found[1]) >= step:
                    run.send_signal(how)
                    break
            rest = run.stderr.read()
        assert run.returncode != 0
        assert ("is saved" in rest) == (how == signal.SIGINT)
    results(*train, tmp_path / "broken", *flags)
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")
    assert timeless(tmp_path / "broken") == timeless(tmp_path / "whole")


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("learnig_rate=1", "the nearest is 'learning_rate'"),
        ("group_size=0", "group_size is 0"),
        ("group_size=2.5", "group_size must be a whole number"),
        ("learning_rate=-1", "learning_rate is -1"),
        ("lora.targets=[head]", '"head" is no linear layer'),
        ("ignore_eos=maybe", "true or false"),
        ("loss=pop", "ppo"),
        ("reward=maths", "math"),
        ("steps", "key=value"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, train, setting, cause):
    assert cause in error(*train, tmp_path / "run", "--set", setting)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("steps: 1\nlora:\n  rnak: 2\n", "line 3: unknown key 'lora.rnak'"),
        ("steps: 1\nsteps: 2\n", "line 2: 'steps' is set twice"),
        ("steps: [1\n", "not valid YAML"),
        ("format: 2\n", "format 2"),
    ],
)
def test_a_bad_configuration_file_is_named(tmp_path, train, text, cause):
    train[1].write_text(text)
    assert cause in error(*train, tmp_path / "run")


def test_the_word_problems_are_right_and_hold_out_their_operands(tmp_path):
    subprocess.run([Path(os.environ["COHORT_BIN"]) / "example-recipe_data", tmp_path], check=True)
    pairs = {}
    for name in ("train", "test"):
        rows = read_rows(tmp_path / f"arithmetic_{name}.jsonl")
        operands = [tuple(map(int, re.findall(r"\d+", row["prompt"]))) for row in rows]
        for i, ((a, b), row) in enumerate(zip(operands, rows)):
            assert row["answer"] == [a + b, a - b, a * b, a / b][i % 4] <= 100
        pairs[name] = {frozenset(pair) for pair in operands}
    assert not pairs["train"] & pairs["test"]
    assert len({json.dumps(row) for row in rows}) >= 200
