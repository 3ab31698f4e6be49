"""The package as users get it, in fresh virtual environments outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
ENVIRONMENT = {key: os.environ[key] for key in os.environ if key != "PYTHONPATH"}
ENVIRONMENT["COHORT_CUDA"] = "OFF"


def run(*command, check=True, **more):
    done = subprocess.run(command, env=ENVIRONMENT | more, capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def python(tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    return tmp_path / "venv/bin/python"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if not shutil.which("micromamba"):
        pytest.skip("python/build-wheel needs micromamba")
    folder = tmp_path_factory.mktemp("wheel")
    run(ROOT / "python/build-wheel", folder)
    [found] = folder.iterdir()
    return found


def run_the_manual(python, source):
    run(python, "-m", "pip", "install", source)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    run(python, "-c", "\n".join(blocks))
    assert Path("short/adapter_model.safetensors").is_file()
    assert "torch" not in run(python, "-m", "pip", "list")


def test_the_wheel(python, wheel):
    assert "cp310-abi3" in wheel.name and "manylinux_2_28_x86_64" in wheel.name
    names = zipfile.ZipFile(wheel).namelist()
    assert {"cohort/py.typed", "cohort/_native.pyi"} < set(names)
    run_the_manual(python, wheel)
    mapped = run(python, "-c", "import cohort; print(open('/proc/self/maps').read())")
    for library in ("libcurl", "libpcre2", "libutf8proc"):
        assert f"cohort_rl.libs/{library}" in mapped
    run(python, "-m", "pip", "install", "pytest")
    tests = sorted(Path(__file__).parents[1].glob("test_*.py"))
    support = str(ROOT / "tests/support")
    run(python, "-m", "pytest", "-p", "no:cacheprovider", *tests, PYTHONPATH=support)


def test_a_git_url(python):
    run_the_manual(python, f"git+file://{ROOT}")


def test_an_sdist(python):
    run(python, "-m", "pip", "install", "build")
    run(python, "-m", "build", "--sdist", "--outdir", "dist", ROOT)
    run_the_manual(python, *Path("dist").iterdir())


def test_missing_system_packages_are_named(python):
    hidden = " ".join(f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("CURL", "yaml-cpp"))
    said = run(python, "-m", "pip", "install", ROOT, check=False, CMAKE_ARGS=hidden)
    assert "apt-get install libcurl4-openssl-dev libyaml-cpp-dev\n" in said


def test_verl_finds_the_estimators(wheel, tmp_path):
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", "site", wheel)
    run(sys.executable, Path(__file__).with_name("in_verl.py"), PYTHONPATH=str(tmp_path / "site"))
