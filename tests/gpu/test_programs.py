"""`--backend cuda` in the trainer and the server."""

import json
import os
import re
import subprocess
from pathlib import Path

import program
import pytest
import tiny_models

BIN = Path(os.environ["COHORT_BIN"])
BUILT = os.environ["COHORT_NVCC"] == "TRUE"
MISSING = "cuda: .*(no NVIDIA driver|finds no GPU|update the driver)" if BUILT else "without CUDA"
EXPECTED = json.loads((Path(__file__).parents[1] / "fixtures" / "models.json").read_text())


@pytest.fixture
def tokens(tmp_path):
    return program.write_rows(tmp_path / "tokens.jsonl", [{"tokens": tiny_models.TOKENS}])


@pytest.mark.parametrize("command", ["score", "sample", "train"])
def test_without_a_gpu_the_trainer_says_so_before_it_reads_a_model(tmp_path, tokens, command):
    flags = ["--model", tmp_path / "absent", "--data", tokens, "--backend", "cuda"]
    flags += ["--out", tmp_path / "run"] if command == "train" else []
    assert re.search(MISSING, program.error(command, *flags, CUDA_VISIBLE_DEVICES=""))


def test_without_a_gpu_the_server_says_so_before_it_reads_a_model(tmp_path):
    flags = ["--model", tmp_path / "absent", "--state", tmp_path / "state", "--port", "0"]
    done = subprocess.run(
        [BIN / "cohort-server", *flags, "--backend", "cuda"],
        capture_output=True,
        text=True,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        timeout=60,
    )
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    assert re.search(MISSING, done.stderr)


@pytest.mark.parametrize("name", ["cohort", "cohort-server"])
def test_a_program_starts_without_the_toolkit(name):
    libraries = subprocess.run(["ldd", BIN / name], capture_output=True, text=True).stdout
    assert "libc.so" in libraries
    assert not re.search("libcuda|libcublas", libraries)


@pytest.mark.parametrize("variant", list(tiny_models.VARIANTS))
def test_on_a_gpu_scores_match_transformers_and_peft(tmp_path, tokens, variant):
    model = tiny_models.write_model(tmp_path / "model", variant)
    adapter = tiny_models.write_adapter(tmp_path / "adapter", variant)
    flags = ["--model", model, "--adapter", adapter, "--data", tokens, "--backend", "cuda"]
    done = program.run("score", *flags)
    if re.search(MISSING, done.stderr):
        pytest.skip(done.stderr.strip())
    assert done.returncode == 0, done.stderr
    wanted = pytest.approx(EXPECTED[f"{variant} adapted"], abs=1e-3)
    assert json.loads(done.stdout)["logprobs"] == wanted
