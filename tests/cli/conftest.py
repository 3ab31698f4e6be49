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


@pytest.fixture(scope="session")
def recipe_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    subprocess.run([Path(os.environ["COHORT_BIN"]) / "example-recipe_data", folder], check=True)
    return folder
