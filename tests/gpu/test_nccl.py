"""`Nccl` loads its library when it is needed, and calls it as NCCL's own header says."""

import os
import subprocess
from pathlib import Path

import pytest

REAL = Path(os.environ["COHORT_NCCL"])


def use(how, folder):
    command = [Path(os.environ["COHORT_BIN"]) / "nccl-user", how]
    environment = os.environ | {"LD_LIBRARY_PATH": str(folder)}
    return subprocess.check_output(command, env=environment, text=True, timeout=60).splitlines()


def compile_library(folder, *arguments):
    command = [os.environ["COHORT_CXX"], "-std=c++20", "-shared", "-fPIC", "-x", "c++", *arguments]
    subprocess.run([*command, "-o", folder / "libnccl.so.2"], check=True)


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    if not REAL.is_file() or not (REAL.parents[1] / "include/nccl.h").exists():
        pytest.skip("NCCL with its header is neither in the toolkit nor in NCCL_ROOT")
    folder = tmp_path_factory.mktemp("nccl")
    includes = [REAL.parents[1] / "include", *os.environ["COHORT_CUDA_INCLUDES"].split(":")]
    source = Path(__file__).with_name("nccl_stand_in.cu")
    compile_library(folder, source, *(f"-I{path}" for path in includes if path))
    return folder


def test_ranks_that_are_threads_share_their_memory_and_make_each_call(stand_in):
    lines = use("threads", stand_in)
    for rank, stream in enumerate(["first", "second"]):
        assert [line[3:] for line in lines if line.startswith(f"{rank}: ")] == [
            f"shares with {11 - rank}",
            "one of 2",
            f"sum 3 float from +0 on {stream}",
            f"sum 5 double from +0 on {stream}",
            f"gather 20 byte from +{20 * rank} on {stream}",
            f"broadcast 12 byte from +0 on {stream}",
            "destroyed",
        ]


def test_other_machines_share_nothing_and_a_failure_aborts(stand_in):
    assert use("machines", stand_in) == [
        "0: one of 2",
        "0: sum 0 float from +0 on first",
        "0: aborted",
        "ncclAllReduce failed on rank 0: invalid argument: no values",
    ]


@pytest.mark.skipif(not REAL.is_file(), reason="NCCL is neither in the toolkit nor in NCCL_ROOT")
def test_the_real_library_has_every_function(tmp_path):
    assert use("load", tmp_path) == ["no error"]


def test_a_library_that_cannot_be_loaded_is_named_with_the_remedy(tmp_path):
    (tmp_path / "libnccl.so.2").touch()
    (line,) = use("machines", tmp_path)
    assert "several GPUs need NCCL" in line and "libnccl.so.2" in line and "LD_LIBRARY_PATH" in line


def test_a_library_that_lacks_a_function_is_refused(tmp_path):
    compile_library(tmp_path, os.devnull)
    (line,) = use("machines", tmp_path)
    assert "has no ncclGetUniqueId; install NCCL 2.13 or later" in line
