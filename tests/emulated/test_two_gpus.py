"""Two ranks under mpirun, each with an emulated GPU."""

import os
import shutil
import subprocess

import program
import pytest
from launch import mpirun
from test_programs import training

pytestmark = pytest.mark.skipif(
    os.environ["COHORT_MPI"] != "TRUE" or not shutil.which("mpirun"),
    reason="built without MPI",
)


def on_ranks(ranks, *arguments):
    command = [*mpirun(ranks), *program.command(*arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)


@pytest.mark.parametrize("tensor", [1, 2])
def test_they_train_as_one_does_with_no_gap(tmp_path, tensor):
    train = [*training(tmp_path, "qwen3")[:-1], "--model-mode=fp32", "--steps=2"]
    train += ["--set=adam.epsilon=1e-3", "--out"]
    program.results(*train, tmp_path / "one")
    done = on_ranks(2, *train, tmp_path / "two", "--tensor-parallel", tensor)
    assert done.returncode == 0 and f"{2 // tensor} data x {tensor} tensor" in done.stderr, done
    runs = (program.read_rows(tmp_path / run / "metrics.jsonl") for run in ("one", "two"))
    for one, two in zip(*runs, strict=True):
        assert two["updated"] and two["logprob_gap_max"] == 0
        for key in ("entropy", "gradient_norm", "response_length_mean"):
            assert two[key] == pytest.approx(one[key], rel=1e-3)


def test_a_rank_without_a_gpu_ends_the_job(tmp_path):
    done = on_ranks(3, *training(tmp_path), tmp_path / "run")
    assert done.returncode != 0 and "has 3 ranks, but they see 2 GPUs" in done.stderr
