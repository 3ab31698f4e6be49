"""cohort.trl against the installed TRL, in fp32, from the same adapter."""

import dataclasses
import inspect
import json
import random
import subprocess
import sys
import typing
from pathlib import Path

import cohort.trl
import datasets
import peft
import pytest
import safetensors.torch
import torch
import transformers
import trl
from cohort._functions import tool_schema
from cohort.trl.data import Shuffler
from cohort.trl.schedule import factor_of

REAL = "HuggingFaceTB/SmolLM2-135M-Instruct"
COMMON = {"bf16": False, "use_cpu": True, "logging_steps": 1, "save_strategy": "no"}
NOT_OURS = ("total_flos", "logits/chosen", "logits/rejected")


def assert_same_logs(ours, theirs, tolerance=1e-3):
    assert len(ours) == len(theirs)
    for own, other in zip(ours, theirs):
        other = {key: value for key, value in other.items() if not key.endswith(NOT_OURS)}
        assert own.keys() | {"step_time", "num_tokens"} == other.keys() | {
            "step_time",
            "num_tokens",
        }
        for key, value in other.items():
            if not key.endswith(("time", "second")):
                expected = value and pytest.approx(value, rel=tolerance, abs=tolerance / 10)
                assert own[key] == expected or (value == 0 and abs(own[key]) < 1e-5), (key, own)


def forget(sides, *keys):
    for log in (log for side in sides for log in side.state.log_history):
        for key in keys:
            log.pop(key, None)


def distance(ours, theirs):
    assert ours.keys() == theirs.keys()
    own, other = (torch.cat([side[key].flatten() for key in ours]) for side in (ours, theirs))
    return float((own - other).norm() / other.norm())


def loaded(start):
    return peft.AutoPeftModelForCausalLM.from_pretrained(start, is_trainable=True, dtype="float32")


def trainer_of(side, kind, start, settings, rows, held_out=None, **more):
    args = getattr(side, f"{kind}Config")(side.__name__, **COMMON | settings)
    sets = {"train_dataset": rows, "eval_dataset": held_out}
    sets = {key: datasets.Dataset.from_list(value) for key, value in sets.items() if value}
    return getattr(side, f"{kind}Trainer")(loaded(start), args=args, **sets, **more)


def assert_same_training(ours, theirs, start):
    assert_same_logs(ours.state.log_history, theirs.state.log_history)
    before = peft.get_peft_model_state_dict(loaded(start))
    own, other = (peft.get_peft_model_state_dict(side.model) for side in (ours, theirs))
    moves = ({key: side[key] - before[key] for key in before} for side in (own, other))
    assert distance(*moves) < 0.01


@pytest.mark.parametrize("kind", ["GRPO", "SFT", "DPO"])
def test_every_setting_and_argument_has_trls_default(kind):
    ours, theirs = (getattr(side, f"{kind}Config") for side in (cohort.trl, trl))
    defaults, others = (
        {
            field.name: field.default_factory()
            if field.default is dataclasses.MISSING
            else field.default
            for field in dataclasses.fields(side)
        }
        for side in (ours, theirs)
    )
    for name, default in (
        others | {"output_dir": "trainer_output", "include_for_metrics": None}
    ).items():
        assert defaults.pop(name) == default, name
    assert defaults.keys() == {"backend", "model_mode", "threads", "memory_mb"}
    assert ours.of(theirs("out", use_cpu=True, seed=7)).seed == 7

    own, other = (inspect.signature(getattr(s, f"{kind}Trainer")) for s in (cohort.trl, trl))
    assert [(p.name, p.default) for p in own.parameters.values()] == [
        (p.name, p.default) for p in other.parameters.values()
    ]


def test_orders_are_pytorchs():
    for seed in (0, 42, 2**32 + 5):
        ours, theirs = Shuffler(seed), torch.Generator().manual_seed(seed)
        for count in (1, 7, 0, 1000, 7):
            assert ours.order(count) == torch.randperm(count, generator=theirs).tolist()


@pytest.mark.parametrize(
    "kind, options",
    [
        ("linear", {}),
        ("cosine", {}),
        ("cosine", {"num_cycles": 1.5}),
        ("cosine_with_min_lr", {"min_lr": 1e-4}),
        ("cosine_with_min_lr", {"min_lr_rate": 0.3}),
        ("polynomial", {"power": 2}),
        ("constant", {}),
        ("constant_with_warmup", {}),
    ],
)
def test_schedules(kind, options):
    settings = {"lr_scheduler_type": kind, "lr_scheduler_kwargs": options, "warmup_steps": 0.12}
    ours = factor_of(cohort.trl.SFTConfig(learning_rate=1e-3, **settings), 20)
    optimizer = torch.optim.SGD([torch.zeros(1)], 1e-3)
    theirs = transformers.get_scheduler(kind, optimizer, 3, 20, options).lr_lambdas[0]
    assert list(map(ours, range(20))) == pytest.approx(list(map(theirs, range(20))))


def test_tool_schemas():
    def search(
        query: str,
        kinds: list[str],
        scores: dict[str, float],
        order: typing.Literal["new", "old"] = "new",
        most: int | None = None,
        exact: bool | str = False,
    ) -> list[str]:
        """Finds pages.

        It may find none.

        Args:
            query: What to look for,
                in any words.
            kinds: Of pages.
            scores: By word.
            order: Of the results.
            most: How many.
            exact: Whether to match exactly.

        Returns:
            Their titles.
        """

    assert json.dumps(tool_schema(search)) == json.dumps(transformers.utils.get_json_schema(search))


def words(draw, most=12):
    return "".join(draw.choices("abc de", k=draw.randint(2, most)))


def said(role, text):
    return [{"role": role, "content": text}]


def rows_of(shape, count, seed=0):
    draw = random.Random(seed)
    return [shape(words(draw), words(draw, 30), words(draw, 30)) for _ in range(count)]


def texts(a, b, c):
    return {"text": a + b}


def chats(a, b, c):
    return {"messages": said("user", a) + said("assistant", b) + said("user", c)}


def pairs(a, b, c):
    return {"prompt": a, "chosen": b, "rejected": c}


SFT_CASES = {
    "text": (texts, {"max_length": 20, "weight_decay": 0.1}),
    "messages": (chats, {"gradient_accumulation_steps": 2, "warmup_steps": 2}),
    "completion": (lambda a, b, c: {"prompt": a, "completion": b}, {"max_length": 9}),
    "chat-completion": (
        lambda a, b, c: {"prompt": said("user", a), "completion": said("assistant", b)},
        {"train_sampling_strategy": "sequential", "dataloader_drop_last": True},
    ),
    "sharegpt": (
        lambda a, b, c: {
            "conversations": [{"from": "user", "value": a}, {"from": "assistant", "value": b}]
        },
        {"shuffle_dataset": True, "data_seed": 3, "logging_steps": 2},
    ),
    "formatted-already": (
        lambda a, b, c: {"conversations": said("user", a), "text": b},
        {"logging_first_step": True, "logging_steps": 0.3},
    ),
    "ids": (
        lambda a, b, c: {"input_ids": list(b.encode()), "completion_mask": [x != "a" for x in b]},
        {"completion_only_loss": True},
    ),
    "packing": (texts, {"packing": True, "max_length": 50, "per_device_train_batch_size": 2}),
    "end": (texts, {"eos_token": "<|endoftext|>", "lr_scheduler_type": "cosine"}),
}


@pytest.mark.parametrize("case", SFT_CASES)
def test_sft(start, case):
    shape, settings = SFT_CASES[case]
    usual = {"learning_rate": 1e-3, "per_device_train_batch_size": 4, "num_train_epochs": 2}
    usual |= {"eval_strategy": "epoch", "per_device_eval_batch_size": 2}
    sides = [
        trainer_of(side, "SFT", start, usual | settings, rows_of(shape, 19), rows_of(shape, 5, 1))
        for side in (cohort.trl, trl)
    ]
    for side in sides:
        side.train()
    if case == "packing":  # TRL counts its padding too
        forget(sides, "num_tokens", "eval_num_tokens")
    assert_same_training(*sides, start)


DPO_CASES = {
    "text": (pairs, {"gradient_accumulation_steps": 3, "beta": 0.3}),
    "cut": (pairs, {"max_length": 10, "loss_weights": [0.5], "label_smoothing": 0.1}),
    "implicit": (lambda a, b, c: {"chosen": f"{a} x{b}", "rejected": f"{a} y{c}"}, {}),
    "chat": (
        lambda a, b, c: {
            "chosen": said("user", a) + said("assistant", b),
            "rejected": said("user", a) + said("assistant", c),
        },
        {},
    ),
}


@pytest.mark.parametrize("case", DPO_CASES)
def test_dpo(start, case):
    shape, settings = DPO_CASES[case]
    usual = {"learning_rate": 1e-3, "per_device_train_batch_size": 4, "num_train_epochs": 2}
    usual |= {"eval_strategy": "steps", "eval_steps": 3, "per_device_eval_batch_size": 2}
    sides = [
        trainer_of(side, "DPO", start, usual | settings, rows_of(shape, 19), rows_of(shape, 4, 1))
        for side in (cohort.trl, trl)
    ]
    for side in sides:
        side.train()
    assert_same_training(*sides, start)


class Gradients(transformers.TrainerCallback):
    def on_pre_optimizer_step(self, args, state, control, model, **_):
        if state.global_step == 0:
            self.first = {
                key.replace(".default", ""): value.grad.clone()
                for key, value in model.named_parameters()
                if value.grad is not None
            }


def replay(ours, theirs):
    """Trains both. TRL is given the replies that we sampled, to the very prompts that we had."""
    drawn = []
    sample = ours.policy.engine.sample

    class Recording:
        def __getattr__(self, name, engine=ours.policy.engine):
            return getattr(engine, name)

        def sample(self, *given):
            replies = sample(*given)
            drawn.extend((prompt, r.tokens) for (prompt, _, _), r in zip(given[-1], replies))
            return replies

    def generate(prompt_ids, *_, **__):
        taken = [drawn.pop(0) for _ in prompt_ids]
        assert [prompt for prompt, _ in taken] == prompt_ids
        return [reply for _, reply in taken], None, None

    ours.policy.engine = Recording()
    ours.train()
    theirs._generate_single_turn = generate
    theirs.train()
    assert not drawn


def vowels(completion_ids, **_):
    return [sum(token % 5 for token in ids) / len(ids) for ids in completion_ids]


async def sometimes(completions, weight, log_metric, **_):
    log_metric("asked", len(completions))
    return [None if len(str(c)) % 3 == 0 else w * len(str(c)) for c, w in zip(completions, weight)]


def prompts(a, b, c):
    return {"prompt": said("user", a), "weight": len(b) / 100}


# In these, an eighth of the tokens end a reply, so lengths differ.
GRPO_CASES = {
    "default": {},
    "accumulated": {"gradient_accumulation_steps": 2, "beta": 0.1, "temperature": 0.7},
    "grpo": {"loss_type": "grpo", "mask_truncated_completions": True, "scale_rewards": "batch"},
    "dr_grpo": {"loss_type": "dr_grpo", "scale_rewards": False, "reward_weights": [2.0, 0.5]},
    "bnpo": {"loss_type": "bnpo", "entropy_coef": 0.05, "top_k": 50},
    "gdpo": {"multi_objective_aggregation": "normalize_then_sum", "shuffle_dataset": False},
    "clipped": {"num_iterations": 3, "epsilon": 0.02, "epsilon_high": 0.03, "delta": 1.05},
    "gspo": {"num_iterations": 2, "importance_sampling_level": "sequence", "epsilon": 3e-3},
    "luspo": {"num_iterations": 2, "importance_sampling_level": "sequence", "loss_type": "luspo"},
    "cispo": {"num_iterations": 2, "loss_type": "cispo", "epsilon_high": 1.02},
    "sapo": {
        "num_iterations": 2,
        "loss_type": "sapo",
        "beta": 0.1,
        "use_bias_correction_kl": False,
    },
    "held-out": {"eval_strategy": "steps", "eval_steps": 4, "num_generations_eval": 2},
}


@pytest.fixture(scope="module")
def hasty(model, write_start, tmp_path_factory):
    """An adapter on a model for which many tokens end a reply."""
    folder = tmp_path_factory.mktemp("hasty")
    base = transformers.AutoModelForCausalLM.from_pretrained(model)
    base.generation_config.eos_token_id = [2, *range(100, 130)]
    base.save_pretrained(folder / "base")
    transformers.AutoTokenizer.from_pretrained(model).save_pretrained(folder / "base")
    return write_start(str(folder / "base"), folder / "start", 0.05)


@pytest.mark.parametrize("case", GRPO_CASES)
def test_grpo(hasty, case):
    usual = {"learning_rate": 2e-3, "num_generations": 4, "max_completion_length": 10}
    settings = usual | {"max_steps": 6} | GRPO_CASES[case]
    sides = [
        trainer_of(
            *(side, "GRPO", hasty, settings, rows_of(prompts, 9), rows_of(prompts, 8, 1)),
            reward_funcs=[vowels, sometimes],
        )
        for side in (cohort.trl, trl)
    ]
    replay(*sides)
    if "accumulation" in str(settings):  # which of two equally long rows a batch has is chance
        forget(sides, "entropy", "kl")
    assert_same_training(*sides, hasty)
    if case == "clipped":
        assert any(log.get("clip_ratio/region_mean") for log in sides[0].state.log_history)


class Counter:
    def reset(self, weight, **_):
        self.total = 0
        return "." * (weight > 0.15)

    async def add(self, a: int) -> int:
        """Adds.

        Args:
            a: What.
        """
        if a == 4:
            raise ValueError("no")
        self.total += a
        return self.total

    def get_reward(self):
        return self.total


@pytest.mark.parametrize(
    "more", [{}, {"max_completion_length": 70}, {"max_tool_calling_iterations": 0}]
)
def test_grpo_with_an_environment(caller, more, tmp_path):
    merged = peft.AutoPeftModelForCausalLM.from_pretrained(caller).merge_and_unload()
    merged.save_pretrained(tmp_path / "base")
    rows = [row | {"prompt": said("user", "Go")} for row in rows_of(prompts, 4)]
    settings = {"learning_rate": 1e-4, "num_generations": 4, "max_completion_length": 150}
    seen, sides = [], []
    for side in (cohort.trl, trl):
        tokenizer = transformers.AutoTokenizer.from_pretrained(caller)
        qwen = transformers.AutoTokenizer.from_pretrained(caller)
        qwen.chat_template = trl.chat_template_utils.qwen2_5_chat_template
        if side is trl:
            tokenizer.response_template = trl.add_response_schema(qwen).response_template

        def watch(completions, prompts, **_):
            seen.append((prompts, completions))
            return [0.0] * len(prompts)

        sides.append(
            side.GRPOTrainer(
                transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "base"),
                watch,
                side.GRPOConfig("out", max_steps=2, **COMMON | settings | more),
                datasets.Dataset.from_list(rows),
                processing_class=tokenizer,
                peft_config=peft.LoraConfig(),
                environment_factory=Counter,
            )
        )
    replay(*sides)
    assert_same_logs(*(side.state.log_history for side in sides))
    assert seen[:2] == seen[2:]
    assert more or sides[0].state.log_history[0]["tools/call_frequency"] > 0.5


@pytest.fixture(scope="module")
def real_start(write_start, tmp_path_factory):
    return write_start(REAL, tmp_path_factory.mktemp("real"), 0.002)


def test_grpos_gradient_on_a_real_model(real_start):
    rows = [{"prompt": said("user", f"Name a {thing}.")} for thing in ("fruit", "bird")]
    settings = {"num_generations": 4, "max_completion_length": 24, "max_steps": 1, "beta": 0.04}
    settings |= {"max_grad_norm": 0, "save_strategy": "steps"}
    ours, theirs = (
        trainer_of(side, "GRPO", real_start, settings, rows, reward_funcs=vowels)
        for side in (cohort.trl, trl)
    )
    theirs.add_callback(gradients := Gradients())
    replay(ours, theirs)
    saved = safetensors.torch.load_file("cohort.trl/checkpoint-1/cohort_checkpoint.safetensors")
    own = {
        f"base_model.model.{key.removeprefix('mean.')}": value / (1 - ours.args.adam_beta1)
        for key, value in saved.items()
        if key.startswith("mean.")
    }
    print("distance of the gradients:", distance(own, gradients.first))
    assert distance(own, gradients.first) < 1e-3


@pytest.mark.parametrize("script", ["sft", "dpo", "grpo"])
def test_a_script_runs_under_both_imports(real_start, script):
    source = (Path(__file__).parents[1] / "scripts" / f"{script}.py").read_text()
    logs, adapters = [], []
    for package in ("cohort.trl", "trl"):
        changed = source.replace("from trl import", f"from {package} import")
        subprocess.run(
            [sys.executable, "-c", changed, REAL, real_start, f"of-{package}"], check=True
        )
        out = Path(f"of-{package}")
        logs.append(json.loads((out / "trainer_state.json").read_text())["log_history"])
        adapters.append(safetensors.torch.load_file(out / "adapter_model.safetensors"))
    if script == "grpo":
        assert [log.keys() - set(NOT_OURS) for log in logs[1]] == [log.keys() for log in logs[0]]
        assert all(value.any() for value in adapters[0].values())
        assert adapters[0].keys() == adapters[1].keys()
        return
    ours, theirs = ([log["loss"] for log in side[:5]] for side in logs)
    print("losses differ by", max(abs(a - b) for a, b in zip(ours, theirs)))
    assert ours == pytest.approx(theirs, abs=1e-3) and len(set(ours)) == 5
    assert distance(*adapters) < 1e-3


def test_a_model_that_was_changed_in_memory_is_refused(model):
    changed = transformers.AutoModelForCausalLM.from_pretrained(model)
    changed.model.norm.weight.data[3] += 1
    with pytest.raises(cohort.InputError, match="model.norm.weight differs.*save_pretrained"):
        cohort.trl.SFTTrainer(changed, train_dataset=[{"text": "a"}], peft_config=peft.LoraConfig())


def test_transformers_early_stopping(start):
    settings = {"learning_rate": 0.3, "eval_strategy": "steps", "save_strategy": "steps"}
    settings |= {"save_steps": 1, "load_best_model_at_end": True, "max_steps": 50}
    trainer = trainer_of(
        *(cohort.trl, "SFT", start, settings, rows_of(texts, 8), rows_of(texts, 8, 1)),
        callbacks=[transformers.EarlyStoppingCallback(2)],
    )
    trainer.train()
    assert trainer.state.best_global_step + 2 == trainer.state.global_step < 50
    assert trainer.evaluate()["eval_loss"] == trainer.state.best_metric
    last = trainer.state.global_step
    trainer.remove_callback(transformers.EarlyStoppingCallback)
    trainer.add_callback(transformers.EarlyStoppingCallback(2))
    trainer.args.restore_callback_states_from_checkpoint = True
    assert trainer.train(f"cohort.trl/checkpoint-{last - 1}").global_step == last


def test_dropout_raises_the_loss_as_pefts_does(model, write_start, tmp_path):
    start = Path(write_start(model, tmp_path / "start", 0.5))
    config = json.loads((start / "adapter_config.json").read_text())
    (start / "adapter_config.json").write_text(json.dumps(config | {"lora_dropout": 0.5}))
    rows = [{"text": "a quick brown fox"}]
    settings = {"learning_rate": 0, "max_steps": 400}
    found = []
    for side in (cohort.trl, trl):
        trainer = trainer_of(side, "SFT", str(start), settings, rows)
        trainer.train()
        found.append(torch.tensor([log["loss"] for log in trainer.state.log_history[:-1]]))
    ours, theirs = found
    assert abs(ours.mean() - theirs.mean()) < 4 * theirs.std() * (2 / 400) ** 0.5
    assert 0.8 < ours.std() / theirs.std() < 1.2 and theirs.std() > 0.01
