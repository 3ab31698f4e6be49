"""The committed fixtures of the algorithms are what the installed peers compute today."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]


def leaves(value):
    if isinstance(value, dict):
        return leaves(list(value.items()))
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


@pytest.mark.parametrize("name", ["advantages", "losses"])
def test_fixture_is_current(name, tmp_path):
    script = TESTS / "reference" / f"algorithms_{name}.py"
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
    subprocess.run([sys.executable, script, tmp_path], env=environment, check=True)
    fresh, committed = (
        leaves(json.loads((folder / f"{name}.json").read_text()))
        for folder in (tmp_path, TESTS / "fixtures")
    )
    assert fresh == pytest.approx(committed, abs=1e-6)
