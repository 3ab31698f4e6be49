import os
import shutil
import subprocess
import sys
from pathlib import Path

import program
import pytest
import tiny_models

CACHE = Path(os.environ["COHORT_CACHE"])


@pytest.fixture(scope="session")
def packages():
    """They stay out of the peers' environment, where TRL and verl would try to use them."""
    folder = CACHE / "engine-packages"
    files = [Path(__file__).with_name(f"requirements{end}.txt") for end in ("", "-no-deps")]
    wanted, stamp = "".join(file.read_text() for file in files), folder / "installed"
    if not stamp.exists() or stamp.read_text() != wanted:
        shutil.rmtree(folder, ignore_errors=True)
        pip = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--target", folder]
        subprocess.run([*pip, "-r", files[0]], check=True)
        subprocess.run([*pip, "--no-deps", "-r", files[1]], check=True)
        stamp.write_text(wanted)
    sys.path.append(str(folder))
    return folder


@pytest.fixture
def train(tmp_path):
    """The arguments of a short run whose updates are large, up to its model."""
    data = program.write_rows(tmp_path / "rows.jsonl", [{"prompt": f"row {i}"} for i in range(5)])
    settings = ["renderer=chatml", "max_tokens=8", "learning_rate=0.02", "prompts_per_step=1"]
    settings.append("model_mode=fp32")  # as the engines compute
    flags = [
        "--data",
        data,
        "--reward",
        "regex:[a-m]",
        "--steps",
        3,
        "--threads",
        1,
        "--out",
        tmp_path / "run",
    ]
    return ["train", *flags, *(f"--set={setting}" for setting in settings), "--model"]


@pytest.fixture
def gap_of(tmp_path):
    """Samples through an engine. Gives the replies' largest distance from our own log-probs."""
    rows = [{"tokens": tiny_models.TOKENS[i : i + 9]} for i in range(3)]
    prompts = program.write_rows(tmp_path / "prompts.jsonl", rows)

    def gap(policy, *flags):
        replies = program.results("sample", *policy, "--data", prompts, "--max-tokens", 12, *flags)
        whole = [{"tokens": reply["prompt_tokens"] + reply["tokens"]} for reply in replies]
        data = program.write_rows(tmp_path / "whole.jsonl", whole)
        return max(
            abs(theirs - ours)
            for reply, score in zip(replies, program.results("score", *policy, "--data", data))
            for theirs, ours in zip(reply["logprobs"], score["logprobs"][8:], strict=True)
        )

    return gap
