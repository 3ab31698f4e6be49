"""The files that `datasets` chooses, and those that pandas writes."""

import json
import os
import subprocess
import sys

import pandas as pd
from published import LAYOUTS, files, graded, write_files

READ = """
import json, sys, datasets
for folder, name, split in json.load(sys.stdin):
    print(json.dumps(list(datasets.load_dataset(folder, name or None, split=split)["response"])))
"""


def test_datasets_reads_the_layouts_as_the_quick_tests_say(tmp_path):
    asked, wanted = [], []
    for layout, (names, card, splits) in LAYOUTS.items():
        folder = write_files(tmp_path / f"set{len(asked)}", files(names, card))
        asked += [[str(folder), *choice.split(":")] for choice in splits]
        wanted += [(layout, chosen.split()) for chosen in splits.values()]
    offline = {"HF_HUB_OFFLINE": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_HOME": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", READ],
        input=json.dumps(asked),
        capture_output=True,
        text=True,
        env=os.environ | offline,
    )
    assert done.returncode == 0, done.stderr
    for line, (layout, chosen) in zip(done.stdout.splitlines(), wanted, strict=True):
        assert json.loads(line) == chosen, layout


def test_files_that_pandas_wrote(tmp_path):
    rows = [{"prompt": f'Say "{i}"; then,\n\tstop é', "response": f"00{i}"} for i in range(3)]
    frame = pd.DataFrame(rows)
    frame.to_csv(tmp_path / "a.csv")
    frame.to_csv(tmp_path / "b.csv", sep=";", encoding="utf-8-sig", index=False)
    frame.to_csv(tmp_path / "c.txt", sep="\t", encoding="utf-16", lineterminator="\r\n")
    frame.to_json(tmp_path / "d.json", orient="records", indent=2)
    frame.to_json(tmp_path / "e.json", orient="records", lines=True)
    frame.to_json(tmp_path / "f.json", orient="table", index=False)
    frame.to_json(tmp_path / "g.jsonl.gz", orient="records", lines=True)
    frame.to_csv(tmp_path / "h.csv.gz")
    frame.to_parquet(tmp_path / "i.parquet.gzip", compression="gzip")
    for path in tmp_path.iterdir():
        assert graded(path)[0] == rows, path
