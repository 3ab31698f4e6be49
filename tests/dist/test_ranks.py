"""The library on many ranks. The checks themselves are in ranks.cpp and support/rank_checks.hpp."""

import json
import subprocess

import pytest
import tiny_models
from launch import RANKS, mpirun, needs_mpi, two_machines

pytestmark = needs_mpi


def start(launcher, *arguments):
    command = [*launcher, RANKS, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)


def figures(launcher, *arguments):
    done = start(launcher, *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_gradients_are_those_of_one_rank(ranks):
    assert figures(mpirun(ranks), "small") == {"ranks": ranks, "gap": 0}


def test_gradients_across_two_network_namespaces(tmp_path):
    with two_machines(tmp_path) as launcher:
        assert figures(launcher, "small") == {"ranks": 2, "gap": 0}


@pytest.mark.parametrize("variant", ["llama-biases-f32", "llama-tied-f16", "qwen2"])
def test_each_rank_reads_its_share_of_a_file(tmp_path, variant):
    found = figures(mpirun(3), "split", tiny_models.write_model(tmp_path, variant), [5, 6, 7])
    assert found["gradient_error"] < 1e-5 and found["gap_to_whole"] < 1e-5 and found["gap"] == 0
    assert found["read"] < found["read_whole"] and found["held_most"] < found["held_whole"]


def test_a_rank_that_throws_ends_the_job():
    done = start(mpirun(2), "fail")
    assert done.returncode != 0 and "on purpose" in done.stderr


@pytest.mark.parametrize(("ranks", "width"), [(1, 1), (3, 1), (4, 2)])
def test_an_engine_on_many_ranks_is_as_on_one(tmp_path, ranks, width):
    model = tiny_models.write_model(tmp_path)
    command = [*mpirun(ranks), RANKS.with_name("cluster"), model, str(width)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0 and done.stdout == "passed\n", done.stderr
