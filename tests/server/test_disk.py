"""Quotas, and a disk that is really full."""

import io
import tarfile
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from client import Client, Failed, fails, route_of
from serving import Server, eventually
from small_disk import small_disk

TWO = [{"key": "tml-a"}, {"key": "tml-b"}]
FULL = "the server's disk is full; delete checkpoints"
OVER = r"user: this key has \d+ MB on the server's disk .* quota is \d+ MB; delete checkpoints"


@pytest.fixture(params=["tmpfs", pytest.param("ext4", marks=pytest.mark.slow)])
def disk(request, tmp_path):
    with small_disk(tmp_path / "disk", request.param) as made:
        yield made


@pytest.fixture
def on_disk(disk, tmp_path, tiny):
    return lambda **config: disk.carry(Server(tmp_path, tiny, threads=1, **config))


def trained(client):
    """Its checkpoints have about 1 MB."""
    model = client.model(rank=64)
    model.step()
    return model


def save_until_refused(model, refusal):
    paths = []
    with fails(refusal):
        for number in range(100):
            paths.append(model.save(f"more-{number}"))
    return paths


def listed(client):
    return {one["tinker_path"] for one in client.get("checkpoints")["checkpoints"]}


def health(server):
    return server.call("GET", "/healthz")[0]


def download(client, path, name):
    urls = client.get(f"{route_of(path)}/external_weights_urls")["urls"]
    link = urlsplit(urls["adapter_config.json"]).path.replace("adapter_config.json", name)
    status, content = client.server.call("GET", link)
    assert status == 200
    return content


def test_by_default_one_tenant_cannot_take_the_others_room(on_disk):
    with on_disk(tenants=TWO) as server:
        first, second = Client(server, "tml-a"), Client(server, "tml-b")
        model = trained(first)
        paths = save_until_refused(model, OVER)
        assert len(paths) >= 4 and health(server) == 200
        assert len(save_until_refused(trained(second), OVER)) >= len(paths)
        model.save("more-0", overwrite=True)
        first.call("DELETE", route_of(paths[0]))
        model.save("another")


def test_a_lone_tenant_has_the_whole_disk_and_can_free_it(on_disk, disk):
    with on_disk(tenants=TWO[:1]) as server:
        client = Client(server)
        model = trained(client)
        paths = save_until_refused(model, f"user: {FULL}")
        assert disk.free() < 2e6
        status, reply = server.call("GET", "/healthz")
        assert status == 503 and FULL in reply["detail"]
        eventually(lambda: "is full" in server.log.read_text())
        client.call("DELETE", route_of(paths[0]))
        assert health(server) == 200
        eventually(lambda: "has room again" in server.log.read_text())
        model.save("another")


@pytest.mark.parametrize("end", [Server.stop, Server.kill])
def test_a_disk_that_another_program_keeps_full(on_disk, disk, end):
    with on_disk(tenants=TWO, limits={"snapshots_in_memory": 1}) as server:
        client = Client(server)
        model = trained(client)
        kept, *spare = (model.save(name) for name in "abc")
        expected, weights = model.logprobs(), download(client, kept, "adapter_model.safetensors")
        disk.fill()
        assert health(server) == 503
        with fails(f"user: {FULL}"):
            model.save("a", overwrite=True)
        samples = [client.sample(model.snapshot()) for _ in range(3)]
        assert samples[0] == samples[2]

        for doomed in spare:
            end(server)
            disk.fill()
            server.start()
            for _ in range(20):
                disk.fill()
                client = Client(server)
            assert health(server) == 503 and {kept, doomed} <= listed(client)
            assert client.load(kept, optimizer=True).logprobs() == expected
            assert client.sample(client.sampler(model_path=kept)) == samples[0]
            with tarfile.open(fileobj=io.BytesIO(download(client, kept, "archive.tar"))) as tar:
                assert tar.extractfile("adapter_model.safetensors").read() == weights
            disk.fill()
            client.call("DELETE", route_of(doomed))

        disk.empty()
        eventually(lambda: health(server) == 200)
        assert listed(client) == {kept}
        trained(client).save("new")


def test_tenants_that_save_at_once_lose_nothing_as_the_disk_fills(on_disk):
    keys = [f"tml-{letter}" for letter in "abcd"]
    with on_disk(tenants=[{"key": key} for key in keys], limits={"disk_mb": 100}) as server:
        models = [trained(Client(server, key)) for key in keys]
        with ThreadPoolExecutor(len(keys)) as pool:
            saved = list(pool.map(lambda model: save_until_refused(model, FULL), models))
        expected = models[0].logprobs()
        server.kill()
        server.start()
        assert sum(map(len, saved)) >= 10
        for key, paths in zip(keys, saved, strict=True):
            client = Client(server, key)
            assert listed(client) == set(paths)
            assert all(client.load(path, optimizer=True).logprobs() == expected for path in paths)


def test_a_served_adapter_that_cannot_move_to_the_disk_is_not_lost(on_disk, disk, serve):
    maker = Client(serve())
    model = maker.model(rank=256)
    model.step()
    expected = maker.sample(maker.sampler(model_path=model.save("a")))
    maker.server.stop()
    [folder] = maker.server.state.glob("checkpoints/*")
    with on_disk(memory_mb=6, adapters=[{"name": "a", "path": str(folder)}]) as server:
        client = Client(server)
        disk.fill()
        client.model(rank=16).step()
        assert client.sample(client.sampler(base_model="a")) == expected
        assert server.metric("cohort_disk_bytes") == 0
        disk.empty()
        eventually(lambda: health(server) == 200)
        client.model(rank=1)
        assert server.metric("cohort_disk_bytes") > 1e6
        assert client.sample(client.sampler(base_model="a")) == expected


def test_sessions_cannot_use_up_the_reserve(on_disk, disk):
    with on_disk(tenants=TWO) as server:
        owner, other = Client(server, "tml-a"), Client(server, "tml-b")
        path = trained(owner).save("a")
        disk.fill()
        with fails(f"413.*{FULL}"):
            for _ in range(40):
                other.post("create_session", user_metadata={"text": "x" * 60000})
        Client(server, "tml-a").call("DELETE", route_of(path))


def test_saves_on_several_models_at_once_stay_within_the_quota(serve, tiny):
    names = [f"{team}/tiny" for team in "abcd"]
    models = [{"model": str(tiny), "name": name} for name in names]
    client = Client(serve(models=models, limits={"disk_mb": 3}))
    adapters = [client.model(name, rank=64) for name in names]
    for adapter in adapters:
        adapter.step()
    saves = [one.submit("save_weights", path=name) for name in "xyz" for one in adapters]
    acknowledged = set()
    for save in saves:
        try:
            acknowledged.add(client.result(save)["path"])
        except Failed as error:
            assert "its quota is 3 MB" in str(error)
    assert len(acknowledged) == 2 and listed(client) == acknowledged


def test_a_deleted_checkpoint_counts_while_a_sampler_has_it(serve):
    server = serve(limits={"disk_mb": 2})
    client, sampling = Client(server), Client(server)
    model = trained(client)
    path = model.save("a")
    sampling.sampler(model_path=path)
    client.call("DELETE", route_of(path))
    with fails(OVER):
        model.save("b")
    sampling.post(f"sessions/{sampling.session}/finish")
    eventually(lambda: server.metric("cohort_disk_bytes") == 0)
    assert not list(server.state.glob("checkpoints/*"))
    model.save("b")


def test_snapshots_leave_the_quota_to_checkpoints(serve):
    client = Client(serve(limits={"disk_mb": 4, "snapshots_in_memory": 1}))
    model = trained(client)
    snapshots = [model.snapshot() for _ in range(16)]
    assert 0.5e6 < client.server.metric("cohort_disk_bytes") <= 1e6
    assert client.sample(snapshots[-2]) == client.sample(snapshots[-1])
    with fails("given up: the key's newer ones fill its 1 MB"):
        client.sample(snapshots[0])
    model.save("a")


def test_stability_records_leave_the_quota_to_checkpoints(serve):
    client = Client(serve(limits={"disk_mb": 2}))
    sampler = client.sampler()
    for _ in range(6):
        client.sample(sampler, {"max_tokens": 60}, num_samples=24, record_stability_info=True)
    [records] = client.server.state.glob("scratch/*/records.sqlite")
    assert 0.3e6 < client.server.metric("cohort_disk_bytes") <= 0.5e6
    assert records.stat().st_size < 0.6e6
    client.post(f"sessions/{client.session}/finish")
    eventually(lambda: client.server.metric("cohort_disk_bytes") == 0)
    assert records.stat().st_size < 0.1e6


def test_a_state_that_is_over_its_quota_goes_on(on_disk):
    with on_disk(tenants=TWO[:1]) as server:
        paths = save_until_refused(trained(Client(server)), FULL)
        server.stop()
        server.config["tenants"] = TWO
        client = Client(server.start())
        model = client.load(paths[0], optimizer=True)
        client.call("DELETE", route_of(paths.pop()))
        assert len(save_until_refused(model, OVER)) == 1

        server.stop()
        server.config["limits"] = {"disk_mb": 2}
        client = Client(server.start())
        model = client.load(paths[0], optimizer=True)
        client.call("DELETE", route_of(paths.pop()))
        assert not save_until_refused(model, "its quota is 2 MB")
        assert set(paths) < listed(client)


def test_the_records_of_ended_sessions_are_bounded(serve):
    server = serve(limits={"disk_mb": 8})
    large = {"text": "x" * 60000}
    saver, waiting = Client(server), Client(server)
    model, unsaved = trained(saver), trained(waiting)
    path, expected = model.save("a"), model.logprobs()
    saver.post(f"sessions/{saver.session}/finish")
    stranger = Client(server, "tml-b")
    stranger.post(f"sessions/{stranger.session}/finish")

    ended = []
    for _ in range(60):
        ended.append(waiting.post("create_session", user_metadata=large)["session_id"])
        waiting.post(f"sessions/{ended[-1]}/finish")
    sessions = set(waiting.get("sessions")["sessions"])
    assert {saver.session, waiting.session, ended[-1]} <= sessions and len(sessions) < 20
    assert stranger.get("sessions")["sessions"] == [stranger.session]
    assert waiting.load(path).logprobs() == expected
    assert unsaved.save("b") in listed(waiting)

    with fails("413.*open sessions.*limit of 1 MB; finish a session"):
        for _ in range(60):
            ended.append(waiting.post("create_session", user_metadata=large)["session_id"])
    for session in ended[60:]:
        waiting.post(f"sessions/{session}/finish")
    Client(server)


def test_a_checkpoint_has_few_links(client):
    route = f"{route_of(client.model().save('a'))}/external_weights_urls"
    assert len({client.get(route)["urls"]["adapter_config.json"] for _ in range(20)}) <= 2
