"""Twinkle's own client against the server, and its own losses and schedules against ours."""

import json

import pytest
import requests
import torch
import twinkle.loss
import twinkle.module.scheduler
import twinkle_client
from native_support import MODEL, ROWS, chat
from peft import LoraConfig
from pytest import approx, raises
from serving import REAL, Server
from twinkle.advantage import GRPOAdvantage
from twinkle.dataset import DatasetMeta
from twinkle_client import dataset as datasets_of_twinkle
from twinkle_client.dataloader import DataLoader
from twinkle_client.dataset import Dataset
from twinkle_client.model import MultiLoraTransformersModel
from twinkle_client.processor import InputProcessor
from twinkle_client.sampler import vLLMSampler

IDENTITY = [{"query": f"{n}: who?", "response": "{{NAME}} of {{AUTHOR}}"} for n in range(12)]


def connect(server):
    return twinkle_client.init_twinkle_client(server.url, "EMPTY_TOKEN")


@pytest.fixture
def session(server):
    connected = connect(server)
    yield connected
    connected.close()


def add_model(name, targets="all-linear", **options):
    model = MultiLoraTransformersModel(model_id=f"ms://{MODEL}")
    model.add_adapter_to_model(name, LoraConfig(target_modules=targets), **options)
    model.set_template("Template")
    model.set_processor("InputProcessor", padding_side="right")
    model.set_optimizer("Adam", lr=1e-2)
    return model


def test_a_text_lora_flow_saves_and_resumes(session, datasets):
    (datasets / "swift/self-cognition").mkdir(parents=True)
    (datasets / "swift/self-cognition/train.json").write_text(json.dumps(IDENTITY))

    def start(name):
        dataset = Dataset(DatasetMeta("ms://swift/self-cognition", data_slice=range(12)))
        dataset.set_template("Template", model_id=f"ms://{MODEL}", max_length=512)
        dataset.map("SelfCognitionProcessor", init_args={"model_name": "a", "model_author": "b"})
        dataset.encode(batched=True)
        model = add_model(name, gradient_accumulation_steps=2)
        model.set_loss("CrossEntropyLoss")
        model.set_lr_scheduler("LinearLR")
        model.add_metric("LossMetric")
        return model, DataLoader(dataset=dataset, batch_size=2)

    def step(model, batch):
        loss = model.forward_backward(inputs=batch).result["loss"]
        model.clip_grad_and_step()
        return loss

    model, loader = start("first")
    losses = []
    for batch in loader:
        losses.append(step(model, batch))
        if len(losses) == 2:
            path = model.save("two", save_optimizer=True, **loader.get_state()).twinkle_path
    assert len(losses) == len(loader) == 6 and losses[-1] < losses[0]
    assert float(model.calculate_metric(is_training=True).result["loss"]) == approx(
        sum(losses) / 6, abs=1e-4
    )
    assert "CrossEntropyLoss" in model.get_train_configs().result

    assert session.health_check()
    assert MODEL in [one.model_name for one in session.get_server_capabilities().supported_models]
    run = session.get_weights_info(path).training_run_id
    assert session.get_training_run(run) in session.list_training_runs()
    model, loader = start("second")
    progress = model.resume_from_checkpoint(session.get_latest_checkpoint_path(run))
    loader.resume_from_checkpoint(progress["consumed_train_samples"])
    assert [step(model, batch) for batch in loader] == losses[2:]
    assert session.delete_checkpoint(run, "weights/two").success
    with raises(requests.HTTPError, match="lora_dropout"):
        model.add_adapter_to_model("third", LoraConfig(lora_dropout=0.05))
    with raises(requests.HTTPError, match="config is null"):
        model.add_adapter_to_model("full")


def test_a_grpo_flow_learns(session):
    """The reward is the share of a reply's tokens that are in the lower half of the vocabulary."""
    rows = [{"question": f"{n}?", "answer": f"#### {n}"} for n in range(4)]
    dataset = Dataset(DatasetMeta(data=rows))
    dataset.set_template("Template", model_id=f"hf://{MODEL}")
    dataset.map("GSM8KProcessor", init_args={"system": "s"})
    dataset.encode(add_generation_prompt=True)
    assert dataset[1]["user_data"] == [["ground_truth", "1"]]
    [prompts] = DataLoader(dataset=dataset, batch_size=4, num_workers=0)
    model = add_model("policy", ["down_proj", "lm_head"])
    model.set_loss("GRPOLoss", epsilon=0.2, beta=0.0)
    sampler = vLLMSampler(model_id=f"ms://{MODEL}")
    sampler.set_template("Template", model_id=f"ms://{MODEL}")
    means = []
    for step in range(30):
        path = model.save(f"step-{step}", is_sampler=True).twinkle_path
        params = {"max_tokens": 8, "num_samples": 8, "logprobs": 1, "seed": step}
        samples = sampler.sample(inputs=prompts, sampling_params=params, adapter_uri=path)
        sequences = [sequence for sample in samples for sequence in sample.sequences]
        rewards = [sum(token < 130 for token in one.tokens) / 8 for one in sequences]
        model.forward_backward(
            inputs=[one.new_input_feature for one in sequences],
            advantages=GRPOAdvantage()(rewards, num_generations=8, scale="group").tolist(),
            old_logps=[[position[0][1] for position in one.logprobs] for one in sequences],
        )
        model.clip_grad_and_step()
        means.append(sum(rewards) / len(rewards))
    assert means[-1] > means[0] + 0.2, means


def test_sampling_from_an_untrained_adapter(session):
    sampler = vLLMSampler(model_id=MODEL)
    params = {"max_tokens": 4, "temperature": 0, "prompt_logprobs": 1}
    base = sampler.sample([chat("a")], params)
    assert sampler.add_adapter_to_sampler("fresh", {"r": 4}).adapter_name == "fresh"
    assert sampler.sample([chat("a")], params, adapter_name="fresh") == base
    assert len(base[0].sequences[0].tokens) == 4


@pytest.mark.parametrize("kind", ["Lazy", "Iterable", "Packing", "IterablePacking"])
def test_each_kind_of_dataset_feeds_a_model(session, kind):
    dataset = getattr(datasets_of_twinkle, kind + "Dataset")(DatasetMeta(data=ROWS))
    if kind == "Iterable":  # Twinkle's wrapper of it cannot encode
        assert [row for row in dataset] == ROWS
    else:
        dataset.set_template("Template", model_id=MODEL, max_length=100)
    if kind in ("Lazy", "Packing"):
        dataset.encode()
    if kind == "Packing":
        dataset.pack_dataset()
    if kind in ("Lazy", "Packing"):
        assert InputProcessor()([dataset[0]])["input_ids"] == [dataset[0]["input_ids"]]
    if kind == "IterablePacking":
        dataset.pack_dataset()
    model = add_model("a")
    whole = model.forward_backward(ROWS).result["loss"]
    loader = DataLoader(dataset=dataset, batch_size=3)
    assert sum(model.forward_backward(batch).result["loss"] for batch in loader) == approx(whole)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("CrossEntropyLoss", {}),
        ("CrossEntropyLoss", {"reduction": "sum"}),
        ("GRPOLoss", {}),
        ("GRPOLoss", {"epsilon": 0.1, "epsilon_high": 0.3, "beta": 0.5}),
        ("PPOLoss", {}),
        ("PPOLoss", {"loss_agg_mode": "seq-mean-token-mean"}),
        ("GSPOLoss", {"epsilon": 0.05}),
        ("SAPOLoss", {}),
        ("SAPOLoss", {"tau_pos": 2, "tau_neg": 3}),
        ("CISPOLoss", {}),
        ("BNPOLoss", {}),
        ("DRGRPOLoss", {}),
    ],
)
def test_a_loss_and_its_gradient_are_twinkles(session, name, options):
    model = add_model("a")
    model.set_loss(name, **options)
    rows = model.forward(ROWS).result["logps"]
    logps = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True)
    logps = logps.double().requires_grad_()
    torch.manual_seed(0)

    def near():
        return [
            (row[row != 0] + 0.3 * torch.randn(int((row != 0).sum()))).tolist() for row in logps
        ]

    inputs = {
        "advantages": torch.randn(len(rows)).tolist(),
        "old_logps": near(),
        "ref_logps": near(),
    }
    inputs = {} if name == "CrossEntropyLoss" else inputs
    labels = torch.where(logps != 0, 1, -100)
    loss = getattr(twinkle.loss, name)(**options)({"labels": labels}, {"logps": logps}, **inputs)[
        "loss"
    ]
    assert model.calculate_loss(**inputs).result == approx(loss.item(), rel=1e-6)
    model.backward()
    norm = float(model.clip_grad_norm().result)

    # At a ratio of 1, this loss has the slope -advantage, so it can carry Twinkle's slopes.
    loss.backward()
    carrier = add_model("b")
    carrier.set_loss("DRGRPOLoss", max_completion_length=1)
    scale = len(rows) / ((labels > 0).sum() if options.get("reduction") else 1)
    carrier.forward_backward(ROWS, advantages=(-scale * logps.grad).tolist())
    assert float(carrier.clip_grad_norm().result) == approx(norm, rel=1e-4)


@pytest.mark.parametrize("name", ["CosineWarmupScheduler", "LinearWarmupScheduler", "LinearLR"])
def test_a_schedule_is_twinkles(session, name):
    options = {} if name == "LinearLR" else {"num_warmup_steps": 3, "num_training_steps": 8}
    source = twinkle.module.scheduler if options else torch.optim.lr_scheduler
    optimizer = torch.optim.Adam([torch.zeros(1)], lr=1e-2)
    theirs = getattr(source, name)(optimizer, **options)
    model = add_model("a")
    model.set_lr_scheduler(name, **options)
    for _ in range(9):
        ours = float(model.calculate_metric().result["learning rate"])
        assert ours == approx(theirs.get_last_lr()[0], rel=1e-5)
        optimizer.step()
        theirs.step()
        model.lr_step()


def test_rows_are_encoded_as_twinkles_template_does(tmp_path):
    """But for the line break after the last reply, which no model is asked to write."""
    from twinkle.template import Template

    rows = [
        chat("2 + 2?", "It is 4."),
        {"messages": chat("a", "b")["messages"] + chat("c", "d")["messages"]},
    ]
    with Server(tmp_path, REAL) as real:
        connected = connect(real)
        dataset = Dataset(DatasetMeta(data=rows))
        dataset.set_template("Template", model_id=f"hf://{REAL}")
        dataset.encode()
        ours = [dataset[0], dataset[1]]
        connected.close()
    template = Template(f"hf://{REAL}")
    for row, encoded in zip(rows, ours):
        theirs = template.encode(row)
        assert encoded["input_ids"] == list(theirs["input_ids"][:-1])
        line_break = theirs["input_ids"][-1]
        trained = [label for label in theirs["labels"] if label not in (-100, line_break)]
        assert [label for label in encoded["labels"] if label != -100] == trained
