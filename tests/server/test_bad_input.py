import http.client
import json
import random

import pytest
from client import Client, batch, datum, fails
from serving import Server


@pytest.fixture(scope="module")
def client(tmp_path_factory, tiny):
    with Server(tmp_path_factory.mktemp("server"), tiny, threads=1, body_mb=1) as server:
        yield Client(server)


def policy(**inputs):
    return datum(**({"weights": None, "logprobs": [-5.0] * 12, "advantages": [1.0] * 12} | inputs))


def sparse(values, rows, columns, shape):
    indices = {"sparse_crow_indices": rows, "sparse_col_indices": columns}
    return {"data": values, "shape": shape} | indices


def with_input(chunk):
    return datum() | {"model_input": {"chunks": [chunk]}}


HUGE = sparse([], [0] * 13, [], [12, 10**8])
BAD_BATCHES = {
    "there is no data": batch([]),
    "no tokens": batch([datum(length=0)]),
    "longer than the model's context": batch([datum(length=129)]),
    "token id 300 at position 0 is out of range": batch([with_input({"tokens": [300] * 12})]),
    "target id 300 is out of range": batch([datum(), datum(target_tokens=[300] * 12)]),
    "token id -1 is out of range": batch([datum(target_tokens=[-1] * 12)]),
    "token id 1.5 is out of range": batch([datum(target_tokens=[1.5] * 12)]),
    r"shape \[11\], but the input has 12": batch([datum(target_tokens=[1] * 11)]),
    r"shape \[13\], but target_tokens has \[12\]": batch([datum(weights=[1] * 13)]),
    "do not fit its shape": batch([datum(weights={"data": [1] * 12, "shape": [12, 2]})]),
    "3 dimensions": batch([datum(weights={"data": [1] * 12, "shape": [12, 1, 1]})]),
    "sparse column 2": batch([datum(weights=sparse([1], [0] + [1] * 12, [2], [12, 2]))]),
    "offsets of row": batch([datum(weights=sparse([1], [0] + [5] * 12, [0], [12, 2]))]),
    "log-probs, but the limit": batch([datum(target_tokens=HUGE, weights=HUGE)]),
    "how the SDK sends NaN": batch([datum(weights=[None] * 12)]),
    "must be finite": batch([datum(weights=[1e39] * 12)]),
    "too large for the optimiser": batch(
        [datum(i, 100) for i in range(20)] + [datum(weights=[1e30] * 12)]
    ),
    "datum 100: the loss or its gradient is not finite": batch(
        [policy(seed=i) for i in range(100)]
        + [policy(advantages=[3e38] * 12, logprobs=[-20] * 12)],
        "importance_sampling",
    ),
    "needs the input weights": batch([datum(weights=None)]),
    "'mask' is no input of ppo": batch([policy(mask=[1] * 12)], "ppo"),
    "needs the input sequence_ratio_mask": batch([policy()], "gspo"),
    "ppo has no setting 'beta'": batch([policy()], "ppo", beta=1),
    "is above clip_high_threshold": batch([policy()], "ppo", clip_low_threshold=2),
    "must be k1 or k3": batch([policy()], "stable_reinforce", kl_estimator="k2"),
    "needs provenance spans": batch([policy()], "stable_reinforce"),
    "'custom' is not served": batch([datum()], "custom"),
    "'image'; images and audio are not served": batch([with_input({"type": "image"})]),
    "'dmel'; images and audio are not served": batch([with_input({"type": "dmel"})]),
}
BAD_CALLS = {
    text: ("forward_backward", {"forward_backward_input": value})
    for text, value in BAD_BATCHES.items()
} | {
    "learning_rate is null or NaN": ("optim_step", {"adam_params": {"learning_rate": None}}),
    "learning_rate is -1": ("optim_step", {"adam_params": {"learning_rate": -1}}),
    "at most 1000": ("optim_step", {"adam_params": {"learning_rate": 1e38}}),
    "beta2 is 1": ("optim_step", {"adam_params": {"beta2": 1}}),
    "epsilon is 0": ("optim_step", {"adam_params": {"eps": 0}}),
    "no option 'amsgrad'": ("optim_step", {"adam_params": {"amsgrad": True}}),
    "'dimuon' is not served": ("optim_step", {"optimizer_params": {"type": "dimuon"}}),
    "name '../../x' is not allowed": ("save_weights", {"path": "../../x"}),
    "name '/x' is not allowed": ("save_weights_for_sampler", {"path": "/x"}),
    r"name '\.\.' is not allowed": ("save_weights_external", {"path": ".."}),
    "ttl_seconds is -1": ("save_weights", {"path": "a", "ttl_seconds": -1}),
    "encrypted": ("save_weights_external", {"path": "a", "age_encryption_recipients": ["age1"]}),
    "kind 'live' is not served": ("save_weights_for_sampler", {"kind": "live"}),
    "not of the form tinker": ("load_weights", {"path": "tinker://a/../../b/c"}),
    "no checkpoint": ("load_weights", {"path": "tinker://a/weights/c"}),
}


@pytest.mark.parametrize("earlier", [0, 1])
@pytest.mark.parametrize("text", BAD_CALLS)
def test_a_bad_call_fails_and_leaves_gradients_and_weights(client, text, earlier):
    route, body = BAD_CALLS[text]
    model, twin = client.model(), client.model()
    for one in (model, twin):
        one.step()
        for _ in range(earlier):
            one.backward([datum(1)])
    with fails(f"^user: .*{text}"):
        model.run(route, **body)
    assert model.step(2) == twin.step(2)
    assert model.logprobs() == twin.logprobs()
    for one in (model, twin):
        client.post("unload_model", model_id=one.id)


BAD_SAMPLES = {
    "samples is 1000000000": {"num_samples": 10**9},
    "samples is 0": {"num_samples": 0},
    "no tokens": {"prompt": []},
    "token id 300": {"prompt": [300]},
    "no room for a reply": {"prompt": [1] * 128},
    "max_tokens is 0": {"params": {"max_tokens": 0}},
    "temperature is null or NaN": {"params": {"temperature": None}},
    "temperature is -1": {"params": {"temperature": -1}},
    "top_p is 0": {"params": {"top_p": 0}},
    "top_k is -2": {"params": {"top_k": -2}},
    "stop string is empty": {"params": {"stop": ""}},
    "must be a string": {"params": {"stop": ["a", 1]}},
    "limit is 256": {"topk_prompt_logprobs": 300},
    "at each position": {"prompt_alt_tokens_k": 2**62},
    "last_n is 3": {"prompt_logprobs": True, "prompt_logprobs_last_n": 3},
    r"needs \[2, K\]": {"target_prompt_logprobs": {"data": [1, 2, 3], "shape": [3, 1]}},
}


@pytest.mark.parametrize("text", BAD_SAMPLES)
def test_a_bad_sample_is_refused(client, text):
    with fails(f"^(user|400).*{text}"):
        client.sample(client.sampler(), **BAD_SAMPLES[text])


def test_a_bad_model_is_refused(client):
    for text, lora in {
        "rank is 1000000000": {"rank": 10**9},
        "rank is 0": {"rank": 0},
        "must be true": {"train_attn": False, "train_mlp": False, "train_unembed": False},
        "'Qwen/Qwen3-8B' is not served; this server has": {"base": "Qwen/Qwen3-8B"},
    }.items():
        with fails(f"^user: .*{text}"):
            client.model(**lora)
    with fails("'dimuon' is not served"):
        client.create("create_model", optimizer_config={"type": "dimuon"})
    with fails("only LoRA is served"):
        client.create("create_model", base_model=client.server.model)


@pytest.mark.parametrize("body", [b"{", b"[]", b'{"a": NaN}', b"[" * 10**5, b"\xff\x00", b"{}"])
def test_malformed_json_is_a_400(client, body):
    for route in ("forward_backward", "asample", "create_model", "retrieve_future", "optim_step"):
        with fails("^400"):
            client.call("POST", route, body)


def test_malformed_protobuf_is_refused(client):
    headers = {"X-API-Key": client.key, "Content-Type": "application/x-protobuf"}
    draw = random.Random(0)
    for _ in range(200):
        body = draw.randbytes(draw.randrange(40))
        status, reply = client.server.call("POST", "/api/v1/forward_backward", body, headers)
        assert status in (400, 404) and reply["detail"]


@pytest.mark.parametrize("how", ["whole", "chunked", "declared"])
def test_an_oversized_body_is_a_413(client, how):
    connection = http.client.HTTPConnection("127.0.0.1", client.server.port, timeout=60)
    body = {"whole": b" " * (20 << 20), "chunked": [b" " * (1 << 20)] * 20, "declared": b""}[how]
    headers = {"Content-Length": str(1 << 40)} if how == "declared" else {}
    connection.request("POST", "/api/v1/forward_backward", body, headers)
    response = connection.getresponse()
    assert (response.status, response.getheader("X-Should-Retry")) == (413, "false")
    assert "limit is 1 MB" in json.load(response)["detail"]
    connection.close()


def test_unknown_routes_and_queries(client):
    for text, method, route in [
        ("404", "GET", "nothing"),
        ("405", "GET", "asample"),
        ("400.*limit is '-1'", "GET", "checkpoints?limit=-1"),
        ("404", "GET", "training_runs/a/checkpoints/..%2F..%2F..%2Fx/archive"),
        ("400.*copy_weights is not served", "POST", "copy_weights"),
        ("400.*create_custom_loss is not served", "POST", "create_custom_loss"),
        ("400.*upload_start is not served", "POST", "external_weights_upload_start"),
    ]:
        with fails(f"^{text}"):
            client.call(method, route)
