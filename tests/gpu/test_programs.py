"""`--backend cuda` in the trainer and the server."""

import json
import re
import sys
from pathlib import Path

import program
import pytest
import tiny_models
from serving import Server

MISSING = "no NVIDIA driver|finds no GPU|update the driver|without CUDA"
EXPECTED = json.loads((Path(__file__).parents[1] / "fixtures" / "models.json").read_text())


@pytest.fixture
def tokens(tmp_path):
    return program.write_rows(tmp_path / "tokens.jsonl", [{"tokens": tiny_models.TOKENS}])


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    absent = tmp_path_factory.mktemp("probe") / "absent"
    data = program.write_rows(absent.with_name("tokens.jsonl"), [{"tokens": tiny_models.TOKENS}])
    message = program.run("score", "--model", absent, "--data", data, "--backend", "cuda").stderr
    if re.search(MISSING, message):
        pytest.skip(message.strip())


@pytest.mark.parametrize("variant", list(tiny_models.VARIANTS))
def test_on_a_gpu_scores_match_transformers_and_peft(gpu, tmp_path, tokens, variant):
    model = tiny_models.write_model(tmp_path / "model", variant)
    adapter = tiny_models.write_adapter(tmp_path / "adapter", variant)
    flags = ["--model", model, "--adapter", adapter, "--data", tokens, "--backend", "cuda"]
    wanted = pytest.approx(EXPECTED[f"{variant} adapted"], abs=1e-3)
    assert program.results("score", *flags)[0]["logprobs"] == wanted


REWARD = """
import json, sys
for line in sys.stdin:
    reward = sum(map(str.isalnum, json.loads(line)["response"])) / 8
    print(json.dumps({"reward": reward}), flush=True)
"""


def test_on_a_gpu_the_trainer_learns_and_resumes(gpu, tmp_path):
    (tmp_path / "reward.py").write_text(REWARD)
    data = program.write_rows(tmp_path / "rows.jsonl", [{"prompt": f"row {i}"} for i in range(7)])
    train = ["train", "--model", tiny_models.write_model(tmp_path / "model"), "--data", data]
    train += ["--reward", f"exec:{sys.executable} {tmp_path / 'reward.py'}", "--backend", "cuda"]
    train += ["--set=renderer=chatml", "--set=max_tokens=8", "--set=learning_rate=0.02"]
    program.results(*train, "--out", tmp_path / "run", "--steps", 10)
    program.results("train", "--out", tmp_path / "run", "--steps", 30, "--resume")
    metrics = program.read_rows(tmp_path / "run" / "metrics.jsonl")
    assert len(metrics) == 30
    assert metrics[-1]["reward_mean"] > metrics[0]["reward_mean"] + 0.2
    assert max(row["logprob_gap_max"] for row in metrics) < 1e-3


def test_on_a_gpu_the_server_trains_and_samples_as_on_a_cpu(gpu, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "server")
    from client import Client

    base = tiny_models.write_model(tmp_path / "model")
    found = {}
    for backend in ("cpu", "cuda"):
        with Server(tmp_path / backend, base, backend=backend) as server:
            client = Client(server)
            model = client.model(seed=1)
            before = model.logprobs()
            for _ in range(3):
                model.step(99)
            restored = client.load(model.save("trained"))
            assert sum(restored.logprobs()) > sum(before) + 1
            reply = client.sample(model.snapshot(), {"temperature": 0})[0]
            found[backend] = [*restored.logprobs(), *reply["tokens"], *reply["logprobs"]]
    assert found["cuda"] == pytest.approx(found["cpu"], abs=1e-2)
