"""SDK 0.16.1, which speaks only JSON."""

import io
import tarfile
import urllib.request

import pytest
import tinker
import tiny_models
from serving import Server
from tinker import types

IDS = tiny_models.TOKENS[:20]
text = types.ModelInput.from_ints


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    with Server(folder, tiny_models.write_model(folder / "tiny"), threads=1) as running:
        yield running


@pytest.fixture(scope="module")
def service(server):
    return tinker.ServiceClient(base_url=server.url, api_key="tml-a")


@pytest.fixture
def trainer(server, service):
    return service.create_lora_training_client(server.model, rank=4)


def datum(ids=IDS, **inputs):
    inputs = inputs or {"weights": [1.0] * (len(ids) - 1)}
    return types.Datum(
        model_input=text(ids[:-1]), loss_fn_inputs={"target_tokens": ids[1:]} | inputs
    )


def logprobs(trainer, ids=IDS):
    output = trainer.forward([datum(ids)], "cross_entropy").result()
    return output.loss_fn_outputs[0]["logprobs"].tolist()


def step(trainer):
    future = trainer.forward_backward([datum()], "cross_entropy")
    trainer.optim_step(types.AdamParams()).result()
    return future.result().metrics["loss:sum"]


def test_training_lowers_the_loss(trainer):
    first = -sum(logprobs(trainer))
    losses = [step(trainer) for _ in range(4)]
    assert losses[0] == pytest.approx(first) and losses == sorted(set(losses), reverse=True)
    rollout = datum(logprobs=logprobs(trainer), advantages=[2.0] * 19)
    output = trainer.forward_backward([rollout], "ppo", {"clip_high_threshold": 1.3}).result()
    assert output.metrics["loss:sum"] == -38


def test_sample_and_forward_give_the_same_bits(trainer):
    step(trainer)
    sampler = trainer.save_weights_and_get_sampling_client()
    params = types.SamplingParams(max_tokens=9)
    reply = sampler.sample(text(IDS), 3, params, True, 2).result()
    assert len(reply.sequences) == 3
    for sequence in reply.sequences:
        expected = [None, *logprobs(trainer, IDS + sequence.tokens)]
        assert reply.prompt_logprobs + sequence.logprobs == expected
    assert reply.topk_prompt_logprobs[0] is None and len(reply.topk_prompt_logprobs) == 20
    for top, own in zip(reply.topk_prompt_logprobs[1:], reply.prompt_logprobs[1:]):
        assert top[0][1] >= max(top[1][1], own)


def test_resuming(service, trainer):
    step(trainer)
    path, saved = trainer.save_state("one").result().path, logprobs(trainer)
    expected = [step(trainer) for _ in range(2)]
    resumed = service.create_training_client_from_state_with_optimizer(path)
    assert [step(resumed) for _ in range(2)] == expected
    trainer.load_state(path).result()
    assert logprobs(trainer) == saved and [step(trainer) for _ in range(2)] != expected


def test_the_archive(service, trainer):
    path = trainer.save_weights_for_sampler("a").result().path
    sampler = service.create_sampling_client(path)
    assert sampler.compute_logprobs(text(IDS)).result()[1:] == logprobs(trainer)
    link = service.create_rest_client().get_checkpoint_archive_url_from_tinker_path(path).result()
    with (
        urllib.request.urlopen(link.url) as reply,
        tarfile.open(fileobj=io.BytesIO(reply.read())) as tar,
    ):
        files = {member.name: tar.extractfile(member).read() for member in tar}
    assert files.pop("checkpoint_complete") == b""
    urls = f"{link.url.rpartition('/')[0]}/"
    assert set(files) == {"adapter_config.json", "adapter_model.safetensors"}
    for name, content in files.items():
        with urllib.request.urlopen(urls + name) as reply:
            assert reply.read() == content


def test_a_refusal_is_final(trainer):
    with pytest.raises(tinker.RequestFailedError, match="out of range"):
        trainer.forward_backward([datum([5, 300])], "cross_entropy").result(30)
    assert step(trainer) > 0
