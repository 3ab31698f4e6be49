"""Runs the commands and calls that a user of 0.1.0 wrote."""

from pathlib import Path

import program
import pytest
import tiny_models
from serving import Server


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny_models.write_model(Path("model"))
    rows = [{"prompt": f"{i} + 1?", "answer": i + 1, "response": "It is 2."} for i in range(4)]
    program.write_rows(Path("rows.jsonl"), rows)


def cohort(line):
    return program.results(*line.split())


def test_commands():
    model = "--model model --renderer chatml --data rows.jsonl --threads 1 --backend cpu --seed 3"
    train = f"train {model} --reward length:max=3,fade=9 --max-tokens 6 --out run"
    cohort(f"{train} --steps 1 --set lora.rank=2 --set group_size=4 --set prompts_per_step=2")
    cohort(f"{train} --steps 2 --resume")
    records = program.read_rows(Path("run/metrics.jsonl"))
    assert [record["step"] for record in records] == [1, 2]
    assert {"reward_mean", "loss", "logprob_gap_max", "step_seconds"} <= set(records[0])

    model += " --adapter run/adapter"
    replies = cohort(f"sample {model} --samples 2 --max-tokens 3 --temperature 0.5 --top-k 9")
    assert [reply["row"] for reply in replies] == [0, 0, 1, 1, 2, 2, 3, 3]
    assert {"prompt_tokens", "tokens", "logprobs", "text", "stop_reason"} <= set(replies[0])
    scores = cohort(f"score {model}")
    assert len(scores[0]["logprobs"]) == len(scores[0]["tokens"]) - 1
    (result,) = cohort(f"eval {model} --reward regex:.* --max-tokens 3")
    assert (result["accuracy"], result["count"]) == (1, 4)
    assert [row["reward"] for row in cohort("grade --reward math --data rows.jsonl")] == [
        0,
        1,
        0,
        0,
    ]
    cohort("merge --model model --adapter run/adapter --out merged --dtype f32")
    assert Path("merged/model.safetensors").exists()
    cohort("gguf --model model --adapter run/adapter --out adapter.gguf")
    assert Path("adapter.gguf").read_bytes().startswith(b"GGUF")

    row = {"task": 0, "step": 0, "tokens": [1, 2], "prompt_length": 1}
    program.write_rows(Path("runs.jsonl"), [row | {"run": i, "reward": i} for i in range(2)])
    assert [row["advantages"] for row in cohort("process --data runs.jsonl --op rloo")] == [
        [-1],
        [1],
    ]


@pytest.fixture
def post():
    """Posts to a server that is given every section of its configuration."""
    settings = {
        "models": [{"model": "model", "name": "model", "aliases": ["tiny"], "renderer": "chatml"}],
        "tenants": [{"name": "one", "key": "tml-one", "limits": {"rank": 8}}],
        "limits": {"samples": 4},
        "timeouts": {"session": 60},
        "batching": {"micro_batch_tokens": 64},
    }
    headers = {"Authorization": "Bearer tml-one", "X-API-Key": "tml-one"}
    with Server(Path("server"), threads=1, **settings) as server:

        def post(path, session=None, /, **body):
            own = {"X-Twinkle-Session-Id": session} if session else {}
            status, reply = server.call("POST", path, body, headers | own)
            assert status == 200, reply
            return reply

        yield post


def test_tinker_routes(post):
    def run(route, **body):
        future = post(f"/api/v1/{route}", **body)
        return post("/api/v1/retrieve_future", request_id=future["request_id"])

    session = post("/api/v1/create_session")["session_id"]
    lora = {"base_model": "tiny", "lora_config": {"rank": 2}}
    model = run("create_model", session_id=session, model_seq_id=0, **lora)["model_id"]
    prompt = {"chunks": [{"tokens": [5, 6]}]}
    targets = {"target_tokens": {"data": [6, 7]}, "weights": {"data": [1.0, 1.0]}}
    batch = {
        "data": [{"model_input": prompt, "loss_fn_inputs": targets}],
        "loss_fn": "cross_entropy",
    }
    reply = run("forward_backward", model_id=model, seq_id=1, forward_backward_input=batch)
    assert len(reply["loss_fn_outputs"][0]["logprobs"]["data"]) == 2
    run("optim_step", model_id=model, seq_id=2, adam_params={"learning_rate": 0.01})
    path = run("save_weights_for_sampler", model_id=model, seq_id=3, path="last")["path"]
    sampler = post(
        "/api/v1/create_sampling_session",
        session_id=session,
        sampling_session_seq_id=0,
        model_path=path,
    )["sampling_session_id"]
    settings = {"num_samples": 2, "sampling_params": {"max_tokens": 2, "stop": []}}
    reply = run("asample", sampling_session_id=sampler, seq_id=0, prompt=prompt, **settings)
    assert [len(sequence["logprobs"]) for sequence in reply["sequences"]] == [2, 2]


def test_native_and_openai_routes(post):
    session = post("/api/v1/twinkle/create_session")["session_id"]

    def model(route, **body):
        return post(f"/api/v1/model/tiny/twinkle/{route}", session, adapter_name="mine", **body)

    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}]
    model("add_adapter_to_model", config={"r": 2, "target_modules": "all-linear"})
    model("set_optimizer", optimizer_cls="AdamW", lr=0.01)
    before = model("forward_backward", inputs=[{"messages": messages}])["result"]["loss"]
    model("clip_grad_and_step")
    assert model("forward_backward", inputs=[{"messages": messages}])["result"]["loss"] < before
    path = model("save", name="last")["twinkle_path"]
    reply = post("/v1/chat/completions", model=path, messages=messages[:1], max_tokens=2, n=2)
    assert [choice["message"]["role"] for choice in reply["choices"]] == ["assistant"] * 2
    assert (
        post("/v1/completions", model="tiny", prompt="Hi", max_tokens=1)["usage"]["total_tokens"]
        == 3
    )
