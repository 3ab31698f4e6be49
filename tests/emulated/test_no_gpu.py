"""What the programs say of a GPU that they do not use or cannot, built with CUDA and without."""

import os
import re
import subprocess
from pathlib import Path

import program
import pytest
import tiny_models
from serving import Server

BIN = Path(os.environ["COHORT_BIN"])
NOTICE = "this machine has an NVIDIA GPU"


@pytest.fixture(params=["with CUDA", "without"])
def has_cuda(request, monkeypatch):
    if request.param == "without":
        monkeypatch.setenv("COHORT_BIN", str(BIN / "without-cuda"))
    elif os.environ["COHORT_NVCC"] != "TRUE":
        pytest.skip("this build has no CUDA")
    return request.param != "without"


@pytest.fixture
def missing(has_cuda, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return (
        "cuda: .*(no NVIDIA driver|finds no GPU|update the driver)" if has_cuda else "without CUDA"
    )


@pytest.fixture
def devices(tmp_path, monkeypatch):
    """The device files of a container that has the machine's third GPU."""
    folder = tmp_path / "dev"
    folder.mkdir()
    for name in ("null", "nvidiactl", "nvidia-uvm", "nvidia-nvswitch0", "nvidia2"):
        (folder / name).touch()
    monkeypatch.setenv("COHORT_DEVICE_FILES", str(folder))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return folder


@pytest.fixture
def model(tmp_path):
    return tiny_models.write_model(tmp_path / "model")


@pytest.fixture
def data(tmp_path):
    return program.write_rows(tmp_path / "tokens.jsonl", [{"tokens": tiny_models.TOKENS}])


def notices(text):
    return [line for line in text.splitlines() if NOTICE in line]


def notices_of(*arguments, **environment):
    done = program.run(*arguments, **environment)
    assert done.returncode == 0 and NOTICE not in done.stdout, done.stderr
    return notices(done.stderr)


def notices_of_server(folder, model, *flags, **config):
    server = Server(folder, threads=1, models=[{"model": str(model)}], **config)
    command = [*server.command(), *flags]
    server.command = lambda: command
    with server:
        return notices(server.log.read_text())


@pytest.mark.parametrize("command", ["score", "sample", "train"])
def test_the_trainer_names_what_is_missing_before_it_reads_a_model(
    tmp_path, missing, data, command
):
    flags = ["--model", tmp_path / "absent", "--data", data, "--backend", "cuda"]
    flags += ["--out", tmp_path / "run"] if command == "train" else []
    assert re.search(missing, program.error(command, *flags))


def test_the_server_names_what_is_missing_before_it_reads_a_model(tmp_path, missing):
    command = Server(tmp_path, tmp_path / "absent", backend="cuda").command()
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    assert re.search(missing, done.stderr)


@pytest.mark.parametrize("name", ["cohort", "cohort-server"])
def test_a_program_starts_without_the_toolkit(name):
    libraries = subprocess.run(["ldd", BIN / name], capture_output=True, text=True).stdout
    assert "libc.so" in libraries
    assert not re.search("libcuda|libcublas|libnccl", libraries)


def test_both_programs_say_how_to_use_a_gpu_that_is_there(tmp_path, has_cuda, devices, model, data):
    said = notices_of("score", "--model", model, "--data", data)
    said += notices_of_server(tmp_path / "server", model)
    assert [line.partition(":")[0] for line in said] == ["cohort", "cohort-server"]
    for line in said:
        assert "pass --backend cuda" in line
        assert ("install the CUDA toolkit" in line) != has_cuda


def test_a_chosen_backend_is_not_questioned(tmp_path, devices, model, data):
    assert not notices_of("score", "--model", model, "--data", data, "--backend", "cpu")
    assert not notices_of("score", "--model", model, "--data", data, "--set=backend=cpu")
    assert not notices_of_server(tmp_path / "flag", model, "--backend", "cpu")
    assert not notices_of_server(tmp_path / "file", model, backend="cpu")


def test_a_run_says_it_once_and_not_when_a_file_has_its_backend(tmp_path, devices, model, data):
    train = ["train", "--model", model, "--data", data, "--steps", 1, "--max-tokens", 2]
    train += ["--set=advantage=on_policy_distill", f"--set=teacher={model}", "--reward=regex:."]
    assert len(notices_of(*train, "--out", tmp_path / "run")) == 1
    assert 'backend: "cpu"' in (tmp_path / "run/config.yaml").read_text()
    assert not notices_of("train", "--out", tmp_path / "run", "--resume", "--steps", 2)
    (tmp_path / "chosen.yaml").write_text("backend: cpu\n")
    assert not notices_of(*train, tmp_path / "chosen.yaml", "--out", tmp_path / "other")


def test_a_gpu_that_is_hidden_or_absent_is_not_mentioned(tmp_path, devices, model, data):
    score = ["score", "--model", model, "--data", data]
    assert notices_of(*score, CUDA_VISIBLE_DEVICES="0")
    assert not notices_of(*score, CUDA_VISIBLE_DEVICES="")
    assert not notices_of(*score, CUDA_VISIBLE_DEVICES="-1")
    assert not notices_of(*score, COHORT_DEVICE_FILES=str(tmp_path / "absent"))
    (devices / "nvidia2").unlink()
    assert not notices_of(*score)


def test_an_error_stays_the_only_line(tmp_path, devices, data):
    assert NOTICE not in program.error("score", "--model", tmp_path / "absent", "--data", data)
