import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from client import Client, batch, datum, fails, route_of
from serving import eventually

KEYS = [{"key": "tml-a"}, {"key": "tml-b"}]


def train(server, tenant):
    """Jobs of several micro-batches, pipelined, with another rank and layers for each tenant."""
    client = Client(server, f"tml-{tenant}")
    model = client.model(rank=1 + tenant, seed=tenant, train_mlp=tenant % 2 == 0)
    draw = random.Random(tenant)
    futures = []
    for _ in range(4):
        data = [datum(draw.random(), draw.randrange(1, 60)) for _ in range(draw.randrange(5, 40))]
        futures.append(model.submit("forward_backward", forward_backward_input=batch(data)))
        futures.append(model.submit("optim_step", adam_params={"learning_rate": 0.01}))
    results = [client.result(future) for future in futures]
    return results, client.sample(model.snapshot(), num_samples=5), model.logprobs()


def test_eight_tenants_share_passes_and_get_the_same_bits_as_alone(serve):
    server = serve(batching={"micro_batch_tokens": 100, "pass_tokens": 500, "sequences": 8})
    alone = [train(server, tenant) for tenant in range(8)]
    assert server.metric("cohort_shared_passes_total") == 0
    with ThreadPoolExecutor(8) as pool:
        for _ in range(3):
            assert list(pool.map(lambda tenant: train(server, tenant), range(8))) == alone
    assert server.metric("cohort_shared_passes_total") > 0


def test_a_small_job_does_not_wait_for_another_tenants_queue(serve):
    server = serve(timeouts={"poll": 0.1, "stop": 0})
    greedy, modest = Client(server, "tml-a"), Client(server, "tml-b")
    big, small, sampler = greedy.model(), modest.model(), greedy.sampler()
    data = [datum(i, 120) for i in range(200)] * 10
    jobs = [big.submit("forward_backward", forward_backward_input=batch(data)) for _ in range(4)]
    for _ in range(20):
        samples = greedy.submit_sample(sampler, {"max_tokens": 120}, num_samples=1024)
    small.step()
    assert len(modest.sample(small.snapshot(), num_samples=3)) == 3
    assert greedy.is_pending(jobs[-1]) and greedy.is_pending(samples)

    greedy.post("cancel_future", request_id=samples["request_id"])
    with fails("cancelled"):
        greedy.result(samples)
    greedy.post(f"sessions/{greedy.session}/finish")
    with fails("finished by its client"):
        greedy.result(jobs[-1])
    eventually(lambda: server.metric("cohort_queued_jobs") == 0)


def test_a_key_sees_only_its_own(serve):
    server = serve(tenants=KEYS)
    owner, other = Client(server, "tml-a"), Client(server, "tml-b")
    model = owner.model()
    future = model.submit("save_weights", path="mine")
    path, sampler = owner.result(future)["path"], model.snapshot()
    before = model.logprobs()
    checkpoint = route_of(path)
    for method, route, body in [
        ("POST", "retrieve_future", future),
        ("POST", "get_info", {"model_id": model.id}),
        ("POST", "optim_step", {"model_id": model.id, "seq_id": 4, "adam_params": {}}),
        ("POST", "unload_model", {"model_id": model.id}),
        ("POST", "create_model", {"session_id": owner.session, "model_seq_id": 5}),
        ("POST", "asample", {"sampling_session_id": sampler, "seq_id": 1}),
        ("POST", "weights_info", {"tinker_path": path}),
        ("POST", f"sessions/{owner.session}/finish", {}),
        ("POST", f"{checkpoint}/publish", None),
        ("PUT", f"{checkpoint}/ttl", {"ttl_seconds": 1}),
        ("DELETE", checkpoint, None),
        ("GET", f"{checkpoint}/archive", None),
        ("GET", f"{checkpoint}/external_weights_urls", None),
        ("GET", f"training_runs/{model.id}", None),
        ("GET", f"training_runs/{model.id}/checkpoints", None),
        ("GET", f"sessions/{owner.session}", None),
        ("GET", f"samplers/{sampler}", None),
    ]:
        with fails("404.*this key has no"):
            other.call(method, route, body)
    with fails("410"):
        other.post("session_heartbeat", session_id=owner.session)
    with fails("no checkpoint"):
        other.load(path)
    assert (
        other.get("checkpoints")["checkpoints"] == other.get("training_runs")["training_runs"] == []
    )
    assert other.get("sessions")["sessions"] == [other.session]

    owner.post(f"{checkpoint}/publish")
    assert other.load(path, optimizer=True).logprobs() == before == model.logprobs()
    assert other.sample(other.sampler(model_path=path)) == owner.sample(sampler)
    with fails("403"):
        other.call("DELETE", checkpoint)
    owner.call("DELETE", f"{checkpoint}/publish")
    with fails("404"):
        other.sampler(model_path=path)


def test_keys_are_checked_and_never_written_down(serve):
    server = serve()
    server.stop()
    server.environment = {"COHORT_API_KEYS": "tml-secret-one, tml-secret-two"}
    server.start()
    Client(server, "tml-secret-two").model().save("kept")
    bearer = {"Authorization": "Bearer tml-secret-one"}
    assert server.call("GET", "/api/v1/checkpoints", headers=bearer)[1]["checkpoints"] == []
    for key in ("", "tml-secret-three"):
        with fails("401"):
            Client(server, key)
    assert server.call("GET", "/api/v1/healthz") == (200, {"status": "ok"})
    assert b"secret" not in server.call("GET", "/metrics")[1]
    assert "POST /api/v1/save_weights 200" in server.log.read_text()
    for file in [server.log, *server.state.rglob("*")]:
        assert file.is_dir() or b"secret" not in file.read_bytes()


@pytest.mark.parametrize("header", [{"Host": "site.example"}, {"Origin": "https://site.example"}])
def test_without_keys_a_web_page_cannot_call(client, header):
    assert client.server.call("POST", "/api/v1/create_session", {}, header)[0] == 403


def test_a_silent_session_expires_and_its_checkpoints_stay(serve):
    server = serve(timeouts={"session": 5})
    silent = Client(server, "tml-a")
    model = silent.model()
    model.step()
    path, sampler, before = model.save("kept"), model.snapshot(), model.logprobs()
    assert server.metric("cohort_adapters") == 2
    beating = Client(server, "tml-a")

    def freed():
        beating.post("session_heartbeat", session_id=beating.session)
        return server.metric("cohort_adapter_bytes") == 0

    eventually(freed)
    for call in (model.logprobs, lambda: silent.sample(sampler)):
        with fails("404.*expired after 5 s without a heartbeat"):
            call()
    with fails("410"):
        silent.post("session_heartbeat", session_id=silent.session)
    assert beating.load(path).logprobs() == before


def test_limits_are_for_each_tenant(serve):
    limits = {"adapters": 1, "rank": 4, "samples": 2, "request_tokens": 30, "sessions": 1}
    server = serve(tenants=[{"key": "tml-a", "limits": limits}, {"key": "tml-b"}])
    limited, free = Client(server, "tml-a"), Client(server, "tml-b")
    with fails("rank is 5; it must be 1 to 4"):
        limited.model(rank=5)
    model = limited.model()
    with fails("limit of 1 adapters"):
        limited.model()
    with fails("samples is 3; it must be 1 to 2"):
        limited.sample(limited.sampler(), num_samples=3)
    with fails("31 tokens, but the limit is 30"):
        model.backward([datum(length=31)])
    with fails("limit of 1 open sessions"):
        Client(server, "tml-a")
    free.model(rank=5).backward([datum(length=31)])
    limited.result(limited.post("unload_model", model_id=model.id))
    limited.model()


def test_rate_limits_hold_back_one_tenant(serve):
    tenants = [
        {"key": "tml-a", "limits": {"requests_per_second": 0.001}},
        {"key": "tml-b", "limits": {"tokens_per_second": 0.001, "queue_mb": 1}},
        {"key": "tml-c"},
    ]
    server = serve(tenants=tenants, timeouts={"poll": 0.1, "stop": 0})
    hasty = Client(server, "tml-a")
    with fails("429.*requests a second"):
        hasty.model()
    hasty.post("session_heartbeat", session_id=hasty.session)

    slow = Client(server, "tml-b")
    model = slow.model()
    model.backward([datum()])
    future = model.submit("forward", forward_input=batch([datum(length=120)] * 1000))
    with fails("408.*paused_rate_limit"):
        slow.post("retrieve_future", **future)
    with fails("429.*1 MB"):
        model.logprobs()
    Client(server, "tml-c").model().step()


def test_the_memory_budget_refuses_with_the_figure(serve):
    client = Client(serve(memory_mb=28))
    first = client.model(rank=256)
    with fails(r"rank 256 needs \d+ MB, but the server's memory budget has \d+ MB left"):
        client.model(rank=256)
    snapshots = [first.snapshot() for _ in range(4)]
    futures = [client.submit_sample(sampler) for sampler in snapshots]
    assert len({str(client.result(future)) for future in futures}) == 1
    assert client.server.metric("cohort_adapter_bytes") <= 16 << 20
