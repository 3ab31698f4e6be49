import os
import subprocess
import sys
from pathlib import Path

import program
import pytest
import tiny_models


@pytest.fixture
def model(tmp_path):
    return tiny_models.write_model(tmp_path / "model")


@pytest.fixture
def tokens(tmp_path):
    return program.write_rows(tmp_path / "tokens.jsonl", [{"tokens": tiny_models.TOKENS}])


REWARD = """
import json, sys
for line in sys.stdin:
    row = json.loads(line)
    reward = sum(letter in row["letters"] for letter in row["response"]) / 8
    reward = row.get("fixed", reward)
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
    data = program.write_rows(tmp_path / "rows.jsonl", rows)
    reward = f"exec:{sys.executable} {tmp_path / 'reward.py'}"
    return ["train", settings, "--model", model, "--data", data, "--reward", reward, "--out"]


@pytest.fixture
def overflowing(tmp_path, train):
    """A run of two steps, where the reward of the second row is too large to train on."""
    rows = program.read_rows(tmp_path / "rows.jsonl")[:4]
    rows[1]["fixed"] = 3e38
    program.write_rows(tmp_path / "rows.jsonl", rows)
    settings = ["advantage=reinforce", "shuffle=false", "prompts_per_step=2", "steps=2"]
    settings.append("aggregation=seq_mean_token_sum")
    return [*train[:-1], *(f"--set={setting}" for setting in settings), "--out"]


@pytest.fixture(scope="session")
def recipe_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    subprocess.run([Path(os.environ["COHORT_BIN"]) / "example-recipe_data", folder], check=True)
    return folder
