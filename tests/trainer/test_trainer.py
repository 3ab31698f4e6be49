"""cohort::Trainer: its own cases, the same bits as the program, and the README's example."""

import os
import subprocess
import sys
from pathlib import Path

import program
import pytest
import tiny_models

BIN = Path(os.environ["COHORT_BIN"])
README = Path(__file__).resolve().parents[2] / "README.md"
REWARD = """
import json, sys
for line in sys.stdin:
    row = json.loads(line)
    reward = sum(letter in row["letters"] for letter in row["response"]) / 8
    print(json.dumps({"reward": reward}), flush=True)
"""


def run(name, folder, **environment):
    result = subprocess.run(
        [BIN / name], cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Where the cases have run, and passed."""
    folder = tmp_path_factory.mktemp("trainer")
    tiny_models.write_model(folder / "model")
    letters = "".join(map(chr, range(48, 123)))
    for name, fields in [
        ("rows", {"letters": letters}),
        ("sft", {"response": "yes"}),
        ("dpo", {"chosen": "yes", "rejected": "no"}),
    ]:
        rows = [{"prompt": f"row {i}"} | fields for i in range(7)]
        program.write_rows(folder / f"{name}.jsonl", rows)
    (folder / "reward.py").write_text(REWARD)
    assert "All tests passed" in run("trainer-cases", folder)
    return folder


def timeless(path):
    rows = program.read_rows(path)
    return [{key: row[key] for key in row if not key.endswith("seconds")} for row in rows]


@pytest.mark.parametrize(("mode", "data"), [("rl", "rows"), ("sft", "sft"), ("dpo", "dpo")])
def test_the_program_gives_the_trainers_bits(folder, mode, data):
    """It is given the Trainer's own config.yaml, and the same reward in Python."""
    ours, theirs = folder / mode, folder / f"program-{mode}"
    reward = f"exec:{sys.executable} {folder / 'reward.py'}"
    program.results("train", ours / "config.yaml", "--reward", reward, "--out", theirs)
    assert str(folder / f"{data}.jsonl") in (theirs / "config.yaml").read_text()
    assert program.weights(theirs) == program.weights(ours)
    assert timeless(theirs / "metrics.jsonl") == timeless(ours / "metrics.jsonl")
    assert all(row["updated"] for row in timeless(ours / "metrics.jsonl"))
    assert (ours / "report.html").exists()


def test_the_readmes_program_is_short_and_trains_the_real_model(tmp_path):
    source = README.read_text().split("```cpp\n")[1].split("```")[0]
    assert len(source.splitlines()) <= 15 and source.count("#include") == 1
    if os.environ.get("COHORT_SANITIZED"):
        pytest.skip("the real model is too slow under a sanitizer")
    program.write_rows(
        tmp_path / "rows.jsonl", [{"prompt": "Say hello."}, {"prompt": "Name a dog."}]
    )
    rewards = [float(line) for line in run("readme-program", tmp_path).splitlines()]
    assert len(rewards) == 5 and rewards[-1] > rewards[0]
    assert (tmp_path / "adapter/adapter_model.safetensors").exists()
