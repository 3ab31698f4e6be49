"""cohort.trl with the objects of transformers, PEFT and TRL that scripts hold."""

import dataclasses
import json
from pathlib import Path

import cohort
import peft
import pytest
import tiny_families
import torch
import transformers
import trl
from cohort.trl import DPOConfig, DPOTrainer, GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

TEXTS = [{"text": "a quick brown fox"}]
USUAL = {"max_steps": 3, "learning_rate": 0.01, "bf16": False}


def sft(model, **more):
    more = {"peft_config": peft.LoraConfig(task_type="CAUSAL_LM")} | more
    return SFTTrainer(model, SFTConfig(**USUAL), train_dataset=TEXTS, eval_dataset=TEXTS, **more)


def loss_of(model, trainer):
    ids = torch.tensor([trainer.policy.text.encode(trainer.policy.text.ended(TEXTS[0]["text"]))])
    return pytest.approx(model(ids, labels=ids).loss.item(), abs=1e-4)


def test_one_model_through_two_trainers(model):
    first = sft(model)
    first.train()
    assert first.evaluate()["eval_loss"] == loss_of(first.model, first)
    pairs = [{"prompt": "a", "chosen": " quick", "rejected": " slow"}]
    second = DPOTrainer(first.model, args=DPOConfig(**USUAL), train_dataset=pairs)
    second.train()
    after = loss_of(second.model, first)
    assert first.model is second.model and first.evaluate()["eval_loss"] == after
    merged = first.model.merge_and_unload()
    assert first.evaluate()["eval_loss"] == loss_of(merged, first)
    assert first.evaluate()["eval_loss"] == loss_of(first.model, first)


def test_trainer_model_names_the_hub_and_not_the_cache():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    sft(name).model.save_pretrained("saved")
    config = json.loads(Path("saved/adapter_config.json").read_text())
    assert config["base_model_name_or_path"] == name


@pytest.mark.parametrize("family", ["qwen3.5", "gemma3-multimodal", "phi3"])
def test_an_adapter_loads_back_into_the_class_that_the_script_had(model, tmp_path, family):
    def base():
        return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")

    folder = tiny_families.write_model(tmp_path / "model", family)
    lora = peft.LoraConfig(target_modules="all-linear", task_type="CAUSAL_LM")
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    trainer = sft(base(), peft_config=lora, processing_class=tokenizer)
    trainer.train()
    trainer.save_model("saved")
    loaded = peft.PeftModel.from_pretrained(base(), "saved")
    assert trainer.evaluate()["eval_loss"] == loss_of(loaded, trainer)


@pytest.mark.parametrize("name, trainable", [("lora_A", False), ("model.norm", True)])
def test_other_trainable_weights_are_refused(start, name, trainable):
    model = peft.AutoPeftModelForCausalLM.from_pretrained(start, is_trainable=True)
    for key, value in model.named_parameters():
        if name in key:
            value.requires_grad = trainable
    with pytest.raises(cohort.InputError, match=f"{name}.*requires_grad={trainable}"):
        sft(model, peft_config=None)


def test_a_loaded_models_end_tokens_end_its_completions(model):
    loaded = transformers.AutoModelForCausalLM.from_pretrained(model)
    loaded.config.eos_token_id = loaded.generation_config.eos_token_id = list(range(259))
    trainer = GRPOTrainer(
        loaded,
        lambda prompts, **_: [0] * len(prompts),
        GRPOConfig(max_steps=1, logging_steps=1),
        [{"prompt": "a"}],
        peft_config=peft.LoraConfig(),
    )
    trainer.train()
    assert trainer.state.log_history[0]["completions/max_length"] == 1


@pytest.mark.parametrize("config", [GRPOConfig, SFTConfig, DPOConfig])
def test_trls_parser_and_a_subclass(config):
    flags = """--dataset_name rows --learning_rate 0.5 --gradient_checkpointing 1 --report_to wandb
        --hub_token secret --lr_scheduler_type cosine --lr_scheduler_kwargs {"num_cycles":2}"""
    own = dataclasses.make_dataclass("Own", [("extra", int, 3)], bases=(config,))
    for kind in (config, own):
        parser = trl.TrlParser((trl.ScriptArguments, kind, trl.ModelConfig))
        _, args, _ = parser.parse_args_and_config(flags.split())
        assert (args.learning_rate, args.gradient_checkpointing) == (0.5, True)
        assert (args.report_to, args.lr_scheduler_kwargs) == (["wandb"], {"num_cycles": 2})
        assert "secret" not in f"{args} {args.to_dict()}"


def test_a_loss_goes_back_into_pytorch():
    weights = torch.randn(3, 4, requires_grad=True)
    logprobs, advantages = weights.log_softmax(1), torch.randn(3, 1)
    found = cohort.loss(logprobs, "policy_gradient", advantages=advantages, aggregation="token_sum")
    [expected] = torch.autograd.grad(-(advantages * logprobs).sum(), weights, retain_graph=True)
    logprobs.backward(torch.from_dlpack(found.gradient))
    torch.testing.assert_close(weights.grad, expected)
