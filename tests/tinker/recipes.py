"""Runs the cookbook's recipes, unmodified, and reads their logs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import tinker_cookbook
from serving import REAL

CONVERSATIONS = Path(tinker_cookbook.__file__).parent / "example_data/conversations.jsonl"


def run_recipe(server, name, log, **flags):
    """Returns the metrics of each step."""
    flags = {
        "model_name": REAL,
        "renderer_name": "qwen3_instruct",
        "log_path": log,
        "behavior_if_log_dir_exists": "resume",
        "eval_every": 0,
    } | flags
    command = [sys.executable, "-m", f"tinker_cookbook.recipes.{name}.train"]
    done = subprocess.run(
        command + [f"{key}={value}" for key, value in flags.items()],
        env=os.environ | {"TINKER_BASE_URL": server.url},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    lines = map(json.loads, (log / "metrics.jsonl").read_text().splitlines())
    return [line for line in lines if "grad_norm" in line]
