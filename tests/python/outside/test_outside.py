"""Real trackers, a real OpenEnv server and a real notebook kernel, all on this machine."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest
from cohort.trl import GRPOConfig, GRPOTrainer, LoraConfig

ROWS = [{"prompt": f"row {i}"} for i in range(4)]


@pytest.fixture(autouse=True)
def only_here(monkeypatch, tmp_path):
    for name in ("HF_HUB_OFFLINE", "DO_NOT_TRACK", "MLFLOW_DISABLE_TELEMETRY"):
        monkeypatch.setenv(name, "true")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("TRACKIO_DIR", str(tmp_path / "trackio"))


@contextlib.contextmanager
def serving(*command):
    """The command takes a port as its last argument."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = subprocess.Popen([sys.executable, *command, str(port)], start_new_session=True)
    try:
        for _ in range(600):
            with contextlib.suppress(OSError):
                urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5)
                break
            assert process.poll() is None
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def train(model, tracker):
    """Gives the rewards by step, of training and of the evaluation after it."""
    settings = {"max_steps": 3, "logging_steps": 1, "max_completion_length": 5}
    args = GRPOConfig("out", report_to=tracker, run_name="mine", log_completions=True, **settings)

    def reward(completion_ids, **_):
        return [ids[0] for ids in completion_ids]

    trainer = GRPOTrainer(model, reward, args, ROWS, ROWS, peft_config=LoraConfig())
    trainer.train()
    rewards = {log["step"]: log["reward"] for log in trainer.state.log_history if "reward" in log}
    assert len(set(rewards.values())) == 3
    return rewards, {3: trainer.evaluate()["eval_reward"]}


def test_mlflow(model, monkeypatch):
    import mlflow

    with serving(
        "-m", "mlflow", "server", "--host", "127.0.0.1", "--workers", "1", "--port"
    ) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "trial")
        expected = train(model, "mlflow")
        client = mlflow.MlflowClient(url)
        [run] = client.search_runs(client.get_experiment_by_name("trial").experiment_id)
        assert (run.info.run_name, run.info.status) == ("mine", "FINISHED")
        assert run.data.params["num_generations"] == "8"
        for key, values in zip(("reward", "eval_reward"), expected):
            history = client.get_metric_history(run.info.run_id, key)
            assert {one.step: one.value for one in history} == values


def records_of(file):
    """A header of 7 bytes, then blocks of 32 KiB with pieces of records, as in LevelDB's log."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, record = file.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if -at % 32768 < 7:
            at += -at % 32768
        size, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        record += data[at + 7 : at + 7 + size]
        at += 7 + size
        if kind in (1, 4):
            yield Record.FromString(record)
            record = b""


def test_weights_and_biases_offline(model):
    import wandb

    expected = train(model, "wandb")
    wandb.finish()
    [file] = Path("wandb").glob("offline-run-*/*.wandb")
    rows = [
        {
            item.key or ".".join(item.nested_key): json.loads(item.value_json)
            for item in record.history.item
        }
        for record in records_of(file)
    ]
    for key, values in zip(("train/reward", "eval/reward"), expected):
        assert {row["train/global_step"]: row[key] for row in rows if key in row} == values
    assert len(list(file.parent.glob("files/media/table/completions_*.json"))) == 4


def test_trackio(model):
    import trackio
    from trackio.sqlite_storage import SQLiteStorage

    expected = train(model, "trackio")
    trackio.finish()
    rows = SQLiteStorage.get_logs("huggingface", "mine")
    for key, values in zip(("train/reward", "eval/reward"), expected):
        assert {row["step"]: row[key] for row in rows if key in row} == values
    assert any("completions" in row for row in rows)


def test_tensorboard(model):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    expected = train(model, "tensorboard")
    [folder] = Path("out/runs").iterdir()
    events = EventAccumulator(str(folder)).Reload()
    for key, values in zip(("train/reward", "eval/reward"), expected):
        assert {one.step: one.value for one in events.Scalars(key)} == pytest.approx(values)


def test_training_on_an_openenv_server(caller):
    from openenv.core import GenericEnvClient

    class Remote:
        def __init__(self):
            self._client = clients.enter_context(GenericEnvClient(base_url=url).sync())

        def reset(self, **_):
            self._client.reset()
            self._reward = 0.0
            return "Go"

        def add(self, a: int) -> int:
            """Adds a number.

            Args:
                a: The number.
            """
            result = self._client.step({"a": a})
            self._reward = result.reward
            return result.observation["total"]

        def get_reward(self):
            return self._reward

    settings = {"per_device_train_batch_size": 16, "max_completion_length": 150}
    args = GRPOConfig("out", learning_rate=3e-4, max_steps=30, logging_steps=5, **settings)
    server = Path(__file__).with_name("openenv_server.py")
    with serving(server) as url, contextlib.ExitStack() as clients:
        trainer = GRPOTrainer(caller, args=args, environment_factory=Remote)
        trainer.train()
    rewards = [log["rewards/Remote/mean"] for log in trainer.state.log_history[:-1]]
    print(rewards)
    assert rewards[0] < 0.7 and rewards[-1] > rewards[0] + 0.2


def test_a_notebook_shows_one_bar_and_a_table(model):
    import nbclient
    import nbformat

    setting = f"import cohort\nfrom cohort.trl import *\nmodel, rows = {model!r}, {ROWS}"
    trl = """
async def reward(completion_ids, **_):
    return [ids[0] for ids in completion_ids]
args = GRPOConfig("out", max_steps=4, logging_steps=2, max_completion_length=5)
GRPOTrainer(model, reward, args, rows, peft_config=LoraConfig()).train();"""
    own = "cohort.Trainer(model).train(rows, lambda row, reply: len(reply), steps=2).run();"
    cells = [nbformat.v4.new_code_cell(source) for source in (setting, trl, own)]
    notebook = nbclient.execute(nbformat.v4.new_notebook(cells=cells))
    for cell, steps in zip(notebook.cells[1:], (4, 2)):
        assert [out.text for out in cell.outputs if out.get("name") == "stderr"] == []
        [page] = [
            out.data["text/html"] for out in cell.outputs if out.output_type == "display_data"
        ]
        assert f'<progress value="{steps}" max="{steps}"' in page and "<th>reward" in page
        assert page.count("<tr>") == 3
