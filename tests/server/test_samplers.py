import os

import pytest
from client import Client, datum, fails, route_of
from serving import REAL, eventually


def test_snapshots_stay_frozen_in_memory_and_on_the_disk(serve):
    client = Client(serve(limits={"snapshots_in_memory": 2}))
    model = client.model()
    samplers, first = [], []
    for step in range(6):
        model.step(step)
        samplers.append(model.snapshot())
        first.append(client.sample(samplers[-1]))
    assert len({str(samples) for samples in first}) == 6
    assert client.server.metric("cohort_adapters") == 3
    assert [client.sample(sampler) for sampler in samplers] == first

    client.post(f"sessions/{client.session}/finish")
    eventually(lambda: not list(client.server.state.glob("scratch/*/adapter_model.safetensors")))


def test_beyond_the_disk_limit_the_unused_snapshots_go(serve):
    client = Client(serve(limits={"snapshots_in_memory": 1, "snapshot_disk_mb": 1}))
    model = client.model(rank=64)
    used, unused = model.snapshot(), model.snapshot()
    expected = client.sample(used)
    for _ in range(8):
        model.snapshot()
        assert client.sample(used) == expected
    with fails("snapshot was given up"):
        client.sample(unused)


def test_inflight_samplers_follow_the_latest_inflight_save(client):
    model = client.model()
    early = model.snapshot(kind="inflight")
    before = client.sample(early)
    model.step()
    frozen = model.snapshot()
    assert client.sample(early) == before
    late = model.snapshot(kind="inflight")
    assert client.sample(early) == client.sample(late) == client.sample(frozen) != before


def test_a_sampler_outlives_its_checkpoint(client):
    model = client.model()
    model.step()
    path, expected = model.save("a"), client.sample(model.snapshot())
    sampler = client.sampler(model_path=path)
    model.step()
    model.save("a", overwrite=True)
    assert client.sample(client.sampler(model_path=path)) != expected
    client.call("DELETE", route_of(path))
    assert client.sample(sampler) == expected


def test_samples_differ_and_do_not_depend_on_their_number(client):
    sampler = client.sampler()
    many = client.sample(sampler, num_samples=100)
    assert len({str(sample["tokens"]) for sample in many}) == 100
    assert client.sample(sampler, num_samples=3) == many[:3]


@pytest.mark.skipif("COHORT_SANITIZED" in os.environ, reason="ASan holds freed memory back")
@pytest.mark.parametrize(
    ("real", "rank", "cycles", "megabytes"), [(False, 64, 500, 6), (True, 8, 20, 60)]
)
def test_memory_is_flat(serve, real, rank, cycles, megabytes):
    """A snapshot is 330 KB on the tiny model, and 11 MB on the real one."""
    config = {"models": [{"model": REAL}]} if real else {"limits": {"snapshot_disk_mb": 8}}
    client = Client(serve(**config))
    model = client.model(REAL if real else None, rank=rank)
    resident = []
    for count in (max(8, cycles // 10), cycles):
        for cycle in range(count):
            model.backward([datum(cycle, length=4)])
            model.optimize(learning_rate=1e-4)
            client.sample(model.snapshot(), {"max_tokens": 1})
        resident.append(client.server.metric("process_resident_memory_bytes"))
    assert 0 < resident[1] < resident[0] + (megabytes << 20)
