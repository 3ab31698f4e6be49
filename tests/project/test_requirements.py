"""The quick tests install no PyTorch, which takes gigabytes."""

import json
import os
from pathlib import Path


def test_no_quick_test_installs_pytorch(run):
    build = Path(os.environ["COHORT_BIN"]).parent
    listing = json.loads(run("ctest", "--show-only=json-v1", cwd=build / "tests"))
    commands = [test.get("command", [""]) for test in listing["tests"]]
    environments = {tuple(words[:3]) for words in commands if words[0].endswith("/pytest-with")}
    assert environments
    for runner, folder, requirements in environments:
        run(runner, folder, requirements, "--version")  # installs them, if no test has yet
        packages = {path.name for path in Path(folder).glob("lib/*/site-packages/*")}
        assert "pytest" in packages and "torch" not in packages, requirements
