"""Runs the `cohort` program as a user would."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any


def command(*arguments: object) -> list[str]:
    return [str(Path(os.environ["COHORT_BIN"]) / "cohort"), *map(str, arguments)]


def run(*arguments: object, **environment: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command(*arguments),
        capture_output=True,
        text=True,
        env=os.environ | environment,
        check=False,
    )


def results(*arguments: object) -> list[Any]:
    """The JSON lines of a command that must succeed."""
    done = run(*arguments)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]]


def error(*arguments: object, status: int = 2, **environment: str) -> str:
    """The one line that a command must fail with."""
    done = run(*arguments, **environment)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1), done.stderr
    return done.stderr


def write_rows(path: Path, rows: list[Any]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_rows(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def weights(run_folder: Path) -> bytes:
    return (run_folder / "adapter" / "adapter_model.safetensors").read_bytes()
