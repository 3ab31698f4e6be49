"""`--backend cuda` in the trainer and the server: on a GPU, or on the emulation of one.

Each process that starts on a GPU costs about a second, so the families share a server for each
mode. tests/emulated/ has the whole matrix of families and modes, from the same checks.
"""

import contextlib
import json
import re
import sys
from pathlib import Path

import program
import pytest
import tiny_families
import tiny_models
from serving import Server

sys.path.append(str(Path(__file__).parents[1] / "server"))
from client import Client, batch, datum

MISSING = "no NVIDIA driver|finds no GPU|update the driver|without CUDA"
EXPECTED = json.loads((Path(__file__).parents[1] / "fixtures" / "models.json").read_text())
FAMILIES = ["llama", "qwen2", "qwen3", *tiny_families.FAMILIES]
SERVED = {"fp32": FAMILIES, "bf16": FAMILIES, "int8": ["qwen3", "phi3", "gemma4-small"]}
SERVED |= {"int4": ["qwen3"], "int16": ["phi3"]}
TOKENS = tiny_models.TOKENS[:24]
STOPS = list(range(3, 40))  # so that replies differ in length, and the batch shrinks


@pytest.fixture(scope="module", autouse=True)
def gpu(tmp_path_factory):
    absent = tmp_path_factory.mktemp("probe") / "absent"
    data = program.write_rows(absent.with_name("tokens.jsonl"), [{"tokens": TOKENS}])
    message = program.run("score", "--model", absent, "--data", data, "--backend", "cuda").stderr
    if re.search(MISSING, message):
        pytest.skip(message.strip())


def write_model(folder, family):
    source = tiny_models if family in tiny_models.VARIANTS else tiny_families
    return source.write_model(folder, family)


def write_adapter(folder, family):
    source = tiny_models if family in tiny_models.VARIANTS else tiny_families
    return source.write_adapter(folder, family)


def from_transformers(family):
    whole = EXPECTED.get(family) or tiny_families.recorded()[family]["logprobs"]
    return whole[: len(TOKENS) - 1]


def serve(folder, families, mode, **config):
    models = [
        {"model": str(write_model(folder / family, family)), "name": family, "model_mode": mode}
        for family in families
    ]
    return Server(folder, backend="cuda", models=models, log_requests=False, **config)


@pytest.fixture(scope="module")
def server_in(tmp_path_factory):
    servers = {}

    def start(mode):
        if mode not in servers:
            folder = tmp_path_factory.mktemp(mode)
            servers[mode] = stack.enter_context(serve(folder, SERVED[mode], mode))
        return servers[mode]

    with contextlib.ExitStack() as stack:
        yield start


def trainers_logprobs(model, sequences):
    rows = [
        {
            "model_input": {"chunks": [{"tokens": tokens[:-1]}]},
            "loss_fn_inputs": {
                "target_tokens": {"data": tokens[1:]},
                "weights": {"data": [1.0] * len(tokens[1:])},
            },
        }
        for tokens in sequences
    ]
    outputs = model.run("forward", forward_input=batch(rows))["loss_fn_outputs"]
    return [output["logprobs"]["data"] for output in outputs]


def check_equal_logprobs(server, family, mode):
    client = Client(server)
    model = client.model(family, seed=1)
    (base,) = trainers_logprobs(model, [TOKENS])
    wanted = from_transformers(family)
    rounding = 1.5 if family in tiny_families.WITH_EXPERTS else 0.5  # it may choose another expert
    assert base == pytest.approx(wanted, abs=1e-3 if mode == "fp32" else rounding)
    assert mode == "fp32" or base != pytest.approx(wanted, abs=1e-3)

    model.step()
    sampler = model.snapshot()
    params = {"max_tokens": 4}
    prompts = [TOKENS[:9], TOKENS[4:7]]  # the first is longer than any window
    futures = [client.submit_sample(sampler, params, one, num_samples=2) for one in prompts]
    groups = [client.result(future)["sequences"] for future in futures]
    assert client.sample(model.snapshot(), params, prompts[0]) == groups[0][:1]

    replies = [(prompt, one) for prompt, group in zip(prompts, groups) for one in group]
    sequences = [prompt + reply["tokens"] for prompt, reply in replies]
    trained, *together = trainers_logprobs(model, [TOKENS, *sequences])
    assert trained != base
    assert trainers_logprobs(model, sequences[1:2]) == together[1:2]
    for (prompt, reply), logprobs in zip(replies, together, strict=True):
        assert len(reply["logprobs"]) == 4 and logprobs[len(prompt) - 1 :] == reply["logprobs"]


@pytest.mark.parametrize(("mode", "family"), [(m, f) for m in SERVED for f in SERVED[m]])
def test_sampler_and_trainer_have_the_same_bits_in_any_batch(server_in, family, mode):
    check_equal_logprobs(server_in(mode), family, mode)


def check_tenants(folder, family, mode):
    """The tenants' calls are all queued before any is awaited, so that they meet."""

    def train(seeds):
        clients = [Client(server, f"tml-{seed}") for seed in seeds]
        models = [one.model(family, seed=seed, rank=3 + seed) for one, seed in zip(clients, seeds)]
        for part in range(2):
            for model, seed in zip(models, seeds):
                data = [datum(10 * seed + i, 4 + 3 * i + seed) for i in range(part, 4)]
                model.submit("forward_backward", forward_backward_input=batch(data))
        for model in models:
            model.optimize()
        samplers = [model.snapshot() for model in models]
        futures = [one.submit_sample(it, num_samples=2) for one, it in zip(clients, samplers)]
        return clients[0].result(futures[0])["sequences"], models[0].logprobs()

    with serve(folder, [family], mode, batching={"micro_batch_tokens": 10}) as server:
        alone = train([0])
        assert server.metric("cohort_shared_passes_total") == 0
        for _ in range(20):  # a GPU may finish one call before the next has come
            assert train([0, 1, 2]) == alone
            if server.metric("cohort_shared_passes_total") > 0:
                return
    pytest.fail("the tenants never shared a pass")


def test_other_tenants_change_no_bit(tmp_path):
    check_tenants(tmp_path, "gemma3", "bf16")


def training(folder, family="llama"):
    """The arguments of a short run in which every reply has a gradient, up to its folder."""
    rows = [{"tokens": TOKENS[i : 9 + 2 * i]} for i in range(4)]
    settings = ["advantage=reinforce", "prompts_per_step=2", "group_size=3", "max_tokens=5"]
    settings += ["learning_rate=0.02", "lora.rank=4", f"stop_tokens={STOPS}", "reward=regex:.?"]
    return [
        *["train", "--backend", "cuda", "--model", write_model(folder / "model", family)],
        *["--data", program.write_rows(folder / "rows.jsonl", rows)],
        *(f"--set={setting}" for setting in settings),
        "--out",
    ]


def check_runs(folder, family, mode):
    train = [*training(folder, family)[:-1], "--model-mode", mode, "--out"]
    kept = program.run(*train, folder / "kept", "--steps", 2)
    assert (kept.returncode, kept.stderr.count("reused 100%")) == (0, 2), kept.stderr

    # Without saved activations, the gap is taken over every token.
    afresh = program.run(*train, folder / "afresh", "--steps", 1, "--set=reuse_activations=false")
    assert (afresh.returncode, afresh.stderr.count("reused")) == (0, 0), afresh.stderr
    after_one = program.weights(folder / "afresh")
    program.results("train", "--out", folder / "afresh", "--steps", 2, "--resume")
    assert program.weights(folder / "kept") == program.weights(folder / "afresh") != after_one
    for run in ("kept", "afresh"):
        for row in program.read_rows(folder / run / "metrics.jsonl"):
            assert row["updated"] and row["logprob_gap_max"] == 0


def check_samples(folder, family, mode):
    flags = ["--model", write_model(folder / "model", family), "--model-mode", mode]
    flags += ["--adapter", write_adapter(folder / "adapter", family), "--backend", "cuda"]
    prompts = program.write_rows(folder / "prompts.jsonl", [{"tokens": TOKENS[:n]} for n in (2, 9)])
    limits = ["--samples", 2, "--max-tokens", 9, f"--set=stop_tokens={STOPS[:20]}"]
    replies = program.results("sample", "--data", prompts, *flags, *limits)
    rows = [{"tokens": reply["prompt_tokens"] + reply["tokens"]} for reply in replies]
    data = program.write_rows(folder / "replies.jsonl", [{"tokens": TOKENS}, *rows])
    fixed, *scores = program.results("score", "--data", data, *flags)
    assert len(replies) == 4
    for reply, score in zip(replies, scores, strict=True):
        assert score["logprobs"][len(reply["prompt_tokens"]) - 1 :] == reply["logprobs"] != []
    if mode == "fp32":
        wanted = EXPECTED.get(f"{family} adapted") or tiny_families.recorded()[family]["adapted"]
        assert fixed["logprobs"] == pytest.approx(wanted[: len(TOKENS) - 1], abs=1e-3)


@pytest.mark.parametrize(
    ("family", "mode"), [("qwen3", "bf16"), ("gemma4-small", "fp32"), ("phi3", "int8")]
)
def test_saved_activations_and_resuming_change_no_bit(tmp_path, family, mode):
    check_runs(tmp_path, family, mode)


@pytest.mark.parametrize("variant", ["llama-tied-f16", "llama-biases-f32"])
def test_samples_have_the_bits_of_scores_which_match_peft(tmp_path, variant):
    check_samples(tmp_path, variant, "fp32")


def test_the_trainer_learns_in_its_default_mode(tmp_path):
    settings = ["advantage=grpo", "group_size=16", "max_tokens=1", "reward=regex:[A-Za-z]"]
    settings += ["stop_tokens=[]", "steps=20"]
    program.results(*training(tmp_path), tmp_path / "run", *(f"--set={one}" for one in settings))
    assert 'model_mode: "bf16"' in (tmp_path / "run/config.yaml").read_text()
    rewards = [row["reward_mean"] for row in program.read_rows(tmp_path / "run/metrics.jsonl")]
    assert sum(rewards[-3:]) / 3 > sum(rewards[:3]) / 3 + 0.3


def test_the_server_trains_and_samples_as_on_a_cpu(server_in, tmp_path):
    def exercise(server, name):
        client = Client(server)
        model = client.model(name, seed=1)
        before = model.logprobs()
        for _ in range(3):
            model.step(99)
        restored = client.load(model.save("trained"))
        assert sum(restored.logprobs()) > sum(before) + 1
        reply = client.sample(model.snapshot(), {"temperature": 0})[0]
        return [*restored.logprobs(), *reply["tokens"], *reply["logprobs"]]

    with Server(tmp_path, write_model(tmp_path / "model", "llama"), backend="cpu") as on_cpu:
        wanted = exercise(on_cpu, None)
    assert exercise(server_in("fp32"), "llama") == pytest.approx(wanted, abs=1e-2)
