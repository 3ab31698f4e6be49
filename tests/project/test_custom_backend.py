"""examples/custom_backend, built as a project of its own outside this repository."""

import json
import os
import re
import shutil

import pytest


@pytest.fixture
def project(root, run, tmp_path):
    folder = tmp_path / "project"
    shutil.copytree(root / "examples/custom_backend", folder, ignore=lambda *_: ["build"])
    run("cmake", "-B", "build", f"-DCOHORT_CHECKOUT={root}", "-DCMAKE_BUILD_TYPE=Plain", cwd=folder)
    return folder


def build_and_run(project, run, program, *arguments, ok=True):
    run("cmake", "--build", project / "build", "--target", program)
    # OpenMP threads that spin would crawl beside the other tests.
    environment = os.environ | {"OMP_WAIT_POLICY": "passive"}
    return run(project / "build" / program, *arguments, ok=ok, env=environment)


def test_it_conforms_in_under_60_lines(project, run):
    assert len((project / "open_mp.hpp").read_text().splitlines()) < 60
    assert re.fullmatch(r"([1-9]\d*) of \1 checks passed\n", build_and_run(project, run, "check"))


def test_a_fault_in_its_op_is_named(project, run):
    backend = project / "open_mp.hpp"
    backend.write_text(backend.read_text().replace("Index input = 0", "Index input = 1"))
    assert build_and_run(project, run, "check", ok=False).startswith("Matmul: ")


@pytest.mark.slow
def test_it_runs_the_benchmarks(project, run):
    results = project / "results.json"
    options = ["--benchmark_filter=OpenMp", f"--benchmark_out={results}"]
    build_and_run(project, run, "bench", *options)
    benchmarks = json.loads(results.read_text())["benchmarks"]
    assert benchmarks
    assert all(row["iterations"] > 0 and "error_occurred" not in row for row in benchmarks)
