"""docs/first-project.md, run as it is printed."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import program

PAGE = (Path(__file__).parents[2] / "docs" / "first-project.md").read_text()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run_page(folder):
    """Each block is a file, which the text before it names last, or else commands."""
    script = ""
    for text, kind, block in re.findall(r"(.*?)^```(\w+)\n(.*?)^```$", PAGE, re.M | re.S):
        if kind == "sh":
            script += block
        else:
            (folder / re.findall(r"`([\w.]+\.(?:py|yaml|json))`", text)[-1]).write_text(block)
    path = [os.environ["COHORT_BIN"], str(Path(sys.executable).parent), os.environ["PATH"]]
    changes = {"PATH": os.pathsep.join(path), "PORT": str(free_port()), "no_proxy": "127.0.0.1"}
    with (folder / "out").open("w") as out, (folder / "log").open("w") as log:
        shell = subprocess.Popen(
            ["bash", "-eo", "pipefail", "-c", script + "wait"],
            cwd=folder,
            env=os.environ | changes,
            stdout=out,
            stderr=log,
            start_new_session=True,
        )
        if shell.wait() != 0:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGTERM)  # the server
    assert shell.returncode == 0, (folder / "log").read_text()
    return (folder / "out").read_text().splitlines()


def test_from_parquet_to_serving(tmp_path):
    plan, sft, grpo, chatted, _, served = run_page(tmp_path)
    plan, sft, grpo = map(json.loads, (plan, sft, grpo))
    assert plan["steps"] == sft["steps"] == 4
    assert sft["after"]["test_nll"] < sft["before"]["test_nll"] / 4
    before, after = (grpo[when]["test_rewards/json/mean"] for when in ("before", "after"))
    assert before < after > 0.85
    steps = program.read_rows(tmp_path / "runs/grpo/metrics.jsonl")
    assert all("rewards/one_line/mean" in step and step["logprob_gap_max"] == 0 for step in steps)
    assert 'aria-label="json/fields"' in (tmp_path / "runs/grpo/report.html").read_text()
    assert "runs/sft" in (tmp_path / "both.html").read_text()

    assert json.loads(chatted)["name"] == "Ana"
    assert json.loads(served)["choices"][0]["message"]["content"] == chatted
    with (tmp_path / "orders.gguf").open("rb") as file:
        assert file.read(4) == b"GGUF"
    card = (tmp_path / "runs/grpo/adapter/README.md").read_text()
    assert card.startswith('---\nbase_model: "HuggingFaceTB/SmolLM2-135M-Instruct"\n')
