"""The table of docs/clusters.md is what its formulas give."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_page_has_the_scripts_table():
    table = subprocess.check_output([sys.executable, ROOT / "bench/cluster.py"], text=True)
    assert table.count("\n") > 10 and table in (ROOT / "docs/clusters.md").read_text()
