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


@pytest.fixture
def bare_toolkit(tmp_path):
    """Only nvcc, its headers and the static runtime, laid out as in NVIDIA's wheels."""
    whole, bare = Path(shutil.which("nvcc")).resolve().parents[1], tmp_path / "toolkit"
    parts = ["nvvm", "bin/*", "include/*", "lib*/libcudart_static.a", "lib*/libcudadevrt.a"]
    for path in (path for pattern in parts for path in whole.glob(pattern)):
        link = bare / str(path.relative_to(whole)).replace("lib64/", "lib/")
        link.parent.mkdir(parents=True, exist_ok=True)
        if not link.exists() and not path.name.startswith(("cublas", "nccl")):
            # nvcc takes the toolkit from the place of its own file.
            shutil.copy(path, link) if path.name == "nvcc" else link.symlink_to(path)
    return bare


@pytest.mark.skipif(shutil.which("nvcc") is None, reason="nvcc is not on the PATH")
def test_a_bare_toolkit_and_no_other_library_is_enough_for_test_gpu(root, run, bare_toolkit):
    build = bare_toolkit.with_name("build")
    environment = {"PATH": f"{bare_toolkit / 'bin'}:{os.environ['PATH']}"}
    nothing_else = ["-DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF", "-DCMAKE_IGNORE_PREFIX_PATH=/usr;/"]
    run("cmake", "-S", root, "--preset", "gpu", "-B", build, *nothing_else, env=environment)
    assert f"CUDA_CUDART:FILEPATH={bare_toolkit}" in (build / "CMakeCache.txt").read_text()
    commands = (build / "compile_commands.json").read_text()
    assert "main.cu" in commands and "cohort-cli" not in commands


def test_without_the_toolkit_the_component_says_what_it_needs(tmp_path, package, run):
    text = run(*configure(tmp_path, package, "CXX"), NO_TOOLKIT, ok=False)
    assert "cohort::cuda needs the CUDA Toolkit" in " ".join(text.split())


def test_without_the_toolkit_nothing_of_it_is_in_the_build(tmp_path, root, run):
    run("cmake", "-S", root, "-B", tmp_path, NO_TOOLKIT, "-DCOHORT_REQUIRE_ALL=ON")
    commands = (tmp_path / "compile_commands.json").read_text()
    assert "test-kernels" in commands and "cohort-cli" in commands and "cohort-server" in commands
    assert "nvcc" not in commands and "/cuda.cu" not in commands
