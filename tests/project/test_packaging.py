"""Each way of getting the library, from a project outside this repository."""

import shutil
from pathlib import Path

import pytest

SOURCES = Path(__file__).parent / "consumer"
ADVANTAGES = "-1.00 0.00 1.00 0.00 0.00 "
OPTIONAL = ["Eigen3", "dlpack", "nlohmann_json", "CURL", "OpenSSL", "PkgConfig"]
BARE_MACHINE = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in OPTIONAL]
GRPO = "add_executable(main grpo.cpp)\ntarget_link_libraries(main PRIVATE cohort::core)\n"


@pytest.fixture
def configure(tmp_path, run):
    def configure(lines, *options, ok=True):
        shutil.copytree(SOURCES, tmp_path, dirs_exist_ok=True)
        start = "cmake_minimum_required(VERSION 3.22)\nproject(consumer LANGUAGES CXX)\n"
        (tmp_path / "CMakeLists.txt").write_text(start + lines)
        return run("cmake", "-S", tmp_path, "-B", tmp_path / "build", *options, ok=ok)

    return configure


@pytest.fixture
def output(tmp_path, run, configure):
    """What a project's program prints."""

    def output(lines, *options):
        configure(lines, *options)
        run("cmake", "--build", tmp_path / "build")
        return run(tmp_path / "build/main")

    return output


def test_plain_include(package, compiler, run, tmp_path):
    shutil.copy(SOURCES / "grpo.cpp", tmp_path)
    assert not run(compiler, "-std=c++20", "-I", package / "include", "grpo.cpp", cwd=tmp_path)
    assert run(tmp_path / "a.out") == ADVANTAGES


def test_core_of_the_archive_needs_no_dependency(package, output):
    lines = "find_package(cohort 0 REQUIRED)\nfind_package(cohort OPTIONAL_COMPONENTS io)\n"
    lines += 'if(NOT cohort_FOUND OR cohort_io_FOUND)\nmessage(FATAL_ERROR "wrong")\nendif()\n'
    assert output(lines + GRPO, f"-DCMAKE_PREFIX_PATH={package}", *BARE_MACHINE) == ADVANTAGES


def test_every_component_of_the_archive(package, output):
    lines = """
        find_package(cohort REQUIRED COMPONENTS core eigen dlpack io)
        add_executable(main components.cpp)
        target_link_libraries(main PRIVATE cohort::eigen cohort::dlpack cohort::io)
    """
    assert output(lines, f"-DCMAKE_PREFIX_PATH={package}") == "3"


def test_a_local_folder_needs_no_libcurl(package, output, run, tmp_path):
    lines = """
        find_package(cohort REQUIRED COMPONENTS files)
        add_executable(main local_folder.cpp)
        target_link_libraries(main PRIVATE cohort::files)
    """
    (tmp_path / "trap/curl").mkdir(parents=True)
    (tmp_path / "trap/curl/curl.h").write_text("#error libcurl is included\n")
    options = ["-DCMAKE_DISABLE_FIND_PACKAGE_CURL=ON", f"-DCMAKE_CXX_FLAGS=-I{tmp_path / 'trap'}"]
    assert "config.json" in output(lines, f"-DCMAKE_PREFIX_PATH={package}", *options)
    assert "libcurl" not in run("ldd", tmp_path / "build/main")


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ("COMPONENTS eigen", "cohort::eigen needs Eigen"),
        ("COMPONENTS io", "cohort::io needs nlohmann/json"),
        ("COMPONENTS typo", "no component 'typo'"),
        ("99", "requested version"),
    ],
)
def test_what_cannot_be_had_is_named(package, configure, wanted, message):
    lines = f"find_package(cohort {wanted} REQUIRED)\n"
    text = configure(lines, f"-DCMAKE_PREFIX_PATH={package}", *BARE_MACHINE, ok=False)
    assert message in " ".join(text.split())


@pytest.mark.parametrize("before", ["", "find_package(MPI QUIET)"])
def test_a_search_that_fails_turns_its_component_off(checkout, configure, tmp_path, before):
    """Unlike on BARE_MACHINE, the searches run, and a failed one may leave an empty target."""
    lines = f"""
        set(CMAKE_FIND_ROOT_PATH "{tmp_path / "nothing"}")
        foreach(kind PROGRAM LIBRARY INCLUDE PACKAGE)
          set(CMAKE_FIND_ROOT_PATH_MODE_${{kind}} ONLY)
        endforeach()
        {before}
        add_subdirectory("{checkout}" cohort)
        get_directory_property(targets DIRECTORY "{checkout}" BUILDSYSTEM_TARGETS)
        message(STATUS "offered: ${{targets}}.")
    """
    assert "offered: cohort_core;cohort_nccl." in configure(lines)  # NCCL is loaded at run time


def test_add_subdirectory_leaves_the_project_alone(checkout, output, run, tmp_path):
    lines = f'add_subdirectory("{checkout}" cohort)\n' + GRPO
    lines += "target_link_libraries(main PRIVATE cohort::eigen cohort::io)\n"
    assert output(lines, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON") == ADVANTAGES
    commands = (tmp_path / "build/compile_commands.json").read_text()
    assert "-Wall" not in commands and "NDEBUG" not in commands
    assert [path.name for path in tmp_path.glob("build/**/*.cpp.o")] == ["grpo.cpp.o"]
    run("cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "prefix")
    assert not (tmp_path / "prefix").exists()


def test_fetch_content(checkout, output):
    lines = f"""
        include(FetchContent)
        FetchContent_Declare(cohort GIT_REPOSITORY {checkout.as_uri()} GIT_TAG main)
        FetchContent_MakeAvailable(cohort)
    """
    assert output(lines + GRPO, *BARE_MACHINE) == ADVANTAGES
