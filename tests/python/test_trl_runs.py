"""cohort.trl without transformers. peers/ compares it with TRL."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import cohort
import pytest
import tiny_families
from cohort import trl

LORA = trl.LoraConfig(r=4, target_modules="all-linear")
ROWS = {
    "GRPO": [{"prompt": [{"role": "user", "content": f"row {i}"}], "most": 130} for i in range(5)],
    "SFT": [{"prompt": f"row {i}", "completion": " abc" * (i + 1)} for i in range(7)],
    "DPO": [{"prompt": f"row {i}", "chosen": " yes", "rejected": " no" * i} for i in range(7)],
}
USUAL = {"learning_rate": 0.02, "logging_steps": 2, "per_device_train_batch_size": 2}
SETTINGS = {
    "GRPO": {"num_generations": 2, "max_completion_length": 6, "steps_per_generation": 2}
    | {"num_iterations": 2, "beta": 0.01, "gradient_accumulation_steps": 3},
    "SFT": {"gradient_accumulation_steps": 2, "num_train_epochs": 4},
    "DPO": {"disable_dropout": False},
}


def low(completion_ids, most, **_):
    return [sum(token < m for token in ids) / 6 for ids, m in zip(completion_ids, most)]


def make(kind, model, out="out", settings=None, **more):
    args = getattr(trl, f"{kind}Config")(out, **USUAL | SETTINGS[kind] | (settings or {}))
    lora = LORA if kind == "GRPO" else trl.LoraConfig(lora_dropout=0.2)
    given = {"train_dataset": ROWS[kind], "peft_config": lora}
    given |= {"reward_funcs": low} if kind == "GRPO" else {}
    return getattr(trl, f"{kind}Trainer")(model, args=args, **given | more)


def result(trainer):
    trainer.save_model("saved")
    logs = [log for log in trainer.state.log_history if "loss" in log]
    logs = [{key: log[key] for key in log if key != "step_time"} for log in logs]
    return Path("saved/adapter_model.safetensors").read_bytes(), logs


class At(trl.TrainerCallback):
    def __init__(self, event, step, action):
        setattr(self, event, lambda _, state, *given, **__: state.global_step == step and action())


def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


class Endless:
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return iter(self.rows)


@pytest.mark.parametrize("kind", ROWS)
@pytest.mark.parametrize("streams", [False, True])
def test_ctrl_c_saves_and_a_resumed_run_has_the_same_bits(model, kind, streams):
    settings = {"max_steps": 7, "shuffle_dataset": False} if streams else {}
    settings = {"max_steps": 7} if streams and kind == "DPO" else settings
    data = {"train_dataset": Endless(ROWS[kind])} if streams else {}
    whole = make(kind, model, "whole", settings | {"threads": 1}, **data)
    whole.train()
    assert whole.state.epoch > 1
    for step, event in enumerate(
        ["on_pre_optimizer_step", "on_step_begin"] * 2 + ["on_step_begin"], 1
    ):
        trainer = make(kind, model, "parts", settings, callbacks=[At(event, step, ctrl_c)], **data)
        with pytest.raises(KeyboardInterrupt):
            trainer.train(resume_from_checkpoint=step > 1)
        assert Path(f"parts/checkpoint-{step}").is_dir()
    trainer = make(kind, model, "parts", settings, **data)
    trainer.train(resume_from_checkpoint="parts/checkpoint-5")
    assert result(trainer) == result(whole)


def test_grpo_learns_and_the_adapter_serves_the_library(model):
    settings = {"num_generations": 8, "per_device_train_batch_size": 8, "num_iterations": 1}
    settings |= {"max_steps": 30, "gradient_accumulation_steps": 2, "lr_scheduler_type": "constant"}
    trainer = make("GRPO", model, settings=settings, eval_dataset={"own": ROWS["GRPO"]})
    before = trainer.evaluate()["eval_own_reward"]
    trainer.train()
    assert trainer.evaluate()["eval_own_reward"] > before + 0.2
    [replies] = cohort.Model(model, "out/checkpoint-30").sample(["row 1"], 16, max_tokens=6)
    assert sum(low([one.tokens for one in replies], [130] * 16)) / 16 > before + 0.2


def test_a_rewards_exception_keeps_its_traceback_and_the_steps_before(model):
    async def broken(trainer_state, completions, **_):
        return [1 / (3 - trainer_state.global_step)] * len(completions)

    with pytest.raises(ZeroDivisionError) as caught:
        make("GRPO", model, reward_funcs=[low, broken]).train()
    assert caught.traceback[-1].name == "broken" and Path("out/checkpoint-3").is_dir()


def test_checkpoints_are_pruned_and_the_best_is_kept(model):
    settings = {"save_steps": 1, "eval_strategy": "steps", "eval_steps": 1, "save_total_limit": 2}
    settings |= {"load_best_model_at_end": True, "learning_rate": 0.1}
    trainer = make("SFT", model, settings=settings, eval_dataset=[{"text": "XYZ"}])
    trainer.train()
    best = trainer.state.best_global_step
    assert sorted(os.listdir("out")) == [f"checkpoint-{best}", "checkpoint-8"]
    assert trainer.evaluate()["eval_loss"] == trainer.state.best_metric
    again = make("SFT", f"out/checkpoint-{best}", peft_config=None, eval_dataset=[{"text": "XYZ"}])
    assert again.evaluate()["eval_loss"] == trainer.state.best_metric
    assert again.policy.dropout == 0.2


def test_a_stored_checkpoint_resumes(model):
    stored = Path(__file__).parents[1] / "stored/python-1/checkpoint-1"
    resumed, whole = (make("GRPO", model, settings={"bf16": False, "max_steps": 2}) for _ in "ab")
    resumed.train(resume_from_checkpoint=stored)
    whole.train()
    assert result(resumed)[1] == [pytest.approx(log, abs=1e-4) for log in result(whole)[1]]


def test_tools_answer_and_their_tokens_are_not_trained(caller, capsys):
    def add(a: int) -> str:
        """Adds.

        Args:
            a: What.
        """
        return {1: "2\x1b"}[a % 2]

    def watch(completions, log_extra, **_):
        log_extra("turns", [len(one) for one in completions])
        return [len(one[0]) for one in completions]

    settings = {"max_completion_length": 200, "max_steps": 1, "logging_steps": 1}
    args = trl.GRPOConfig("out", per_device_train_batch_size=16, log_completions=True, **settings)
    rows = [{"prompt": [{"role": "user", "content": "Go"}]}] * 2
    trainer = trl.GRPOTrainer(caller, watch, args, rows, tools=[add])
    trainer.train()
    lines = Path("out/completions/completions_00001.jsonl").read_text().splitlines()
    talks = [row["completion"] for row in map(json.loads, lines) if row["turns"] == 3]
    answers = {talk[1]["content"] for talk in talks}
    assert answers == {"2\x1b", "{'error': '0'}"}
    log = trainer.state.log_history[0]
    assert 0 < log["tools/failure_frequency"] < 1 and log["completions/min_length"] < 70
    assert "\x1b" not in capsys.readouterr().out


class Own(trl.SFTTrainer):
    def compute_loss(self):
        pass


@pytest.mark.parametrize(
    "kind, settings, more, cause",
    [
        ("GRPO", {}, {"peft_config": None}, r"\n    peft_config=LoraConfig\(r=16"),
        ("GRPO", {"top_entropy_quantile": 0.2}, {}, "top_entropy_quantile=0.2 changes the result"),
        ("GRPO", {"loss_type": "vespo"}, {}, "loss_type='vespo'"),
        ("GRPO", {"generation_kwargs": {"num_beams": 2}}, {}, "num_beams"),
        ("GRPO", {"num_generation": 2}, {}, "did you mean num_generations"),
        ("GRPO", {"num_generations": 3}, {}, "a multiple of num_generations"),
        ("GRPO", {"reward_weights": [1, 2]}, {}, "2 reward_weights for 1"),
        ("GRPO", {}, {"peft_config": trl.LoraConfig(lora_dropout=0.1)}, "disable_dropout=True"),
        ("GRPO", {}, {"reward_funcs": "a/model"}, "a reward model"),
        ("GRPO", {}, {"reward_funcs": lambda **_: [1]}, "gave 1 values for 4"),
        ("GRPO", {}, {"rollout_func": low}, "rollout_func"),
        ("GRPO", {}, {"train_dataset": ROWS["GRPO"][:1]}, "too few"),
        ("GRPO", {}, {"train_dataset": [{"question": "a"}] * 2}, "the columns are question"),
        ("SFT", {"neftune_noise_alpha": 5}, {}, "neftune_noise_alpha"),
        ("SFT", {"loss_type": "dft"}, {}, "dft"),
        ("SFT", {}, {"out": __file__}, "output_dir cannot be written"),
        ("SFT", {}, {"peft_config": {"lora_dropout": "n/a"}}, "lora_dropout is 'n/a'"),
        ("SFT", {"optim": "sgd"}, {}, "optim='sgd'"),
        ("SFT", {"report_to": "comet_ml"}, {}, "comet_ml"),
        ("SFT", {"model_init_kwargs": {"rope_theta": 1}}, {}, "rope_theta"),
        ("SFT", {"eval_strategy": "epoch"}, {}, "eval_dataset"),
        ("SFT", {}, {"peft_config": {"use_dora": True}}, "use_dora"),
        ("SFT", {}, {"peft_config": {"init_lora_weights": "gaussian"}}, "init_lora_weights"),
        ("SFT", {}, {"train_dataset": {"train": []}}, "one split"),
        ("SFT", {}, {"train_dataset": [{"text": "a"}, {"text": None}]}, r"train_dataset\[1\]"),
        ("SFT", {}, {"train_dataset": [{"text": "a", "image": b"1"}]}, "an image"),
        ("SFT", {}, {"train_dataset": [{"input_ids": [1, 2], "labels": [1, 3]}]}, "a label"),
        ("SFT", {}, {"data_collator": list}, "data_collator"),
        ("DPO", {"loss_type": "ipo"}, {}, "ipo"),
        ("DPO", {}, {"ref_model": "other"}, "ref_model"),
    ],
)
def test_what_we_lack_is_refused_by_name(model, kind, settings, more, cause):
    with pytest.raises(cohort.InputError, match=cause):
        make(kind, model, settings=settings, **more).train()
    assert not list(Path().glob("out/*"))


def test_a_hook_a_later_change_and_another_batch_size_are_refused(model):
    with pytest.raises(cohort.InputError, match="compute_loss"):
        Own(model, train_dataset=ROWS["SFT"], peft_config=LORA)
    args = trl.SFTConfig()
    args.label_smoothing_factor = 0.1
    with pytest.raises(cohort.InputError, match="label_smoothing_factor"):
        trl.SFTTrainer(model, args, train_dataset=ROWS["SFT"], peft_config=LORA)
    make("SFT", model).train()
    with pytest.raises(cohort.InputError, match="batch_size = 2, which is now 3"):
        make("SFT", model, settings={"per_device_train_batch_size": 3}).train(True)


def test_what_a_script_changes_later_is_followed_or_refused(model):
    changed, plain = make("SFT", model, train_dataset=[{"text": "other"}]), make("SFT", model)
    changed.train_dataset = ROWS["SFT"]
    changed.train(), plain.train()
    before = result(plain)
    assert result(changed) == before
    with pytest.raises(cohort.InputError, match="setting trainer.data_collator"):
        plain.data_collator = list
    other = make("SFT", model, peft_config=trl.LoraConfig(lora_alpha=64))
    untrained = result(other)
    with pytest.raises(cohort.InputError, match="lora_alpha = 8, which is now 64"):
        other.train(True)
    assert result(other) == untrained
    plain.args.optim = "sgd"
    with pytest.raises(cohort.InputError, match="optim"):
        plain.train()

    changed, plain = make("GRPO", model), make("GRPO", model)
    changed.args.temperature = 0.1  # which TRL does not read again
    changed.train(), plain.train()
    assert result(changed) == result(plain)


@pytest.mark.parametrize("event", ["on_step_end", "on_log", "on_evaluate", "on_epoch_end"])
@pytest.mark.parametrize("strategy", ["steps", "epoch"])
@pytest.mark.parametrize("step", [2, 8])
def test_what_was_due_at_ctrl_c_is_done_on_resuming(model, event, strategy, step):
    settings = {"eval_strategy": strategy, "save_strategy": strategy, "save_steps": 2}
    settings |= {"load_best_model_at_end": True, "learning_rate": 0.1}
    data = {"settings": settings, "eval_dataset": [{"text": "XYZ"}]}
    whole = make("SFT", model, "whole", **data)
    whole.train()
    with pytest.raises(KeyboardInterrupt):
        make("SFT", model, callbacks=[At(event, step, ctrl_c)], **data).train()
    resumed = make("SFT", model, **data)
    resumed.train(True)
    assert result(resumed) == result(whole)
    for trainer in (whole, resumed):
        tested = {log["step"] for log in trainer.state.log_history if "eval_loss" in log}
        assert tested == {2, 4, 6, 8}


def test_what_the_models_files_would_make_trl_do_is_refused(model, tmp_path):
    noisy = shutil.copytree(model, tmp_path / "noisy")
    config = json.loads((noisy / "config.json").read_text()) | {"attention_dropout": 0.1}
    (noisy / "config.json").write_text(json.dumps(config))
    (noisy / "generation_config.json").write_text('{"suppress_tokens": [5]}')
    settings = {}
    for cause, remedy in {
        "attention_dropout": "model_init_kwargs",
        "suppress_tokens": "generation_kwargs",
    }.items():
        with pytest.raises(cohort.InputError, match=f"{cause}.*{remedy}"):
            make("GRPO", noisy, settings=settings)
        settings[remedy] = {cause: None}
    make("GRPO", noisy, settings=settings)


def test_the_routers_loss_is_refused_until_it_is_turned_off(tmp_path):
    model = str(tiny_families.write_model(tmp_path / "model", "qwen3-moe"))
    with pytest.raises(cohort.InputError, match="router_aux_loss_coef=0"):
        make("SFT", model)
    assert make("SFT", model, settings={"router_aux_loss_coef": 0}).train().global_step == 8


def test_what_only_tunes_trls_speed_changes_nothing(model):
    inert = {"use_vllm": True, "gradient_checkpointing": True, "optim": "adamw_8bit"}
    plain, tuned = make("GRPO", model), make("GRPO", model, settings=inert)
    plain.train(), tuned.train()
    assert result(plain) == result(tuned)


def test_the_manuals_examples_run():
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(blocks) > 2
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], check=True)
    assert Path("short/adapter_model.safetensors").is_file()


def test_a_repetition_penalty_reaches_the_sampler(model):
    def replies(**settings):
        seen = []

        def note(completion_ids, **_):
            seen.extend(completion_ids)
            return [0] * len(completion_ids)

        make("GRPO", model, settings={"max_steps": 1} | settings, reward_funcs=note).train()
        return seen

    penalised = replies(repetition_penalty=0.1)
    assert replies() != penalised == replies(generation_kwargs={"repetition_penalty": 0.1})
