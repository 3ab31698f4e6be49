"""examples/small_server.cpp, as a client meets it."""

import json
import os
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import pytest

PROGRAM = Path(os.environ["COHORT_BIN"]) / "example-small_server"
ROW = {"prompt_tokens": [5, 6], "tokens": [7], "logprobs": [-1.0], "advantage": 1}


@pytest.fixture(scope="module")
def url(tiny, tmp_path_factory):
    output = tmp_path_factory.mktemp("adapters")
    (output / "saved-earlier").mkdir()
    command = [PROGRAM, tiny, output, "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            assert post(address, "/adapters", {"adapter": "idle"})[0] == 200
            yield address
        finally:
            server.terminate()


def post(url, path, body, kind="application/json"):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    request = urllib.request.Request(url + path, data, {"Content-Type": kind})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.status, json.load(reply)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)


def call(url, path, **body):
    status, reply = post(url, path, body)
    assert status == 200, reply
    return reply


def test_an_adapter_learns_alone_and_is_saved(url):
    def draw(**more):
        return call(url, "/sample", prompt="Hi", samples=16, max_tokens=2, **more)["replies"]

    def reward(reply):
        return sum(token < 150 for token in reply["tokens"]) / len(reply["tokens"])

    call(url, "/adapters", adapter="low", rank=4)
    base = draw()
    assert draw(adapter="low") == base
    means = []
    for step in range(12):
        replies = draw(adapter="low", seed=step)
        means.append(sum(map(reward, replies)) / len(replies))
        rows = [reply | {"advantage": reward(reply) - means[-1]} for reply in replies]
        done = call(url, "/train", adapter="low", rows=rows, learning_rate=0.02)
    assert done["version"] > 0 and sum(means[-3:]) > sum(means[:3]) + 0.3
    assert draw(adapter="idle") == draw() == base

    folder = Path(call(url, "/save", adapter="low")["folder"])
    assert json.loads((folder / "adapter_config.json").read_text())["r"] == 4
    assert (folder / "adapter_model.safetensors").stat().st_size > 0


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/adapters", b"{", "the request"),
        ("/adapters", [], "must be a JSON object"),
        ("/adapters", {"adapter": "idle"}, "exists already"),
        ("/adapters", {"adapter": "saved-earlier"}, "exists already"),
        ("/adapters", {"adapter": "a/b"}, "letters, digits"),
        ("/adapters", {"adapter": "a", "rank": 0}, "rank is 0"),
        ("/adapters", {"adapter": "a", "rnak": 2}, "unknown field 'rnak'"),
        ("/sample", {"adapter": "a", "prompt": "Hi"}, "no adapter 'a'"),
        ("/sample", {}, "prompt"),
        ("/sample", {"prompt": "Hi", "max_tokens": 0}, "max_tokens is 0"),
        ("/train", {"adapter": "idle", "rows": []}, "no rows"),
        ("/train", {"adapter": "idle", "rows": [ROW | {"tokens": [300]}]}, "row 0"),
        ("/train", {"adapter": "idle", "rows": [ROW | {"logprobs": [-1, -1]}]}, "logprobs"),
        ("/train", {"adapter": "idle", "rows": [ROW], "loss": "grpo"}, "unknown loss"),
        ("/train", {"adapter": "idle", "rows": [ROW], "learning_rate": -1}, "learning_rate"),
        ("/save", {"adapter": "a"}, "no adapter 'a'"),
    ],
)
def test_bad_input_names_its_cause(url, path, body, cause):
    status, reply = post(url, path, body)
    assert status == 400 and cause in reply["error"]


def test_another_route_or_type_is_refused(url):
    assert post(url, "/", {}) == (404, {"error": "POST to /adapters, /sample, /train or /save"})
    assert "Content-Type" in post(url, "/save", {"adapter": "idle"}, "text/plain")[1]["error"]


def test_it_does_not_start_without_a_model_or_a_port(url, tiny, tmp_path):
    for arguments, cause in [
        ([], "MODEL_FOLDER"),
        ([tmp_path, tmp_path, "0"], "config.json"),
        ([tiny, tmp_path, "http"], "the port is 'http'"),
        ([tiny, tmp_path, url.rsplit(":", 1)[1]], "cannot listen"),
    ]:
        command = [PROGRAM, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
        assert done.returncode == 2 and cause in done.stderr
