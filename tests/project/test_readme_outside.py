"""The README's training program, built outside the checkout and run on the real model."""

import pytest

START = "cmake_minimum_required(VERSION 3.22)\nproject(mine CXX)\n"


@pytest.mark.parametrize(("source", "target"), [("archive", "compiled"), ("git", "trainer")])
def test_it_builds_and_trains(code_blocks, package, checkout, run, tmp_path, source, target):
    lines = {
        "archive": f"find_package(cohort REQUIRED COMPONENTS {target})",
        "git": f"""include(FetchContent)
            FetchContent_Declare(cohort GIT_REPOSITORY {checkout.as_uri()} GIT_TAG main)
            FetchContent_MakeAvailable(cohort)""",
    }[source]
    link = f"add_executable(mine main.cpp)\ntarget_link_libraries(mine PRIVATE cohort::{target})\n"
    (tmp_path / "CMakeLists.txt").write_text(f"{START}{lines}\n{link}")
    (tmp_path / "main.cpp").write_text(code_blocks[0])
    (tmp_path / "rows.jsonl").write_text('{"prompt": "Say hello."}\n{"prompt": "Name a dog."}\n')
    # cohort::compiled is optimised whatever the build type.
    options = ["-DCMAKE_BUILD_TYPE=Release"] if target == "trainer" else []
    run("cmake", "-S", ".", "-B", "build", f"-DCMAKE_PREFIX_PATH={package}", *options, cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    rewards = [float(line) for line in run(tmp_path / "build/mine", cwd=tmp_path).splitlines()]
    assert len(rewards) == 5 and rewards[-1] > rewards[0]
    assert (tmp_path / "adapter/adapter_model.safetensors").exists()
