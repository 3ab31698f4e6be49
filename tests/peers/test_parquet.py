"""Parquet files that pyarrow wrote, read through the Arrow C++ of the same package."""

import decimal
import json
import os
import subprocess
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROOT = Path(__file__).resolve().parents[2]

PROGRAM = r"""
#include <iostream>

#include "cohort/data/load.hpp"
#include "cohort/data/parquet.hpp"

int main(int count, char** arguments) {
  const cohort::ReadOptions read{.parquet = cohort::open_parquet};
  try {
    const auto rows = count > 2 ? cohort::load_dataset(arguments[1], {.read = read})
                                : cohort::stream_rows(arguments[1], read);
    for (const cohort::Row& row : rows.to_vector()) {
      cohort::OrderedJson fields;
      for (const auto& field : row.fields.items()) {
        fields[field.key()] = row.in_order(field.key());
      }
      std::cout << fields << '\n';
    }
  } catch (const cohort::InputError& error) {
    std::cerr << error.what();
    return 2;
  }
}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    home = Path(pa.__file__).parent
    (folder / "main.cpp").write_text(PROGRAM)
    command = [os.environ.get("COHORT_CXX", "c++"), "-std=c++20", "-Wall", "-Wextra", "-Werror"]
    command += ["main.cpp", "-o", "main"]
    command += [f"-I{ROOT}/include", f"-isystem{pa.get_include()}"]
    command += [*home.glob("libparquet.so.*"), *home.glob("libarrow.so.*"), "-lutf8proc"]
    subprocess.run([*command, f"-Wl,-rpath,{home}"], cwd=folder, check=True)
    return lambda *words: subprocess.run([folder / "main", *words], capture_output=True, text=True)


def rows_of(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def verl_rows(count):
    return [
        {
            "data_source": "sums",
            "prompt": [{"role": "user", "content": f"¿{i} + 1? 🙂"}],
            "reward_model": {"style": "rule", "ground_truth": str(i + 1)},
            "extra_info": {"index": i, "note": None if i % 2 else "even"},
        }
        for i in range(count)
    ]


@pytest.mark.parametrize("compression", ["none", "snappy", "zstd"])
def test_verl_layout(run, tmp_path, compression):
    rows = verl_rows(700)
    path = tmp_path / "train.parquet"
    pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=300, compression=compression)
    assert rows_of(run(path)) == rows
    for row, canonical in zip(rows, rows_of(run(path, "canonical")), strict=True):
        assert "prompt" not in canonical
        assert canonical["messages"] == row["prompt"]
        assert canonical["answer"] == row["reward_model"]["ground_truth"]
        assert canonical["extra_info"] == row["extra_info"]
        assert canonical["data_source"] == "sums"


def test_tools_keep_their_order_and_lose_their_padding(run, tmp_path):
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
    path = tmp_path / "tools.parquet"
    pq.write_table(pa.Table.from_pylist(rows), path)
    assert rows_of(run(path)) != rows
    for written, canonical in zip(rows, rows_of(run(path, "canonical")), strict=True):
        for key in ("messages", "tools"):
            assert json.dumps(canonical[key]) == json.dumps(written[key])


def test_types(run, tmp_path):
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
    pq.write_table(pa.table({key: case[0] for key, case in cases.items()}), tmp_path / "types")
    assert rows_of(run(tmp_path / "types")) == [{key: case[1] for key, case in cases.items()}]


def test_faults_name_the_file(run, tmp_path):
    path = tmp_path / "bad.parquet"
    pq.write_table(pa.table({"prompt": ["a", None]}), path)
    assert "bad.parquet, row 2: the row has no prompt" in run(path, "canonical").stderr
    path.write_bytes(path.read_bytes()[:-20])
    assert "bad.parquet: cannot be read as Parquet" in run(path).stderr
    pq.write_table(pa.table({"image": [b"\xff\xd8"]}), path)
    assert "bad.parquet, row 1: a column of bytes" in run(path).stderr


def test_text_files_that_pandas_wrote(run, tmp_path):
    rows = [{"prompt": f'Say "{i}"; then,\n\tstop é', "answer": f"00{i}"} for i in range(3)]
    frame = pd.DataFrame(rows)
    frame.to_csv(tmp_path / "a.csv")
    frame.to_csv(tmp_path / "b.csv", sep=";", encoding="utf-8-sig", index=False)
    frame.to_csv(tmp_path / "c.txt", sep="\t", encoding="utf-16", lineterminator="\r\n")
    frame.to_json(tmp_path / "d.json", orient="records", indent=2)
    frame.to_json(tmp_path / "e.json", orient="records", lines=True)
    frame.to_json(tmp_path / "f.json", orient="table", index=False)
    for path in tmp_path.iterdir():
        assert rows_of(run(path)) == rows, path
