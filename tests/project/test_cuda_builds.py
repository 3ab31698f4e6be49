"""The CUDA components from a user's project, and this project on a machine without the toolkit."""

import os
import shutil
from pathlib import Path

import pytest

NO_TOOLKIT = "-DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON"
CONSUMER = """
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES {languages})
find_package(cohort REQUIRED COMPONENTS cuda thrust)
find_package(cohort REQUIRED COMPONENTS cuda thrust)
add_executable(main on_gpu.cu)
target_link_libraries(main PRIVATE cohort::cuda cohort::thrust)
"""


def configure(folder, package, languages):
    shutil.copy(Path(__file__).parent / "consumer/on_gpu.cu", folder)
    (folder / "CMakeLists.txt").write_text(CONSUMER.format(languages=languages))
    return ["cmake", "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={package}"]


@pytest.mark.skipif(shutil.which("nvcc") is None, reason="nvcc is not on the PATH")
def test_a_users_project_builds_with_nvcc(tmp_path, package, run):
    run(*configure(tmp_path, package, "CXX CUDA"), "-DCMAKE_CUDA_ARCHITECTURES=80")
    run("cmake", "--build", tmp_path / "build")
    output = run(tmp_path / "build/main", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert output.startswith("cuda: ") and "driver" in output


def test_without_the_toolkit_the_component_says_what_it_needs(tmp_path, package, run):
    text = run(*configure(tmp_path, package, "CXX"), NO_TOOLKIT, ok=False)
    assert "cohort::cuda needs the CUDA Toolkit" in " ".join(text.split())


def test_without_the_toolkit_nothing_of_it_is_in_the_build(tmp_path, root, run):
    run("cmake", "-S", root, "-B", tmp_path, NO_TOOLKIT, "-DCOHORT_REQUIRE_ALL=ON")
    commands = (tmp_path / "compile_commands.json").read_text()
    assert "test-kernels" in commands and "cohort-cli" in commands and "cohort-server" in commands
    assert "nvcc" not in commands and "/cuda.cu" not in commands
