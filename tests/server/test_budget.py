"""memory_mb also holds the passes, whose memory grows with the length of a row."""

import itertools
import json
import os
import re
from pathlib import Path

import pytest
import tiny_models
from client import Client, batch, datum, fails
from serving import REAL, Server, eventually

NO_ROOM = r"a pass over \d+ tokens needs \d+ MB, but the server's memory budget has \d+ MB left"
LONG = [datum(1, 2400)]


@pytest.fixture
def tiny(tmp_path):
    folder = tiny_models.write_model(tmp_path / "long")
    config = tiny_models.BASE | {"max_position_embeddings": 8192}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def trained_on_long(model):
    model.backward(LONG)
    model.optimize()
    return model.logprobs()


def test_a_long_row_borrows_what_adapters_leave(serve):
    server = serve(memory_mb=48)
    client, other = Client(server), Client(server, "tml-b")
    alone = trained_on_long(client.model(seed=1))
    with fails(NO_ROOM):
        client.model().backward([datum(1, 8000)])

    for _ in range(3):
        other.model(rank=224)
    model = client.model(seed=1)
    with fails(NO_ROOM):
        model.backward([datum(2), *LONG])
    client.model().step()

    other.post(f"sessions/{other.session}/finish")
    eventually(lambda: server.metric("cohort_adapter_bytes") < 1e6)
    assert trained_on_long(model) == alone


def test_idle_snapshots_make_way_for_a_long_row(serve):
    server = serve(memory_mb=48, limits={"snapshots_in_memory": 64})
    client = Client(server)
    model = client.model(rank=64)
    model.step()
    snapshots = [model.snapshot() for _ in range(64)]
    expected = client.sample(snapshots[0])
    held = server.metric("cohort_adapter_bytes")
    model.backward(LONG)
    assert client.sample(snapshots[1]) == expected
    assert server.metric("cohort_adapter_bytes") < held - 3e6


def test_long_rows_of_several_tenants_take_turns_in_the_memory(serve):
    server = serve(memory_mb=48, batching={"pass_tokens": 100_000})
    clients = [Client(server, f"tml-{number}") for number in range(4)]
    models = [client.model(seed=1) for client in clients]
    futures = [one.submit("forward_backward", forward_backward_input=batch(LONG)) for one in models]
    assert len({str(client.result(future)) for client, future in zip(clients, futures)}) == 1
    assert server.metric("cohort_shared_passes_total") == 0


@pytest.mark.slow
@pytest.mark.skipif("COHORT_SANITIZED" in os.environ, reason="sanitizers take memory of their own")
def test_the_peak_stays_within_the_budget(tmp_path):
    with Server(tmp_path, REAL, memory_mb=1000) as server:
        client = Client(server)
        model = client.model(rank=16)
        model.step()
        client.sample(model.snapshot(), {"max_tokens": 220}, num_samples=16)  # fills the cache
        with fails(NO_ROOM):
            for length in itertools.count(800, 400):
                model.backward([datum(length, length)])
        assert length > 1200
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        assert 700e6 < 1024 * int(re.search(r"VmHWM:\s+(\d+)", status)[1]) < 1000e6
