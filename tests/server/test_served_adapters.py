"""`--adapter NAME=PATH` serves a trainer's adapter beside its base."""

import json
import shutil
import subprocess

import program
import pytest
import tiny_models
from client import Client, fails
from serving import Server
from test_bases import MODEL, NEW, OLD, Hub, retrain

CHAT = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "yes"}] * 2
QUESTION = CHAT[:3]


def train(folder, model, **environment):
    """Its template is chatml, with the model's end of text as the assistant's end of turn."""
    folder.mkdir(exist_ok=True)
    data = program.write_rows(folder / "rows.jsonl", [{"messages": CHAT}])
    settings = ["mode=sft", "renderer=chatml", "learning_rate=0.02", "prompts_per_step=1"]
    flags = [
        "--model",
        model,
        "--data",
        data,
        "--steps",
        2,
        "--threads",
        1,
        "--out",
        folder / "run",
    ]
    done = program.run("train", *flags, *(f"--set={one}" for one in settings), **environment)
    assert done.returncode == 0, done.stderr
    return folder / "run" / "adapter"


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    model = tiny_models.write_model(tmp_path_factory.mktemp("base") / "base")
    (model / "config.json").write_text(json.dumps(tiny_models.BASE | {"eos_token_id": 0}))
    return model


@pytest.fixture(scope="module")
def adapter(tmp_path_factory, base):
    return train(tmp_path_factory.mktemp("trained"), base)


def with_flags(server, *flags):
    plain = server.command
    server.command = lambda: [*plain(), *map(str, flags)]
    return server


def ask(server, route, key="tml-a", **body):
    status, reply = server.call("POST", route, body, {"X-API-Key": key})
    assert status == 200, reply
    return reply


def greedy(server, name, key="tml-a"):
    body = {"messages": QUESTION, "temperature": 0, "max_tokens": 8, "logprobs": True}
    reply = ask(server, "/v1/chat/completions", key, model=name, **body)
    logprobs = [one["logprob"] for one in reply["choices"][0]["logprobs"]["content"]]
    return reply["usage"]["prompt_tokens"], logprobs


def scores(server, name):
    body = {"prompt": [5, 6, 7, 8], "echo": True, "logprobs": 0, "max_tokens": 0}
    reply = ask(server, "/v1/completions", model=name, **body)
    return reply["choices"][0]["logprobs"]["token_logprobs"][1:]


def scored(folder, *policy):
    data = program.write_rows(folder / "tokens.jsonl", [{"tokens": [5, 6, 7, 8]}])
    return program.results("score", *policy, "--data", data)[0]["logprobs"]


def refusal(server):
    done = subprocess.run(server.command(), capture_output=True, text=True, timeout=60, check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    return done.stderr


def test_every_tenant_gets_the_bits_of_sample(tmp_path, base, adapter):
    """The adapter's template wins over the base's, and its folder is read only at the start."""
    own = shutil.copytree(adapter, tmp_path / "own")
    data = program.write_rows(tmp_path / "rows.jsonl", [{"messages": QUESTION}])
    flags = ["--model", base, "--adapter", own, "--data", data, "--max-tokens", 8]
    [expected] = program.results("sample", *flags, "--temperature", 0)
    server = Server(tmp_path, base, threads=1, models=[{"model": str(base), "renderer": "qwen2"}])
    with with_flags(server, "--adapter", f"team/tuned={own}"):
        shutil.rmtree(own)
        for key in ("tml-a", "tml-b"):
            listed = server.call("GET", "/v1/models", None, {"X-API-Key": key})[1]["data"]
            assert [model["id"] for model in listed] == [str(base), "team/tuned"]
            answer = greedy(server, "team/tuned", key)
            assert answer == (len(expected["prompt_tokens"]), expected["logprobs"])
        assert greedy(server, str(base))[0] > answer[0]

        client = Client(server)
        sampler = client.sampler(base_model="team/tuned")
        [drawn] = client.sample(sampler, {"temperature": 0}, expected["prompt_tokens"])
        assert drawn["logprobs"] == expected["logprobs"][:6]
        with fails("'team/tuned' is an adapter, which can only be sampled"):
            client.model("team/tuned")
        with fails("is not served; this server has .*team/tuned"):
            client.sampler(base_model="other")
    assert f"team/tuned is the adapter in {own}, on {base}\n" in server.log.read_text()


def test_a_reply_ends_at_the_adapters_end_of_turn(tmp_path, base):
    """Only the adapter's own tokenizer has that token."""
    adapter = tiny_models.write_adapter(tmp_path / "adapter")
    tokenizer = json.loads((base / "tokenizer.json").read_text())
    ends = [{"id": i, "content": f"<end{i}>", "special": True} for i in range(259, 300)]
    tokenizer["added_tokens"] += ends
    (adapter / "tokenizer.json").write_text(json.dumps(tokenizer))
    (adapter / "chat_template.jinja").write_text(
        "{% for m in messages %}{{ m.role + ':' + m.content }}<end270>{% endfor %}"
        "{% if add_generation_prompt %}assistant:{% endif %}"
    )
    with Server(
        tmp_path, base, threads=1, adapters=[{"name": "a", "path": str(adapter)}]
    ) as server:
        body = {"messages": CHAT[:1], "n": 64, "seed": 1, "logprobs": True, "max_tokens": 64}
        choices = ask(server, "/v1/chat/completions", model="a", **body)["choices"]
    replies = [[one["token"] for one in choice["logprobs"]["content"]] for choice in choices]
    assert any(reply[-1] == "<end270>" for reply in replies)
    assert not any("<end270>" in reply[:-1] for reply in replies)
    assert "it records no weights, so its base is not checked" in server.log.read_text()


def test_each_adapter_finds_its_own_base(tmp_path, base, adapter):
    other = shutil.copytree(base, tmp_path / "other")
    retrain(other)
    second, plain = train(tmp_path / "second", other), tiny_models.write_adapter(tmp_path / "plain")
    listed = [{"name": "a", "path": "gone"}, {"name": "c", "path": str(plain), "model": str(other)}]
    models = [{"model": str(other)}, {"model": str(base)}]
    server = Server(tmp_path, threads=1, models=models, adapters=listed)
    with with_flags(server, "--adapter", f"a={adapter}", "--adapter", f"b={second}"):
        for name, model, path in (("a", base, adapter), ("b", other, second), ("c", other, plain)):
            assert scores(server, name) == scored(tmp_path, "--model", model, "--adapter", path)

    del listed[1]["model"]
    assert "does not tell which of" in refusal(server)
    listed[1]["model"] = "absent"
    assert "is for the model 'absent', which is not served" in refusal(server)


def test_adapters_beyond_the_memory_budget_come_back_from_the_disk(tmp_path, base):
    paths = []
    for rank in (400, 401, 402):
        paths.append(tiny_models.write_adapter(tmp_path / str(rank)))
        config = json.loads((paths[-1] / "adapter_config.json").read_text())
        (paths[-1] / "adapter_config.json").write_text(json.dumps(config | {"r": rank}))
        tensors = tiny_models.adapter_tensors("llama", config["target_modules"], rank)
        tiny_models.write_tensors(paths[-1] / "adapter_model.safetensors", tensors)
    listed = [{"name": path.name, "path": str(path)} for path in paths]
    with Server(tmp_path, base, threads=1, memory_mb=6, adapters=listed) as server:
        for path in paths:
            assert scores(server, path.name) == scored(tmp_path, "--model", base, "--adapter", path)
        assert server.metric("cohort_adapters") < 3


def test_the_base_is_at_the_adapters_commit_unless_the_state_has_one(tmp_path):
    hub = Hub(tmp_path)
    adapter = train(tmp_path, MODEL, **hub.server.environment)
    hub.move_main(NEW)
    hub.server.config["adapters"] = [{"name": "a", "path": str(adapter)}]
    with hub.serve():
        assert scores(hub.server, "a") != scores(hub.server, MODEL)
    assert f"{MODEL} at {OLD}" in hub.server.log.read_text()

    listed = hub.server.config.pop("adapters")
    with hub.serve(revision="main"):
        pass
    hub.server.config["adapters"] = listed
    remedy = f"other weights than those of {MODEL} at {NEW}; serve the model {MODEL} with revision"
    with pytest.raises(AssertionError, match=f"{remedy} {OLD}"), hub.serve():
        pass
    with hub.serve(revision=OLD):
        pass


def test_errors_at_the_start_name_their_cause(tmp_path, base, adapter):
    def error(*flags, model=base, **config):
        given = [f"--adapter={flag}" for flag in flags]
        return refusal(with_flags(Server(tmp_path, model, threads=1, **config), *given))

    assert "is not of the form NAME=PATH" in error(adapter)
    assert "is not of the form NAME=PATH" in error("a=")
    for name in ("", "a\nb", "a\udcff", "a" * 201, "tinker://a"):
        assert "is not allowed" in error(f"{name}={adapter}")
    assert "names 'a' twice" in error(f"a={adapter}", f"a={adapter}")
    assert "'a' is served twice" in error(adapters=[{"name": "a", "path": str(adapter)}] * 2)
    assert "adapters[0]: path is missing" in error(adapters=[{"name": "a"}])
    assert "has the name of a model" in error(f"{base}={adapter}")
    assert "such as a run's adapter/" in error(f"a={adapter.parent}")

    other = shutil.copytree(base, tmp_path / "other")
    retrain(other)
    assert f"other weights than those of {other}; serve" in error(f"a={adapter}", model=other)
    unfit = tiny_models.write_adapter(tmp_path / "unfit", "qwen2")
    assert f"{unfit}/adapter_model.safetensors: tensor" in error(f"a={unfit}")
    broken = shutil.copytree(adapter, tmp_path / "broken")
    (broken / "chat_template.jinja").write_text("{% if %}")
    assert "broken/chat_template.jinja" in error(f"a={broken}")
