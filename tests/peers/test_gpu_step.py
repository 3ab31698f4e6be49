"""The PyTorch side of the `gpu` benchmark runs at a tiny size, and its time is judged rightly."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

BENCH = Path(__file__).resolve().parents[2] / "bench"


def script(name, *arguments):
    command = [sys.executable, BENCH / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_peer_samples_and_has_a_gradient():
    result = script("peers/torch_step.py", "--shape", "tiny", "--device", "cpu")
    assert result.returncode == 0, result.stderr
    line = json.loads(result.stdout)
    assert 0 < line["sampling_seconds"] < line["seconds"]
    assert line["gradient_norm"] > 0


@pytest.mark.parametrize(("theirs", "status"), [(6.2, 0), (5.8, 1)])
def test_only_the_default_precision_can_meet_the_target(tmp_path, theirs, status):
    ours = [{"round_activations": False, "seconds": 2}, {"round_activations": True, "seconds": 1}]
    (tmp_path / "ours").write_text("".join(json.dumps(line) + "\n" for line in ours))
    (tmp_path / "theirs").write_text(json.dumps({"seconds": theirs}))
    result = script("gpu.py", tmp_path / "ours", tmp_path / "theirs")
    assert result.returncode == status
    assert f"default: {theirs / 2:.2f} times" in result.stdout
