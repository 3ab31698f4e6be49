"""Short forms of the cookbook's recipes, and eval-protocol, on the real model and on Qwen3.5."""

import asyncio
import json
from functools import partial

import tinker
import tiny_families
from recipes import CONVERSATIONS, run_recipe
from serving import REAL, Server


def test_math_rl_and_its_resume(real, tmp_path):
    flags = {"groups_per_batch": 1, "group_size": 4, "lora_rank": 4, "learning_rate": 1e-3}
    run_recipe(real, "math_rl", tmp_path, max_steps=1, **flags)
    steps = run_recipe(real, "math_rl", tmp_path, max_steps=2, **flags)
    assert [step["step"] for step in steps] == [0, 1]
    assert [step["optim/kl_sample_train_v1"] for step in steps] == [0, 0]
    assert "POST /api/v1/load_weights 200" in real.log.read_text()


def test_chat_sl(real, tmp_path):
    flags = {"batch_size": 2, "max_length": 96, "lora_rank": 4, "max_steps": 2}
    steps = run_recipe(real, "chat_sl", tmp_path, dataset=CONVERSATIONS, **flags)
    assert len(steps) == 2 and all(0 < step["train_mean_nll"] < 10 for step in steps)


def test_guess_number(real, tmp_path):
    flags = {"batch_size": 1, "group_size": 1, "max_tokens": 2, "max_steps": 1}
    [step] = run_recipe(real, "multiplayer_rl.guess_number", tmp_path, **flags)
    assert step["optim/kl_sample_train_v1"] == 0


def test_math_rl_on_qwen35_with_the_renderer_that_the_cookbook_chooses(tmp_path, monkeypatch):
    from tinker_cookbook import model_info

    name = "Qwen/Qwen3.5-4B"
    assert model_info.get_recommended_renderer_name(name) == "qwen3_5"
    monkeypatch.chdir(tmp_path)  # where the cookbook finds a tokenizer under that name
    folder = tiny_families.write_model(tmp_path / name, "qwen3.5")
    config = json.loads((folder / "config.json").read_text())
    config["text_config"]["max_position_embeddings"] = 1024  # it has a token for each byte
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    for number, mark in enumerate(["<think>", "</think>"], len(tokenizer["model"]["vocab"])):
        added = {"id": number, "content": mark, "special": False}
        tokenizer["added_tokens"].append(tokenizer["added_tokens"][0] | added)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    with Server(tmp_path, models=[{"model": str(folder), "name": name}]) as server:
        flags = {"groups_per_batch": 2, "group_size": 4, "lora_rank": 4, "max_steps": 2}
        flags |= {"model_name": name}
        steps = run_recipe(server, "math_rl", tmp_path / "log", renderer_name="qwen3_5", **flags)
    assert [step["optim/kl_sample_train_v1"] for step in steps] == [0, 0]


def test_eval_protocol(real, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # it keeps a log beside its caller
    monkeypatch.setenv("HOME", str(tmp_path))
    from eval_protocol.integrations import tinker_cookbook as integration
    from eval_protocol.integrations.tinker_rollout_processor import TinkerRolloutProcessor
    from eval_protocol.models import EvaluateResult, EvaluationRow, Message
    from tinker_cookbook.recipes.math_rl.arithmetic_env import ArithmeticEnv
    from tinker_cookbook.rl import train
    from tinker_cookbook.rl.problem_env import ProblemGroupBuilder

    class Sums:
        def get_evaluation_rows(self, split, limit):
            for n in (1, 2):
                yield EvaluationRow(
                    messages=[Message(role="user", content=f"What is {n} + 1?")], ground_truth=n
                )

    def to_group(row, size, renderer, prefix):
        return ProblemGroupBuilder(partial(ArithmeticEnv, row.ground_truth, 1, renderer), size)

    replies = []

    def grade(row):
        replies.append(row.messages[-1].content)
        row.evaluation_result = EvaluateResult(score=float(bool(replies[-1])))
        return row

    def evaluator():
        rows = list(Sums().get_evaluation_rows("test", 2))
        return integration.EvalProtocolEvaluator(
            rows, grade, TinkerRolloutProcessor, REAL, "qwen3_instruct", 8
        )

    dataset = integration.create_eval_protocol_dataset_builder(Sums, to_group)(
        batch_size=2, model_name_for_tokenizer=REAL, renderer_name="qwen3_instruct", group_size=2
    )
    config = train.Config(
        learning_rate=1e-4,
        dataset_builder=dataset,
        model_name=REAL,
        recipe_name="sums",
        max_tokens=4,
        lora_rank=4,
        log_path=str(tmp_path / "log"),
        base_url=real.url,
        evaluator_builders=[evaluator],
    )
    asyncio.run(train.main(config))
    assert len(replies) >= 2 and all(replies)
    runs = (
        tinker.ServiceClient(base_url=real.url).create_rest_client().list_training_runs().result()
    )
    assert runs.training_runs[0].last_checkpoint.checkpoint_id == "weights/final"
