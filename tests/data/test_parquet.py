"""Parquet files that pyarrow wrote."""

import decimal
import gzip
import json
import shutil
import subprocess
from pathlib import Path

import program
import pyarrow as pa
import pytest
import tiny_models
from program import results, write_rows
from published import graded, parquet, unread


def verl_rows(count):
    return [
        {
            "data_source": "sums",
            "response": "two",
            "prompt": [{"role": "user", "content": f"¿{i} + 1? 🙂"}],
            "reward_model": {"style": "rule", "ground_truth": str(i + 1)},
            "extra_info": {"index": i, "note": None if i % 2 else "even"},
        }
        for i in range(count)
    ]


@pytest.mark.parametrize("compression", ["none", "snappy", "zstd"])
def test_verl_layout(compression):
    rows = verl_rows(700)
    Path("train.parquet").write_bytes(parquet(rows, row_group_size=300, compression=compression))
    for row, canonical in zip(rows, graded("train.parquet")[0], strict=True):
        assert canonical["prompt"] == row["prompt"]
        assert canonical["answer"] == row["reward_model"]["ground_truth"]
        assert canonical["extra_info"] == row["extra_info"]
        assert canonical["data_source"] == "sums"


def test_tools_keep_their_order_and_lose_their_padding(model):
    def row(properties):
        call = {"name": "f", "arguments": dict.fromkeys(properties, 1)}
        schema = {"type": "object", "properties": {key: {"type": "integer"} for key in properties}}
        reply = {"role": "assistant", "content": "", "tool_calls": [as_function(call)]}
        return {
            "messages": [{"role": "user", "content": "Go."}, reply],
            "tools": [as_function({"name": "f", "parameters": schema})],
        }

    def as_function(bare):
        return {"type": "function", "function": bare}

    rows = [row(["z", "a"]), row(["m"])]
    Path("tools.parquet").write_bytes(parquet(rows))
    write_rows(Path("tools.jsonl"), rows)
    Path("t.jinja").write_text(
        "{{ tools | tojson }}{% for m in messages %}{{ m.content }}"
        "{% if m.tool_calls %}{{ m.tool_calls | tojson }}{% endif %}{% endfor %}"
    )
    model = shutil.copytree(model, "model")
    config = tiny_models.BASE | {"max_position_embeddings": 1024}
    Path(model, "config.json").write_text(json.dumps(config))
    score = ["score", "--model", model, "--renderer=t.jinja", "--data"]
    found = results(*score, "tools.parquet")
    assert found == results(*score, "tools.jsonl") and found[0] != found[1]


def test_types():
    cases = {
        "flag": (pa.array([True]), True),
        "small": (pa.array([-5], pa.int8()), -5),
        "big": (pa.array([2**64 - 1], pa.uint64()), 2**64 - 1),
        "single": (pa.array([0.1], pa.float32()), 0.1),
        "double": (pa.array([1e-30 / 3]), 1e-30 / 3),
        "nan": (pa.array([float("nan")]), None),
        "decimal": (pa.array([decimal.Decimal("1.50")]), "1.50"),
        "category": (pa.array(["a"]).dictionary_encode(), "a"),
        "large": (pa.array([["x", ""]], pa.large_list(pa.large_string())), ["x", ""]),
        "map": (pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int32())), {"k": 1}),
        "none": (pa.array([None]), None),
    }
    columns = {key: case[0] for key, case in cases.items()}
    Path("types").write_bytes(parquet(pa.table(columns | {"response": ["a"]})))
    assert graded("types")[0] == [{key: case[1] for key, case in cases.items()} | {"response": "a"}]


def test_faults_name_the_file():
    path = Path("bad.parquet")
    path.write_bytes(parquet([{"response": "a"}, {"response": None}]))
    assert "bad.parquet, row 2: " in program.run("grade", "--reward=length", "--data", path).stderr
    path.write_bytes(path.read_bytes()[:-20])
    assert "bad.parquet: cannot be read as Parquet" in unread(path)
    path.write_bytes(parquet([{"image": b"\xff\xd8"}]))
    assert "bad.parquet, row 1: a column of bytes" in unread(path)
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert "do not compress that" in unread(path)


def test_the_systems_libcrypto_comes_before_the_copy_in_pyarrow():
    loaded = subprocess.run(["ldd", *program.command()], capture_output=True, text=True).stdout
    assert loaded.index("libcrypto.so") < loaded.index("libparquet.so")
