"""Stores a small run and a server's state with today's programs, and what they compute from there.

    COHORT_BIN=build/bin PYTHONPATH=tests/support:tests/server python3 tests/stored/store.py FOLDER

Give a new folder beside this file whenever a format changes. The old ones are never written again.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import program
import tiny_models
from client import Client
from serving import Server

TRAIN = ["train", "--model", "model", "--data", "rows.jsonl", "--out", "run"]


def write_inputs():
    """The model and the data, which are made from seeds, in the current folder."""
    tiny_models.write_model(Path("model"))
    rows = [{"prompt": f"row {i}", "response": "ab"[i % 2] * i} for i in range(1, 8)]
    program.write_rows(Path("rows.jsonl"), rows)
    program.write_rows(Path("tokens.jsonl"), [{"tokens": tiny_models.TOKENS[:12]}])


def go_on_with_run():
    """The adapter's log-probs, and the loss of each step once the run has resumed."""
    (score,) = program.results(
        "score", "--model", "model", "--adapter", "run/adapter", "--data", "tokens.jsonl"
    )
    program.results(*TRAIN, "--resume", "--steps", 5)
    losses = [row["loss"] for row in program.read_rows(Path("run/metrics.jsonl"))]
    return score["logprobs"] + losses


def serve():
    return Server(Path("server"), "model", threads=1)


def go_on_with_server():
    """The log-probs of the training checkpoint, before and after one more step."""
    with serve() as server:
        client = Client(server)
        paths = sorted(one["tinker_path"] for one in client.get("checkpoints")["checkpoints"])
        assert [path.split("/", 3)[3] for path in paths] == ["sampler_weights/b", "weights/a"]
        assert client.sample(client.sampler(model_path=paths[0]))[0]["tokens"]
        model = client.load(paths[1], optimizer=True)
        before = model.logprobs()
        model.step(2)
        return before + model.logprobs()


def store(folder):
    write_inputs()
    settings = ["mode=sft", "renderer=chatml", "lora.rank=1", "prompts_per_step=2"]
    settings += ["lora.targets=[v_proj, down_proj]", "learning_rate=0.02"]
    program.results(*TRAIN, "--steps", 2, *(f"--set={setting}" for setting in settings))
    with serve() as server:
        model = Client(server).model(rank=1, train_mlp=False, train_unembed=False)
        model.step(0)
        model.step(1)
        model.save("a")
        model.run("save_weights_for_sampler", path="b")
    derived = shutil.ignore_patterns("*.html", "tensorboard", "*lock", "scratch", "*.log")
    shutil.copytree("run", folder / "run", ignore=derived)
    shutil.copytree("server/state", folder / "server/state", ignore=derived)
    for file in [*folder.rglob("*.yaml"), *folder.rglob("*.json")]:
        file.write_text(file.read_text().replace(f"{Path.cwd()}/", ""))
    expected = {"run": go_on_with_run(), "server": go_on_with_server()}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    wanted = Path(sys.argv[1]).resolve()
    os.environ["COHORT_BIN"] = str(Path(os.environ["COHORT_BIN"]).resolve())
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        store(wanted)
