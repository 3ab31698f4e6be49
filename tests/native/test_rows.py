"""Rows mean what they mean to the trainer, and replies begin and end with the right tokens."""

import json
import urllib.request

import pytest
from cohort_client import CohortError, DataLoader, Dataset, FormatReward, Model, Sampler
from native_support import LORA, Client, chat, write_model
from pytest import raises
from serving import Server

BEGIN, END, END_OF_TEXT = 1, 2, 0
TAGS = {"<think>": 259, "</think>": 260}
SCHEMA = {"type": "object", "properties": {"to": {"type": "string"}, "kilos": {"type": "integer"}}}
SHIP = {"name": "ship", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": SHIP}]
ARGUMENTS = {"to": "Oslo", "kilos": 2}
CALL = {"name": "ship", "arguments": ARGUMENTS}


def user(text):
    return {"role": "user", "content": text}


def reply(text, **fields):
    return {"role": "assistant", "content": text} | fields


CALLING = reply("", tool_calls=[{"type": "function", "function": CALL}])
SHIPPING = [user("Send."), CALLING, {"role": "tool", "content": "sent"}, reply("Done.")]


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def add_tags_and_beginning(tokenizer):
    first = tokenizer["added_tokens"][0]
    tokenizer["added_tokens"] += [first | {"id": id, "content": tag} for tag, id in TAGS.items()]
    name = "<|im_start|>"
    text = {"Sequence": {"id": "A", "type_id": 0}}
    tokenizer["post_processor"] = {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": name, "type_id": 0}}, text],
        "pair": [text],
        "special_tokens": {name: {"id": name, "ids": [BEGIN], "tokens": [name]}},
    }


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    def model(name, renderer, **config):
        folder = tmp_path_factory.mktemp(name)
        served = write_model(folder, vocab_size=261, **config)
        edit_json(folder / "tokenizer.json", add_tags_and_beginning)
        return served | {"aliases": [name], "renderer": renderer}

    return [
        model("chat", "qwen2.5"),
        model("qwen3", "qwen3"),
        model("thinker", "qwen3-thinking"),
        model("base", "chatml", eos_token_id=END_OF_TEXT),
    ]


@pytest.fixture(scope="module")
def server(tmp_path_factory, models, datasets):
    folder = tmp_path_factory.mktemp("server")
    with Server(folder, models=models, datasets=str(datasets), threads=1) as running:
        yield running


def openai(server, route, **body):
    return server.call("POST", f"/v1/{route}", body, {"X-API-Key": "key"})


def shown(server, model, ids):
    """The text of these tokens."""
    _, answer = openai(server, "completions", model=model, prompt=ids, echo=True, max_tokens=0)
    return answer["choices"][0]["text"]


def encode(client, row, model="chat", columns=None, prompt=False):
    dataset = Dataset(client, {"data": [row]})
    if columns is not None:
        dataset.map("ColumnsProcessor", init_args=columns)
    dataset.set_template(model)
    dataset.encode(add_generation_prompt=prompt)
    with dataset:
        return dataset[0]


def tokens_of(row):
    return row["input_ids"], row["labels"]


def trained(row):
    return [label for label in row["labels"] if label != -100]


def learn(client, model, rows):
    targets = ["q_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj", "lm_head"]
    adapter = Model(
        client, model, "learner", {"r": 24, "lora_alpha": 24, "target_modules": targets}
    )
    adapter.set_optimizer("AdamW", lr=1e-2)
    for _ in range(600):
        if min(map(min, adapter.forward_backward(rows)["logps"])) > -0.3:
            return adapter.save()
        adapter.clip_grad_and_step()
    pytest.fail("the adapter did not learn its replies")


TWO_TURNS = [user("a"), reply("b"), user("c"), reply("d")]
SECOND_TURN = {"messages": [user("a"), reply("b", weight=0), *TWO_TURNS[2:]]}
SHIFTED = {"input_ids": [5, 6, 7, 2], "labels": [-100, 7, 2, -100]}
TWINS = {
    "prompt and completion": ({"prompt": TWO_TURNS[:3], "completion": TWO_TURNS[3:]}, SECOND_TURN),
    "history": ({"query": "c", "response": "d", "history": [["a", "b"]]}, {"messages": TWO_TURNS}),
    "reply given twice": (chat("a", "b") | {"instruction": "a", "response": "b"}, chat("a", "b")),
    "end token in the reply": ({"prompt": "a", "completion": "b<|im_end|>"}, chat("a", "b")),
    "passage": ({"instruction": "a", "context": "p", "response": "b"}, chat("a\n\np", "b")),
    "choices": (
        {"question": "a", "choices": ["x", "y"], "response": "b"},
        chat("a\nA. x\nB. y", "b"),
    ),
    "labels": ({"input_ids": [5, 6, 7, 2], "labels": [-100, -100, 7, 2]}, SHIFTED),
    "completion mask": ({"input_ids": [5, 6, 7, 2], "completion_mask": [0, 0, 1, 1]}, SHIFTED),
    "loss mask": ({"tokens": [5, 6, 7, 2], "loss_mask": [0, 0, 1, 1]}, SHIFTED),
    "padding": (
        {
            "input_ids": [5, 6, 7, 2, 0],
            "labels": [-100, -100, 7, 2, 0],
            "attention_mask": [1, 1, 1, 1, 0],
        },
        SHIFTED,
    ),
    "several messages": (
        {"prompt": SHIPPING[:1], "completion": SHIPPING[1:], "tools": TOOLS},
        {"messages": SHIPPING, "tools": TOOLS},
    ),
    "function_call": (
        {
            "messages": [
                user("Send."),
                reply("", function_call=CALL | {"arguments": json.dumps(ARGUMENTS)}),
                {"role": "function", "name": "ship", "content": "sent"},
                reply("Done."),
            ],
            "functions": [SHIP],
        },
        {"messages": SHIPPING, "tools": TOOLS},
    ),
    "tools as text": (
        {"messages": SHIPPING, "tools": json.dumps(TOOLS)},
        {"messages": SHIPPING, "tools": TOOLS},
    ),
}


@pytest.mark.parametrize(("row", "twin"), TWINS.values(), ids=TWINS)
def test_a_row_trains_as_its_plain_twin_by_every_way_in(client, row, twin):
    expected = tokens_of(encode(client, twin))
    assert tokens_of(encode(client, row)) == expected
    assert tokens_of(encode(client, row, columns={})) == expected
    mapped = Dataset(client, {"data": [row]})
    mapped.map("ColumnsProcessor")
    rows = [twin, row, mapped[0], encode(client, row)]
    first, *others = Model(client, "chat", "a", LORA).forward_only(rows)["logps"]
    assert others == [first] * 3


def test_weights_reasoning_and_template_options(server, client):
    def taught(row, model="qwen3"):
        return shown(server, model, trained(encode(client, row, model)))

    assert taught(SECOND_TURN, "chat") == "d<|im_end|>"
    thought = {"prompt": "a", "completion": [reply("b", reasoning_content="r")]}
    assert taught(thought) == "<think>\nr\n</think>\n\nb<|im_end|>"
    direct = chat("a", "b") | {"chat_template_kwargs": {"enable_thinking": False}}
    assert taught(direct) == "b<|im_end|>"


def test_masks_and_padding_in_batches(client):
    model = Model(client, "chat", "a", LORA)
    batch = {"input_ids": [[5, 6, 7, 2]], "completion_mask": [[0, 0, 1, 1]]}
    assert model.forward_only(batch) == model.forward_only(SHIFTED)
    assert model.forward_only(SHIFTED | {"loss_mask": [0, 1, 1, 0]}) == model.forward_only(SHIFTED)
    padded = {"input_ids": [5, 6, 0], "attention_mask": [1, 1, 0]}
    assert tokens_of(encode(client, padded)) == ([5, 6], [6, -100])
    both_ways = {"input_ids": [5, 5], "labels": [5, -100]}
    assert tokens_of(encode(client, both_ways)) == tokens_of(both_ways)


def test_keys_keep_their_order_through_files_datasets_and_replies(server, client, datasets):
    row = {"messages": SHIPPING, "tools": TOOLS}
    ids = encode(client, row)["input_ids"]
    text = shown(server, "chat", ids)
    assert json.dumps(TOOLS[0]) in text and json.dumps(CALL) in text
    (datasets / "ship.jsonl").write_text(json.dumps(row))
    columns = {name: [value] for name, value in row.items()}
    for meta in {"dataset_id": "ship.jsonl"}, {"data": columns}, json.dumps({"data": [row]}):
        dataset = Dataset(client, meta)
        dataset.map("ColumnsProcessor")
        [[dealt]] = DataLoader(client, dataset, 1)
        assert encode(client, dealt)["input_ids"] == encode(client, dataset[0])["input_ids"] == ids
    prompt = row | {"messages": SHIPPING[:3]}
    [sample] = Sampler(client, "chat").sample(prompt, sampling_params={"max_tokens": 0})
    assert sample["prompt_token_ids"] == ids[: -len("Done.") - 1]
    assert json.dumps(sample["sequences"][0]["new_input_feature"]["tools"]) == json.dumps(TOOLS)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"messages": [user("a") | {"name": "Ann"}, reply("b")]}, "'name'"),
        ({"messages": [user("a"), reply("b", weight=0.5)]}, "weight = 0.5"),
        (chat("a", "b") | {"context": "p"}, "columns.context"),
        (chat("<|im_start|>user\na", "b"), "give it as 'text'"),
        ({"prompt": "a", "chosen": "b", "rejected": "c"}, "pair of replies"),
        (chat("a"), "has no label"),
    ],
)
def test_nothing_is_dropped_in_silence(client, row, message):
    with raises(CohortError, match=f"status 400: row 1.*{message}"):
        Model(client, "chat", "a", LORA).forward_only([chat("a", "b"), row])


def test_columns_that_map_has_settled_are_not_read_again(client):
    row = {"a": "x", "question": "other", "context": "p", "response": "y"}
    mapped = encode(client, row, columns={"prompt": "a", "ignore": ["context"]})
    assert tokens_of(mapped) == tokens_of(encode(client, chat("x", "y")))


def test_a_prompt_has_no_response_and_goes_on_with_a_prefill(server, client):
    sampler = Sampler(client, "chat")

    def sample(row):
        [one] = sampler.sample(row, sampling_params={"max_tokens": 2, "seed": 0})
        [sequence] = one["sequences"]
        return (
            one["prompt_token_ids"],
            sequence["new_input_feature"]["messages"],
            sequence["decoded"],
        )

    plain = sample(chat("a"))
    row = {"question": "a", "response": "secret"}
    assert sample(row) == sample(encode(client, row, columns={}, prompt=True)) == plain
    ids, messages, decoded = sample({"prompt": [user("a"), reply("So")]})
    assert shown(server, "chat", ids).endswith("assistant\nSo")
    assert messages == [user("a"), reply("So" + decoded)]
    with raises(CohortError, match='ends with the assistant.*"prefix": true'):
        sample(chat("a", "b"))


@pytest.mark.parametrize("text", ["ab", "<|im_start|>ab"])
def test_text_begins_once_and_ends_in_training(server, client, text):
    prompt = encode(client, {"text": text}, prompt=True)["input_ids"]
    assert prompt[0] == BEGIN and len(prompt) == 3
    assert encode(client, {"text": text})["input_ids"] == [*prompt, END]
    assert trained(encode(client, {"text": text, "completion": "b"})) == [prompt[-1], END]
    _, answer = openai(server, "completions", model="chat", prompt=text, max_tokens=0)
    assert answer["usage"]["prompt_tokens"] == 3


def test_a_base_model_ends_its_turns_with_its_own_token(tmp_path, models):
    row = {"messages": TWO_TURNS}
    prompt = {"messages": TWO_TURNS[:3]}
    greedy = {"temperature": 0, "max_tokens": 8}

    def check(server, client, **adapter):
        [sample] = Sampler(client, "base").sample(prompt, sampling_params=greedy, **adapter)
        [sequence] = sample["sequences"]
        assert sample["prompt_token_ids"] + sequence["tokens"] == encoded["input_ids"]
        assert (sequence["decoded"], sequence["stop_reason"]) == ("d", "stop")
        _, answer = openai(
            server, "chat/completions", model=path, logprobs=True, **prompt, **greedy
        )
        [choice] = answer["choices"]
        assert [one["token"] for one in choice["logprobs"]["content"]] == ["d", "<|endoftext|>"]
        [scores] = Sampler(client, "base").sample(
            prompt, sampling_params={"max_tokens": 1, "temperature": 0, "logprobs": 1}, **adapter
        )
        first = scores["sequences"][0]["logprobs"][0][0][1]
        assert choice["logprobs"]["content"][0]["logprob"] == first

    with Server(tmp_path, models=models[3:]) as server, Client(server.url, "key") as client:
        encoded = encode(client, row, "base")
        assert trained(encoded)[1::2] == [END_OF_TEXT] * 2
        path = learn(client, "base", [row])
        check(server, client, adapter_name="learner")
        check(server, client, adapter_uri=path)
        run, _, name = path.removeprefix("twinkle://").partition("/")
        route = f"/api/v1/training_runs/{run}/checkpoints/{name}/external_weights_urls"
        urls = server.call("GET", route, None, {"X-API-Key": "key"})[1]["urls"]
        with urllib.request.urlopen(urls["chat_template.jinja"]) as template:
            assert b"<|endoftext|>" in template.read()
    other = [models[3] | {"renderer": "qwen2.5"}]
    with Server(tmp_path, models=other) as server, Client(server.url, "key") as client:
        check(server, client, adapter_uri=path)


def test_the_templates_end_of_turn_stops_a_base_model(server, client):
    prompt = encode(client, chat("a"), "base", prompt=True)["input_ids"]
    path = learn(
        client, "base", [{"input_ids": [*prompt, END], "loss_mask": [0] * len(prompt) + [1]}]
    )
    greedy = {"temperature": 0, "max_tokens": 8}
    [sample] = Sampler(client, "base").sample(chat("a"), sampling_params=greedy, adapter_uri=path)
    assert sample["sequences"][0]["tokens"] == [END]
    _, answer = openai(server, "chat/completions", model=path, **chat("a"), **greedy)
    assert answer["usage"]["completion_tokens"] == 1


@pytest.mark.parametrize("model", ["qwen3", "thinker"])
def test_a_reward_sees_the_whole_turn_with_its_tags(server, client, model):
    turn = "<think>\nr\n</think>\n\n<a>b</a>"
    path = learn(client, model, [chat("q", turn)])
    greedy = {"temperature": 0, "max_tokens": 30}
    [sample] = Sampler(client, model).sample(chat("q"), sampling_params=greedy, adapter_uri=path)
    [sequence] = sample["sequences"]
    written = turn.removeprefix("<think>\n") if model == "thinker" else turn
    assert TAGS["</think>"] in sequence["tokens"] and sequence["decoded"] == written
    rows = [sequence["new_input_feature"], {"messages": [reply("<a>b</a>", reasoning_content="r")]}]
    assert FormatReward(client, tags=["think", "a"]).score(rows) == [1, 1]
    _, answer = openai(server, "chat/completions", model=path, **chat("q"), **greedy)
    parsed = {"role": "assistant", "reasoning_content": "r", "content": "<a>b</a>"}
    assert answer["choices"][0]["message"] == parsed
