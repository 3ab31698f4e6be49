"""Heartbeats, expiry, and what the client makes of a reply that is none."""

import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from cohort_client import CohortError, DataLoader, Dataset, Model
from native_support import CLIENT, LORA, MODEL, ROWS, Client
from pytest import raises
from serving import Server, eventually

VICTIM = f"""
from cohort_client import *
client = Client(api_key="victim")
model = Model(client, {MODEL!r}, "a", {LORA!r})
model.set_optimizer("AdamW")
loader = DataLoader(client, Dataset(client, {{"data": {ROWS!r}}}), 2)
print(client.session_id, loader._ids["processor_id"], flush=True)
while True:
    for batch in loader:
        model.forward_backward(batch)
        model.clip_grad_and_step()
"""
TIMEOUT = 3


@pytest.fixture(scope="module")
def hasty(tmp_path_factory, served):
    folder = tmp_path_factory.mktemp("hasty")
    with Server(folder, models=[served], threads=1, timeouts={"session": TIMEOUT}) as running:
        yield running


def held(server):
    names = "cohort_adapters", "cohort_remote_objects", "cohort_dataset_bytes"
    return [server.metric(name) for name in names]


def test_a_killed_client_is_freed_while_another_trains_on(hasty):
    def step(model):
        loss = model.forward_backward(ROWS[:2])["loss"]
        model.clip_grad_and_step()
        return loss

    def start(client, name):
        model = Model(client, MODEL, name, LORA)
        model.set_optimizer("AdamW", lr=1e-3)
        return model

    environment = os.environ | {"COHORT_URL": hasty.url, "PYTHONPATH": str(CLIENT)}
    command = [sys.executable, "-c", VICTIM]
    with Client(hasty.url, "survivor") as client:
        model, losses = start(client, "beside"), []
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, text=True
        ) as victim:
            try:
                session, handle = victim.stdout.readline().split()
                losses += [step(model) for _ in range(5)]
                assert held(hasty)[:2] == [2, 2] and held(hasty)[2] > 0
            finally:
                victim.kill()
        eventually(lambda: losses.append(step(model)) or held(hasty) == [1, 0, 0])
        alone = start(client, "alone")
        assert [step(alone) for _ in losses] == losses

    headers = {"Authorization": "Bearer victim", "X-Twinkle-Session-Id": session}
    for path, body in {
        f"model/{MODEL}/twinkle/step": {"adapter_name": "a"},
        "processor/twinkle/call": {"processor_id": handle, "function": "__next__"},
    }.items():
        status, reply = hasty.call("POST", "/api/v1/" + path, body, headers)
        assert status == 404 and "expired" in reply["detail"]


def test_heartbeats_keep_an_idle_session_and_closing_frees(hasty):
    with Client(hasty.url) as client:
        with Model(client, MODEL, "a", LORA) as model:
            loader = DataLoader(client, Dataset(client, {"data": ROWS}), 5)
            time.sleep(1.5 * TIMEOUT)
            assert len(model.forward(next(iter(loader)))["logps"]) == 5
        with raises(CohortError, match="no adapter"):
            model.forward(ROWS)
        eventually(lambda: held(hasty)[:2] == [0, 2])
    assert held(hasty) == [0, 0, 0]


def test_a_failed_heartbeat_is_raised(hasty):
    client = Client(hasty.url)
    hasty.call("POST", "/api/v1/twinkle/finish_session", {"session_id": client.session_id})
    client._beater.join(30)
    with raises(CohortError, match="the last heartbeat failed.*was finished"):
        client.models()


def test_keys_and_rate_limits_hold(tmp_path, served):
    tenants = [{"key": "right", "limits": {"requests_per_second": 4}}]
    with Server(tmp_path, models=[served], tenants=tenants) as server:
        with raises(CohortError, match="401"):
            Client(server.url, "wrong")
        assert server.call("GET", "/v1/models")[0] == 401
        with Client(server.url, "right") as client:
            headers = {"Authorization": "Bearer right"}
            eventually(
                lambda: any(
                    server.call("GET", "/v1/models", None, headers)[0] == 429 for _ in range(20)
                )
            )
            assert all(client.models() for _ in range(3))  # the client waits its turn


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (200, b"", "status 200, with an empty reply"),
        (502, b"<html>Bad gateway", "status 502, with a reply that is not JSON.*Bad gateway"),
        (200, b"{}", "the reply lacks session_id"),
        (None, b"", "no reply"),
    ],
)
def test_a_broken_reply_is_a_clear_error(status, body, message):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            if status:
                self.send_response_only(status)
                self.end_headers()
                self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as mock:
        threading.Thread(target=mock.handle_request, daemon=True).start()
        with raises(CohortError, match=message):
            Client(f"http://127.0.0.1:{mock.server_port}")
