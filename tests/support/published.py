"""Datasets in the layouts that people publish, and what the `cohort` program reads of them."""

import gzip
import io
import json
import subprocess
import tempfile
from pathlib import Path

import program
import pyarrow as pa
import pyarrow.parquet as pq

# A reward that keeps the rows that it is given.
KEEP = """while IFS= read -r row; do printf '%s\\n' "$row" >>"$1"; echo '{"reward": 0}'; done"""


def parquet(rows, **options):
    sink = io.BytesIO()
    table = rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows)
    pq.write_table(table, sink, **options)
    return sink.getvalue()


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def content(name, *responses):
    """A file in the format that its name says, with a row for each response, or for its name."""
    rows = [{"prompt": "q", "response": response} for response in responses or [name]]
    if name.endswith(".parquet"):
        return parquet(rows)
    text = "".join(json.dumps(row) + "\n" for row in rows)
    if ".csv" in name:
        text = "prompt,response\n" + "".join(f"q,{row['response']}\n" for row in rows)
    pack = gzip.compress if name.endswith(".gz") else zstd if name.endswith(".zst") else bytes
    return pack(text.encode())


def files(names, card=None):
    """Each file's one response is its own name."""
    made = {name: content(name) for name in names.split()}
    return made | ({"README.md": f"---\n{card}\n---\n# About\n".encode()} if card else {})


def write_files(folder, contents):
    for name, data in contents.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(data)
    return folder


def graded(*arguments, **options):
    """The rows that `grade --data` reads, and what it says."""
    with tempfile.TemporaryDirectory() as folder:
        script, kept = Path(folder, "keep.sh"), Path(folder, "rows")
        script.write_text(KEEP)
        kept.touch()
        command = program.command(
            "grade", f"--reward=exec:sh {script} {kept}", "--data", *arguments
        )
        done = subprocess.run(command, capture_output=True, check=False, **options)
        assert done.returncode == 0, done.stderr
        return program.read_rows(kept), done.stderr.decode()


def responses(*arguments, **options):
    return [row["response"] for row in graded(*arguments, **options)[0]]


def refusal(*arguments, **options):
    """The last line of a command that must refuse its input."""
    done = subprocess.run(program.command(*arguments), capture_output=True, check=False, **options)
    assert (done.returncode, done.stdout) == (2, b""), done.stderr
    return done.stderr.decode().splitlines()[-1]


def unread(name, **options):
    return refusal("grade", "--reward=length", "--data", name, **options)


TWO_CONFIGURATIONS = """configs:
- config_name: main
  data_files:
  - split: train
    path: main/train-*
  - split: test
    path: main/test-*
- config_name: socratic
  data_files:
  - split: train
    path: socratic/train-*"""

# Each has files, a card, and for "CONFIGURATION:SPLIT" the files that `datasets` reads, in order.
LAYOUTS = {
    "configurations": (
        "main/train-00001-of-00002.parquet main/train-00000-of-00002.parquet"
        " main/test-00000-of-00001.parquet socratic/train-00000-of-00001.parquet",
        TWO_CONFIGURATIONS,
        {
            "main:train": "main/train-00000-of-00002.parquet main/train-00001-of-00002.parquet",
            "main:test": "main/test-00000-of-00001.parquet",
            "socratic:train": "socratic/train-00000-of-00001.parquet",
        },
    ),
    "patterns": (
        "b.jsonl a.jsonl x/y/c.jsonl x/d.jsonl.gz x/.e.jsonl x/__f/g.jsonl en/train.csv en/dev.csv",
        """configs:
- {config_name: listed, data_files: [b.jsonl, a.jsonl], default: true}
- {config_name: deep, data_files: "x/**/*"}
- {config_name: 2024-mix, data_files: [{split: both, path: ["x/*", "*.jsonl"]}]}
- {config_name: inside, data_dir: x, data_files: "y/*"}""",
        {
            ":train": "b.jsonl a.jsonl",
            "deep:train": "x/d.jsonl.gz x/y/c.jsonl",
            "2024-mix:both": "x/d.jsonl.gz a.jsonl b.jsonl",
            "inside:train": "x/y/c.jsonl",
        },
    ),
    "folders of a card": (
        "en/train.csv en/dev.csv fr/train.csv",
        "configs:\n- {config_name: en, data_dir: en}\n- {config_name: fr, data_dir: fr/}",
        {"en:train": "en/train.csv", "en:validation": "en/dev.csv", "fr:train": "fr/train.csv"},
    ),
    "pushed": (
        "data/train_sft-00000-of-00001-9f3a.parquet data/test_sft-00000-of-00001-77c1.parquet",
        "license: mit",
        {
            ":train_sft": "data/train_sft-00000-of-00001-9f3a.parquet",
            ":test_sft": "data/test_sft-00000-of-00001-77c1.parquet",
        },
    ),
    "folders": (
        "train/b.jsonl train/a.jsonl.gz val_2/a.jsonl my-testing/c.jsonl test.jsonl",
        None,
        {
            ":train": "train/a.jsonl.gz train/b.jsonl",
            ":validation": "val_2/a.jsonl",
            ":test": "my-testing/c.jsonl",
        },
    ),
    "names": (
        "sums_train2.csv sums_train1.csv sums.eval.csv contest.csv",
        None,
        {":train": "sums_train1.csv sums_train2.csv", ":test": "sums.eval.csv"},
    ),
    "no splits": (
        "b/part-10.jsonl b/part-9.jsonl a.json dataset_info.json .hidden.jsonl",
        None,
        {":train": "a.json b/part-10.jsonl b/part-9.jsonl"},
    ),
    "two formats": ("rows.jsonl rows.parquet", None, {":train": "rows.parquet"}),
}
