"""Input beyond a limit of docs/reliability.md is refused quickly, and in little memory."""

import os
import resource
import struct
import subprocess

import program
import pytest

pytestmark = pytest.mark.skipif(
    "COHORT_SANITIZED" in os.environ, reason="ASan cannot start under a cap on memory"
)


def capped(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    command = program.command(*arguments)
    return subprocess.run(command, capture_output=True, text=True, preexec_fn=cap, check=False)


def refusal(*arguments):
    done = capped(*arguments)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr[-500:]
    return done.stderr


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json"])
@pytest.mark.parametrize("endless", [False, True])
def test_a_huge_json_file(tmp_path, model, name, endless):
    if endless:
        (model / name).unlink()
        (model / name).symlink_to("/dev/zero")
    else:
        os.truncate(model / name, 10**11)
    data = program.write_rows(tmp_path / "rows.jsonl", [{"text": "ab"}])
    assert "larger than 256 MB" in refusal("score", "--model", model, "--data", data)


def test_a_huge_safetensors_header(model, tokens):
    (model / "model.safetensors").write_bytes(struct.pack("<Q", 10**10))
    os.truncate(model / "model.safetensors", 10**11)
    assert "header" in refusal("score", "--model", model, "--data", tokens)


@pytest.mark.parametrize(
    ("start", "piece", "count", "message"),
    [
        ('{"response": "', "a", 70_000_000, "64 M"),
        ('response,answer\n"', "a\n", 35_000_000, "64 M"),
        ('{"response": ', "[", 1_000_000, "nested more than 128"),
    ],
)
def test_a_huge_or_deep_row(tmp_path, start, piece, count, message):
    (tmp_path / "rows").write_text(start + piece * count)
    assert message in refusal("grade", "--reward", "math", "--data", tmp_path / "rows")


@pytest.mark.parametrize(
    ("piece", "count", "message"), [("[", 500_000, "not valid YAML"), (" ", 10**6, "than 1 MB")]
)
def test_a_huge_or_deep_configuration(tmp_path, piece, count, message):
    (tmp_path / "run.yaml").write_text("tools: " + piece * count)
    assert message in refusal("train", tmp_path / "run.yaml", "--out", tmp_path / "run")


def test_a_deeply_nested_answer_is_graded(tmp_path):
    rows = [{"response": "\\boxed{" * 150_000 + "1" + "}" * 150_000, "answer": "2"}]
    data = program.write_rows(tmp_path / "rows.jsonl", rows)
    assert capped("grade", "--reward", "math", "--data", data).stdout == '{"reward":0.0}\n'
