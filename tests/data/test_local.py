"""Folders, patterns, shards, compressed files and standard input."""

import gzip
import json
import os
import random
import shutil
import socket
import subprocess
from pathlib import Path

import program
import pytest
from program import results, weights
from published import LAYOUTS, content, files, graded, refusal, responses, unread, write_files, zstd


def folder(names, card=None):
    return write_files("d", files(names, card))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_folder_is_read_as_datasets_reads_it(layout):
    names, card, splits = LAYOUTS[layout]
    folder(names, card)
    for choice, wanted in splits.items():
        assert responses(f"d:{choice}") == wanted.split()


def test_a_run_takes_each_split_for_its_use(sft):
    folder("train.jsonl dev.jsonl test.jsonl more.jsonl")
    said = program.run(*sft, "--data=d", "--test-data=d", "--out=whole").stderr
    assert "d: the split train, in 1 file" in said and "d: the split test, in 1 file" in said
    assert "d: more.jsonl left out" in said
    results(*sft, "--data=d/train.jsonl", "--test-data=d/test.jsonl", "--out=named")
    assert weights(Path("whole")) == weights(Path("named"))
    tests = [program.read_rows(Path(run, "tests.jsonl"))[0] for run in ("whole", "named")]
    assert tests[0]["test_nll"] == tests[1]["test_nll"]
    os.remove("d/test.jsonl")
    assert "split validation" in program.run(*sft, "--data=d", "--test-data=d", "--out=b").stderr


@pytest.mark.parametrize(
    ("names", "data", "message"),
    [
        ("rows.jsonl test.jsonl", "d", "has no split 'train'; name one, as in"),
        ("train.jsonl train_test.jsonl", "d", "named as different splits"),
        ("training/train.jsonl training/test.jsonl", "d", "named as different splits"),
        ("trainData.jsonl testData.jsonl", "d", "named as different splits"),
        ("Train.jsonl Test.jsonl", "d", "named as different splits"),
        ("train.jsonl test.jsonl", "d/*.jsonl", "named as different splits"),
        ("eval_train.jsonl eval_test.jsonl", "d/*", "named as different splits"),
        ("train/a.jsonl dev/a.jsonl", "d/**/a.jsonl", "named as different splits"),
        ("a.jsonl a.jsonl.gz", "d", "a.jsonl and a.jsonl.gz seem to hold the same rows"),
        ("a-00000-of-00003.csv a-00002-of-00003.csv", "d", "a-00001-of-00003.csv is missing"),
        ("a-00000-of-00002.csv", "d/a-*", "a-00001-of-00002.csv is missing"),
        ("a-00001-of-00002.csv", "d", "a-00000-of-00002.csv or a-00002-of-00002.csv is missing"),
        ("a.jsonl b.jsonl.xz", "d", "b.jsonl.xz is not in a format that can be read"),
        ("data-00000-of-00001.arrow state.json", "d", ".arrow is not in a format"),
        ("notes.txt", "d", "has no JSON Lines, JSON, CSV, TSV or Parquet files"),
        ("a.jsonl", "d/*.csv", "no file matches d/*.csv"),
        ("train.jsonl test.jsonl", "d:tset", "no split 'tset'; name one, as in d:test, from test,"),
    ],
)
def test_what_is_in_doubt_is_not_trained_on(sft, names, data, message):
    folder(names)
    assert message in refusal(*sft, "--data", data, "--out=run")
    assert not Path("run").exists()


def test_patterns():
    folder("a-00001-of-00002.csv a-00002-of-00002.csv b.jsonl x/c.jsonl x/y/e.jsonl", "a: 1")
    assert responses("d/a-*") == ["a-00001-of-00002.csv", "a-00002-of-00002.csv"]
    assert responses("d/a-0000[2-9]-*") == ["a-00002-of-00002.csv"]
    assert responses("d/**/*.jsonl") == ["b.jsonl", "x/c.jsonl", "x/y/e.jsonl"]
    assert responses("*/?/*") == ["x/c.jsonl"]
    assert len(responses("d/*")) == 3
    os.rename("d", "d[1]")
    assert responses("d[1]/x/*.jsonl") == ["x/c.jsonl"]


def test_a_link_that_is_broken_or_loops_is_an_error():
    folder("a.jsonl")
    os.symlink("gone", "d/b.jsonl")
    assert "cannot open" in unread("d")
    os.remove("d/b.jsonl")
    os.symlink(".", "d/again")
    assert "leads back" in unread("d")


def test_files_that_a_shell_listed_are_read_with_a_warning(sft):
    folder("test.jsonl train-000-of-003.jsonl train-001-of-003.jsonl")
    Path("run.yaml").write_text("seed: 7\n")
    done = program.run(*sft, "--data", *sorted(Path("d").iterdir()), "run.yaml", "--out=run")
    assert done.returncode == 0 and ": 3 rows" in done.stderr
    assert "train-002-of-003.jsonl is missing" in done.stderr
    assert "named as different splits, and both are trained on" in done.stderr
    assert "seed: 7" in Path("run/config.yaml").read_text()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("d/trian.jsonl", "cannot open d/trian.jsonl: No such file"),
        ("dta/train.jsonl.gz", "cannot open dta/train.jsonl.gz: No such file"),
        ("./dta/train", "No such file"),
        ("dta/x/train", "No such file"),
        (
            "d/trian",
            "no file or folder 'd/trian'; for a dataset of the hub, write hf://datasets/d/",
        ),
        ("gsm8k", "no file or folder 'gsm8k'; for a dataset of the hub, write OWNER/gsm8k"),
        ("gsm8k:main", "no file or folder 'gsm8k:main'"),
    ],
)
def test_a_mistyped_path_is_not_looked_for_on_the_hub(hub, name, message):
    folder("train.jsonl")
    assert message in unread(name)
    assert hub.requests == []


@pytest.mark.parametrize(
    ("card", "message"),
    [
        ("configs: [", "not a valid dataset card"),
        ("configs: main", "configs must be a list"),
        ("configs: [{data_files: a.jsonl}]", "needs a config_name"),
        ("configs: [{config_name: a, data_files: [{split: b}]}]", "needs a split and a path"),
        ("configs: [{config_name: a, data_files: [a.jsonl, b.jsonl]}]", "its card names b.jsonl"),
        ("configs: [{config_name: a, data_files: [a.jsonl, b/*]}]", "its card names b/*"),
        ("configs: [{config_name: a, data_files: ../out.jsonl}]", "its card names ../out.jsonl"),
        ("configs: [{config_name: a, skiprows: 2}]", "its card sets skiprows"),
        ("a: " + "x" * 2_000_000, "larger than 1 MB"),
        (
            f"a: &a [{'a.jsonl,' * 999}]\nconfigs: [{'{config_name: a, data_files: *a},' * 999}]",
            "MB",
        ),
    ],
    ids=range(10),
)
def test_a_bad_card(card, message):
    folder("a.jsonl", card)
    write_files(".", files("out.jsonl"))
    assert message in unread("d")


@pytest.mark.parametrize("streaming", ["false", "true"])
@pytest.mark.parametrize("data", ["d", "d:train", "d/*.gz"])
def test_a_run_resumes_on_the_same_files_from_any_folder(sft, data, streaming):
    folder("a.jsonl.gz b.jsonl.gz c.jsonl.gz")
    run = Path("run").absolute()
    results(*sft, "--data", data, f"--set=streaming={streaming}", "--out", run)
    assert program.run("train", "--resume", "--steps=3", "--out", run).returncode == 0
    write_files("d", files("e.jsonl.gz"))
    assert "not those that the run was saved with" in refusal(
        "train", "--resume", "--steps=4", "--out", run, cwd=".."
    )


def test_no_output_replaces_or_joins_the_data(sft, model):
    folder("a.jsonl b.jsonl")
    evaluate = ["eval", "--model", model, "--renderer=chatml", "--reward=length", "--data"]
    for data in ("d", "d/*.jsonl"):
        assert "overwrite the input" in refusal(*evaluate, data, "--rows=d/b.jsonl")
        assert "would add to the data" in refusal(*evaluate, data, "--rows=d/new.jsonl")
    assert "would add to the data" in refusal(*sft, "--data=d", "--out=d/run")
    results(*sft, "--data=d/*.jsonl", "--out=d/run")
    assert responses("d/*.jsonl") == ["a.jsonl", "b.jsonl"]
    write_files("e", files("train.jsonl"))
    assert "would add to the data" in refusal(*sft, "--data=e", "--out=e/train-1")
    results(*sft, "--data=e", "--out=e/run")


MANY = [f"{i} {random.Random(i).getrandbits(400):x}" for i in range(1500)]  # several blocks


def checked_zstd(data):
    """With the checksum that the zstd program writes, and pyarrow does not."""
    if shutil.which("zstd") is None:
        pytest.skip("the zstd program is not installed")
    return subprocess.run(["zstd"], input=data, capture_output=True, check=True).stdout


@pytest.mark.parametrize("pack", [gzip.compress, zstd])
def test_compressed_files(pack):
    text = content("rows", *MANY)
    Path("joined").write_bytes(pack(text[:70_001]) + pack(b"") + pack(text[70_001:]))
    Path("rows.csv.gz").write_bytes(pack("prompt;response\r\nq;é\r\n".encode("utf-16")))
    Path("blank.jsonl").write_bytes(pack(b"\n" * 300_000 + content("last")))
    assert responses("joined") == MANY
    assert responses("rows.csv.gz") == ["é"]
    assert responses("blank.jsonl") == ["last"]


@pytest.mark.parametrize("pack", [lambda data: gzip.compress(data, 0), checked_zstd])
def test_a_damaged_compressed_file_is_an_error(pack):
    whole = pack(content("rows", "Qz7#kP0x"))
    assert b"Qz7" in whole  # so only the checksum shows the change below
    for damaged in (whole[:5], whole[:-1], whole[:-4], whole[:-8], whole + whole[:20]):
        Path("rows.jsonl").write_bytes(damaged)
        assert "rows.jsonl is compressed, and is cut short" in unread("rows.jsonl")
    for damaged in (whole.replace(b"Qz7", b"Qz8"), whole + b'{"response": "added"}\n'):
        Path("rows.jsonl").write_bytes(damaged)
        assert "rows.jsonl cannot be unpacked" in unread("rows.jsonl")


def test_archives_and_huge_rows_are_named():
    shutil.make_archive("all", "gztar", folder("a.jsonl"))
    shutil.make_archive("all", "xztar", "d")
    Path("bomb").write_bytes(zstd(b'{"response": "') + zstd(b"a" * 10**7) * 10_000)
    Path("wide").write_bytes(b"\x28\xb5\x2f\xfd\0\xa8" + bytes(20))  # a window of 2 GiB
    assert "too much memory" in unread("wide")
    assert "is a tar archive; unpack it" in unread("all.tar.gz")
    assert "unpack it first" in unread("all.tar.xz")
    assert "longer than 64 MiB" in unread("bomb")


def test_standard_input():
    for name in ("a.jsonl", "a.csv", "a.jsonl.zst", "a.csv.gz"):
        assert responses("-", input=content(name)) == [name]
    ours, theirs = socket.socketpair()  # as ssh and Node give it
    with ours, theirs:
        ours.sendall(content("a"))
        ours.shutdown(socket.SHUT_WR)
        assert responses("-", stdin=theirs) == ["a"]
    assert "standard input has no rows" in graded("-", input=b"")[1]
    assert "standard input, line 2" in unread("-", input=content("a") + b"{")
    assert "save it as a file" in unread("-", input=content("a.parquet"))
    terminal = os.openpty()
    assert "is a terminal" in unread("-", stdin=terminal[1])
    for end in terminal:
        os.close(end)


def test_a_run_on_standard_input_resumes_on_the_same_rows(sft):
    def train(*more, rows):
        done = subprocess.run(program.command(*sft, *more), input=rows, capture_output=True)
        assert done.returncode == 0, done.stderr

    rows = content("rows", *"abcde")
    Path("rows").write_bytes(rows)
    results(*sft, "--data=rows", "--steps=4", "--out=whole")
    train("--data", "-", "--out=run", rows=rows)
    resume = ["--resume", "--steps=4", "--out=run"]
    assert "pipe the same rows in" in refusal(*sft, *resume, input=content("rows", *"abcdf"))
    train(*resume, rows=rows)
    assert weights(Path("run")) == weights(Path("whole"))
    assert "named twice" in refusal(*sft, "--data=-", "--test-data=-", "--out=b", input=rows)
    streamed = ["--data=-", "--set=streaming=true", "--steps=4", "--out=c"]
    assert "cannot be read twice" in refusal(*sft, *streamed, input=rows)


def test_every_command_takes_such_names(model):
    write_files("d", {"a.jsonl.gz": gzip.compress(b'{"tokens": [1, 2]}\n' * 2)})
    for command in (["score"], ["sample", "--max-tokens=1"]):
        assert len(results(*command, "--model", model, "--data=d")) == 2
    row = {"task": "a", "run": 0, "step": 0, "tokens": [1, 2], "prompt_length": 1, "reward": 1.0}
    write_files("e", {"a.jsonl.zst": zstd(json.dumps(row).encode())})
    assert results("process", "--data=e/*", "--op=drop_placeholders") == [row]
