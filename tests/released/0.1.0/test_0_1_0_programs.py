"""Runs the C++ of the manual of 0.1.0. manual/PAGE_N.cpp is the Nth block of that page, as it was.

A tiny model on a stand-in hub takes the place of the real one.
"""

import json
import re
import shutil
import subprocess
from pathlib import Path

import program
import pytest
import tiny_models
from stand_in_hub import serving_hub

# What each program prints, as a regular expression, and the files that it writes.
RESULTS = {
    "algorithms": ("done\n", "run/report.html", "run/tensorboard"),
    "algorithms_1": ("",),
    "backends_1": (r".+\n",),
    "data_1": ("",),
    "data_2": (r"2 test groups; .*no answer.*\n",),
    "experiences_1": ("", "train.bin"),
    "models_1": ("", "brief/adapter_model.safetensors"),
    "readme_1": ("",),
    "rollouts_1": (r"\d+ rows to train on\naccuracy 0\n",),
    "text_1": (r"<\|im_start\|>user\nWhat is 6 times 7\?<\|im_end\|>\n<\|im_start\|>assistant\n",),
    "training": ("done\n",),
    "using_1": ("",),
    "your_task_1": (r"(reward [\d.]+\n){10}", "run/adapter/adapter_model.safetensors"),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It gets its chat template from an adapter, which keeps the one that it was trained with."""
    folder = tiny_models.write_model(tmp_path_factory.mktemp("model"))
    config = tiny_models.BASE | {"max_position_embeddings": 2048}
    (folder / "config.json").write_text(json.dumps(config))
    run = tmp_path_factory.mktemp("run")
    rows = program.write_rows(folder / "rows.jsonl", [{"prompt": "Hi"}])
    flags = "--renderer chatml --reward length --max-tokens 2 --steps 1 --set prompts_per_step=1"
    program.results("train", "--model", folder, "--data", rows, "--out", run, *flags.split())
    shutil.copy(run / "adapter/chat_template.jinja", folder)
    return folder


@pytest.fixture(autouse=True)
def inputs(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(model, "model")
    program.write_rows(Path("rows.jsonl"), [{"prompt": f"Say {w}", "word": w} for w in "abcd"])
    puzzles = [{"prompt": f"{i} + 1?", "answer": i + 1} for i in range(20)]
    program.write_rows(Path("puzzles.jsonl"), [*puzzles, *({"prompt": w} for w in "abcd")])
    Path("train.csv").write_text("task\n" + "".join(f"Count to {i}\n" for i in range(16)))
    row = {"task": 0, "step": 0, "tokens": [1, 2], "prompt_length": 1}
    program.write_rows(Path("rollouts.jsonl"), [row | {"run": i, "reward": i} for i in range(2)])

    with serving_hub({"a" * 40: model}) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield


@pytest.mark.parametrize("name", RESULTS)
def test_program(programs, name):
    assert set(programs) == set(RESULTS)
    done = subprocess.run(programs[name], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    output, *files = RESULTS[name]
    assert re.fullmatch(output, done.stdout), done.stdout
    assert all(Path(file).exists() for file in files)
