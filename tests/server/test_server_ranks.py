"""The server under mpirun, against the same server on one rank."""

import os
import signal

import pytest
from client import Client, batch, datum, fails
from launch import ServerOnRanks, needs_mpi, rank_processes

pytestmark = needs_mpi
BATCHING = {"micro_batch_tokens": 40}
DATA = [datum(seed, 5 + 3 * seed) for seed in range(7)]


def exercise(server):
    """Numbers that depend on every call of the engine, and some sampled tokens."""
    client = Client(server)
    model = client.model(seed=1)
    numbers, tokens = [], []
    for _ in range(2):
        model.backward(DATA[:1])  # leaves all replicas but one without work
        for output in model.backward(DATA)["loss_fn_outputs"]:
            numbers += output["logprobs"]["data"]
        with fails("not finite|too large"):  # and is taken back, after passes that succeeded
            model.backward([*DATA, datum(8, weights=[1e30] * 12)])
        model.optimize(eps=1e-2)
        model = client.load(model.save("state"), optimizer=True)
    for sampler in (model.snapshot(), client.sampler()):
        futures = [
            client.submit_sample(sampler, prompt=[5, 6 + i], num_samples=3) for i in range(4)
        ]
        for future in futures:
            for sequence in client.result(future)["sequences"]:
                tokens.append(sequence["tokens"])
                numbers += sequence["logprobs"]
    return numbers + model.logprobs(), tokens


@pytest.mark.parametrize(("ranks", "tensor"), [(2, 1), (2, 2), (3, 1), (4, 2)])
def test_many_ranks_serve_as_one_does(tmp_path, tiny, serve, ranks, tensor):
    numbers, tokens = exercise(serve(batching=BATCHING))
    config = {"tensor_parallel": tensor, "batching": BATCHING}
    with ServerOnRanks(ranks, tmp_path / "many", tiny, **config) as server:
        assert exercise(server) == (pytest.approx(numbers, abs=1e-4), tokens)
        assert f"{ranks // tensor} data x {tensor} tensor" in server.log.read_text()


def test_other_tenants_change_no_bit(tmp_path, tiny):
    def train(client, others):
        models = [client.model(seed=seed) for seed in range(1 + others)]
        for _ in range(3):
            futures = [
                model.submit("forward_backward", forward_backward_input=batch(DATA[i:] * 3))
                for i, model in reversed(list(enumerate(models)))
            ]
            for future in futures:
                client.result(future)
            models[0].optimize()
        return models[0].logprobs()

    with ServerOnRanks(3, tmp_path, tiny, batching=BATCHING) as server:
        assert train(Client(server), 0) == train(Client(server), 3)
        assert server.metric("cohort_shared_passes_total") > 0


def test_a_killed_rank_ends_an_idle_server(tmp_path, tiny):
    with ServerOnRanks(2, tmp_path, tiny) as server:
        os.kill(rank_processes(server.process.pid)[1], signal.SIGKILL)
        assert server.process.wait(60) != 0
