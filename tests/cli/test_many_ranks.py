"""The `cohort` program under mpirun."""

import json
import os
import re
import shutil
import signal
import struct
import subprocess

import program
import pytest
import tiny_families
import tiny_models
from launch import mpirun, needs_mpi, rank_processes, two_machines
from program import error, read_rows, results, weights


def start(launcher, *arguments):
    command = [*launcher, *program.command(*arguments, "--threads", 1)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)


def results_on(launcher, *arguments):
    done = start(launcher, *arguments)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def mean_gradient(folder):
    """AdamW's first moment in the last checkpoint."""
    data = max((folder / "checkpoints").iterdir()).read_bytes()
    (length,) = struct.unpack_from("<Q", data)
    values = []
    for name, tensor in sorted(json.loads(data[8 : 8 + length]).items()):
        if name.startswith("mean."):
            first, end = tensor["data_offsets"]
            values += struct.unpack_from(f"<{(end - first) // 4}f", data, 8 + length + first)
    return values


def assert_same_run(found, wanted):
    ours, theirs = mean_gradient(found), mean_gradient(wanted)
    assert ours == pytest.approx(theirs, abs=1e-5 * max(map(abs, theirs)))
    rows = zip(*(read_rows(run / "metrics.jsonl") for run in (found, wanted)), strict=True)
    for our, their in rows:
        their = {key: value for key, value in their.items() if "seconds" not in key}
        assert {key: our[key] for key in their} == pytest.approx(their, rel=1e-4, abs=1e-6)
        assert our["logprob_gap_max"] == 0 and our["updated"]


@pytest.fixture
def settings(tmp_path):
    """Two steps from a saved adapter, with what makes the ranks score as well as train. Three ranks
    leave one with placeholders alone."""
    flags = ["--steps", 2, "--adapter", tiny_models.write_adapter(tmp_path / "start")]
    for setting in (
        "model_mode=fp32",
        "prompts_per_step=2",
        "learning_rate=1e-4",
        "adam.epsilon=1e-3",
        "kl=k3:coefficient=0.1",
        "updates_per_rollout=2",
        "stop_strings=[a]",
        "test_fraction=0.3",
    ):
        flags += ["--set", setting]
    return flags


@needs_mpi
@pytest.mark.parametrize(("ranks", "tensor"), [(2, 1), (3, 1), (3, 3), (4, 2)])
def test_many_ranks_train_as_one_does(tmp_path, train, settings, ranks, tensor):
    (alone,) = results(*train, tmp_path / "one", *settings)
    flags = [*settings, "--tensor-parallel", tensor]
    (together,) = results_on(mpirun(ranks), *train, tmp_path / "many", *flags)
    assert_same_run(tmp_path / "many", tmp_path / "one")
    assert together["after"]["accuracy"] == alone["after"]["accuracy"]


@needs_mpi
@pytest.mark.parametrize(
    "family",
    ["granite4", "phi4-mini", "olmo3", "gemma4-multimodal", "lfm2", "gemma4-moe", "gpt-oss"],
)
def test_a_family_is_split_over_ranks(tmp_path, train, settings, family):
    shutil.rmtree(tmp_path / "model")
    tiny_families.write_model(tmp_path / "model", family)
    tiny_families.write_adapter(tmp_path / "start", family)
    results(*train, tmp_path / "one", *settings)
    results_on(mpirun(3), *train, tmp_path / "many", *settings, "--tensor-parallel", 3)
    assert_same_run(tmp_path / "many", tmp_path / "one")


@needs_mpi
def test_two_machines_train_as_one_does(tmp_path, train, settings):
    results(*train, tmp_path / "one", *settings)
    with two_machines(tmp_path) as launcher:
        results_on(launcher, *train, tmp_path / "two", *settings)
    assert_same_run(tmp_path / "two", tmp_path / "one")


@needs_mpi
def test_a_checkpoint_resumes_on_other_ranks(tmp_path, train, settings):
    results(*train, tmp_path / "one", *settings, "--steps", 3)
    moved = tmp_path / "moved"
    results_on(mpirun(2), *train, moved, *settings, "--steps", 1, "--tensor-parallel", 2)
    results_on(mpirun(3), "train", "--out", moved, "--resume", "--steps", 2, "--tensor-parallel", 1)
    results("train", "--out", moved, "--resume", "--steps", 3)
    assert_same_run(moved, tmp_path / "one")


@needs_mpi
def test_a_killed_rank_ends_the_job_and_it_resumes_to_the_same_bits(tmp_path, train):
    flags = ["--steps", 9999, "--set", "checkpoint_every=2", "--resume", "--threads", 1]
    for rank, step in [(1, 3), (0, 5)]:
        command = [*mpirun(2), *program.command(*train, tmp_path / "broken", *flags)]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
            try:
                for line in job.stderr:
                    if (found := re.match(r"step +(\d+)/", line)) and int(found[1]) >= step:
                        os.kill(rank_processes(job.pid)[rank], signal.SIGKILL)
                        break
                assert job.wait(60) != 0
            finally:
                job.terminate()
            assert f"rank {rank}" in job.stderr.read()
    flags += ["--steps", len(read_rows(tmp_path / "broken" / "metrics.jsonl")) + 2]
    results_on(mpirun(2), *train, tmp_path / "whole", *flags)
    assert "resuming after" in start(mpirun(2), *train, tmp_path / "broken", *flags).stderr
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")


@needs_mpi
def test_replicas_sample_and_score_the_same_bits(tmp_path, model):
    rows = [{"tokens": tiny_models.TOKENS[i : 3 * i + 2]} for i in range(9)]
    common = ["--model", model, "--data", program.write_rows(tmp_path / "rows.jsonl", rows)]
    common += ["--adapter", tiny_models.write_adapter(tmp_path / "adapter")]
    for command in (["score"], ["sample", "--samples", 3, "--max-tokens", 9]):
        assert results_on(mpirun(3), *command, *common) == results(*command, *common)


@needs_mpi
def test_an_error_is_told_once(tmp_path, model, tokens):
    def message(ranks, *flags):
        done = start(mpirun(ranks), "score", "--model", model, "--data", tokens, *flags)
        assert done.returncode == 2 and done.stderr.count("cohort: ") == 1, done.stderr
        return done.stderr

    assert "must divide the number of ranks, 3" in message(3, "--tensor-parallel", 2)
    assert "4 attention heads" in message(5, "--tensor-parallel", 5)
    assert "adapter_config.json" in message(2, "--adapter", tmp_path)

    # Damage that only the last rank reads.
    tensors = tiny_models.model_tensors(tiny_models.BASE)
    tensors["model.layers.1.mlp.down_proj.weight"][1][-1] = float("inf")
    tiny_models.write_tensors(model / "model.safetensors", tensors)
    assert re.search("rank 1: .*not finite", message(2, "--tensor-parallel", 2))


@needs_mpi
@pytest.mark.parametrize("width", [1, 2])
def test_a_fault_on_one_rank_skips_the_update_on_all(tmp_path, overflowing, width):
    done = start(mpirun(2), *overflowing, tmp_path / "run", "--tensor-parallel", width)
    assert done.returncode == 0, done.stderr
    (warning,) = re.findall("not finite for (.*)", done.stderr)
    assert warning.endswith("rows.jsonl, line 2") and ";" not in warning
    assert [row["updated"] for row in read_rows(tmp_path / "run/metrics.jsonl")] == [False, True]


def test_tensor_parallel_needs_a_launcher(model, tokens):
    assert "mpirun" in error("score", "--model", model, "--data", tokens, "--tensor-parallel", 2)


def test_a_launcher_that_mpi_cannot_join_is_refused(model, tokens):
    score = ["score", "--model", model, "--data", tokens]
    leaky = {"ASAN_OPTIONS": "detect_leaks=0"}  # MPI keeps what it allocates
    assert "2 processes were started" in error(*score, PMI_SIZE="2", **leaky)
    assert program.run(*score, PMI_SIZE="2", COHORT_ALONE="1").returncode == 0
