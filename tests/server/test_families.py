"""The families whose modules differ from Llama's, and a tokenizer of SentencePiece's kind."""

import json

import pytest
import tiny_families
import tiny_models
from client import Client, batch
from serving import Server

TOKENS = tiny_models.TOKENS[:24]


def logprobs_of(model, tokens):
    row = {
        "model_input": {"chunks": [{"tokens": tokens[:-1]}]},
        "loss_fn_inputs": {
            "target_tokens": {"data": tokens[1:]},
            "weights": {"data": [1.0] * len(tokens[1:])},
        },
    }
    return model.run("forward", forward_input=batch([row]))["loss_fn_outputs"][0]["logprobs"][
        "data"
    ]


@pytest.mark.parametrize(
    "family",
    ["granite4", "phi4-mini", "olmo3", "gemma4-multimodal", "lfm2", "qwen3.5-moe", "gpt-oss"],
)
def test_it_trains_saves_and_samples_with_the_trainers_bits(tmp_path, family):
    folder = tiny_families.write_model(tmp_path / "model", family)
    with Server(tmp_path, folder, threads=1) as server:
        client = Client(server)
        model = client.model()
        before = logprobs_of(model, TOKENS)
        assert before == pytest.approx(tiny_families.recorded()[family]["logprobs"], abs=1e-4)
        model.step()
        after = logprobs_of(model, TOKENS)
        assert before != after == logprobs_of(client.load(model.save("a"), optimizer=True), TOKENS)
        (reply,) = client.sample(model.snapshot(), prompt=TOKENS)
        assert logprobs_of(model, TOKENS + reply["tokens"])[23:] == reply["logprobs"]


def test_an_echoed_prompts_offsets_leave_out_the_space_that_the_tokenizer_adds(tmp_path):
    folder = tiny_families.write_model(tmp_path / "model", "mistral")
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
    vocabulary = {text: i for i, text in enumerate(["▁", "a", "b", "▁a"])}
    model = {"type": "BPE", "vocab": vocabulary, "merges": ["▁ a"]}
    tokenizer = {"pre_tokenizer": spaces, "decoder": spaces, "model": model}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    request = {"model": str(folder), "prompt": "ab a", "echo": True, "logprobs": 1, "max_tokens": 0}
    with Server(tmp_path, folder, threads=1) as server:
        status, reply = server.call("POST", "/v1/completions", request, {"X-API-Key": "tml-a"})
    assert status == 200, reply
    (choice,) = reply["choices"]
    assert (choice["text"], choice["logprobs"]["text_offset"]) == ("ab a", [0, 1, 2])
