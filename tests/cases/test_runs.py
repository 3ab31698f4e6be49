"""Whole runs on the files of runs/ and models/, in which one command uses what another made."""

import json
import math
import os
import shutil
from pathlib import Path

import program
import pytest
from program import error, read_rows, results

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BASE = "HuggingFaceTB/SmolLM2-135M"  # it has no chat template, and its end token is id 0
RUNS = Path(__file__).parent / "runs"
MODELS = Path(__file__).parent / "models"
FRUIT = ["--data", RUNS / "fruit.jsonl"]
TRAIN = ["train", "--set=prompts_per_step=1"]
SFT = [*TRAIN, "--set=mode=sft"]
FIT = ["--set=lora.rank=4", "--set=learning_rate=0.002"]
GREEDY = ["--temperature", 0, "--max-tokens", 10]


def losses(run):
    return [row["loss"] for row in read_rows(run / "metrics.jsonl")]


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    run = tmp_path_factory.mktemp("sft")
    settings = ["--set=lora.rank=1", "--set=learning_rate=0.003"]
    results(*SFT, "--model", MODEL, *FRUIT, "--steps", 3, *settings, "--out", run)
    return run / "adapter"


@pytest.fixture
def copy(tmp_path, tuned):
    """The model, in a folder that may be edited."""
    home = Path(os.environ.get("HF_HOME", Path.home() / ".cache/huggingface"))
    cached = Path(os.environ.get("HF_HUB_CACHE", home / "hub")) / f"models/{MODEL}".replace(
        "/", "--"
    )
    commit = json.loads((tuned / "adapter_config.json").read_text())["revision"]
    return shutil.copytree(cached / "snapshots" / commit, tmp_path / "copy")


def test_the_reference_is_the_policy_that_the_run_starts_from(tmp_path, tuned):
    flags = ["--adapter", tuned, "--data", RUNS / "pair.jsonl", "--set=mode=dpo", "--steps", 1]
    results(*TRAIN, "--model", MODEL, *flags, "--out", tmp_path)
    assert losses(tmp_path) == [pytest.approx(math.log(2))]


@pytest.mark.parametrize("targets", [[], ["--set=lora.targets=[q_proj,v_proj,down_proj,lm_head]"]])
def test_a_base_model_learns_to_stop_and_is_merged_with_its_template(tmp_path, targets):
    flags = ["--renderer", "chatml", *FRUIT, "--steps", 40, *FIT, *targets]
    results(*SFT, "--model", BASE, *flags, "--out", tmp_path)
    assert losses(tmp_path)[-1] < 0.02
    adapted = ["--model", BASE, "--adapter", tmp_path / "adapter"]
    results("merge", *adapted, "--out", tmp_path / "merged")
    prompts = []
    for model in (adapted, [*adapted, "--renderer", "chatml"], ["--model", tmp_path / "merged"]):
        (reply,) = results("sample", *model, *FRUIT, *GREEDY)
        assert (reply["text"], reply["stop_reason"]) == ("A pear.", "stop")
        prompts.append(reply["prompt_tokens"])
    assert prompts[0] == prompts[1] == prompts[2]
    replies = results("sample", *adapted, *FRUIT, "--samples", 32, "--max-tokens", 10)
    assert sum(reply["text"] == "A pear." for reply in replies) >= 30


def test_a_reward_sees_the_think_tag_that_the_prompt_opened(tmp_path):
    data = ["--model", MODEL, "--data", RUNS / "think.jsonl"]
    results(*SFT, *data, "--renderer", "qwen3", "--steps", 15, *FIT, "--out", tmp_path)
    for renderer in ("qwen3", "qwen3-thinking"):
        flags = ["--adapter", tmp_path / "adapter", "--renderer", renderer, "--reward", "format"]
        assert results("eval", *data, *flags)[0]["accuracy"] == 1


def test_a_reward_sees_tags_that_are_special_tokens(tmp_path, copy):
    for file in (copy / "tokenizer.json", copy / "tokenizer_config.json"):
        text = file.read_text().replace("<filename>", "<think>").replace("<gh_stars>", "</think>")
        file.write_text(text)
    data = ["--model", copy, "--data", RUNS / "special-tags.jsonl"]
    targets = "--set=lora.targets=[q_proj,v_proj,down_proj,lm_head]"
    results(*SFT, *data, "--steps", 25, *FIT, targets, "--out", tmp_path / "run")
    flags = ["--adapter", tmp_path / "run/adapter", "--rows", tmp_path / "episodes"]
    assert results("eval", *data, *flags, "--reward", "format")[0]["accuracy"] == 1
    assert (
        read_rows(tmp_path / "episodes")[0]["response"] == "<think>Add.</think><answer>4</answer>"
    )


def test_equal_prompts_stay_on_one_side(tmp_path):
    flags = ["--data", RUNS / "repeated-rows.jsonl", "--steps", 0, "--set=test_fraction=0.25"]
    done = program.run(*TRAIN, "--model", MODEL, *flags, "--max-tokens", 2, "--out", tmp_path)
    tested = [line for line in done.stderr.splitlines() if line.startswith("  > ")]
    assert (len(tested), len(set(tested)), ": 8 rows" in done.stderr) == (4, 1, True)


def test_a_run_does_not_resume_on_a_replaced_file(tmp_path):
    rows = shutil.copy(RUNS / "resume-old.jsonl", tmp_path / "rows.jsonl")
    flags = ["--data", rows, "--reward", "length", "--set=shuffle=false", "--max-tokens", 2]
    results(*TRAIN, "--model", MODEL, *flags, "--steps", 2, "--out", tmp_path / "run")
    shutil.copy(RUNS / "resume-new.jsonl", rows)
    assert "--allow-new-data" in error("train", "--out", tmp_path / "run", "--resume", "--steps", 3)


def test_an_adapters_own_template_is_not_passed_over(tmp_path, tuned):
    adapter = shutil.copytree(tuned, tmp_path / "adapter")
    template = Path(shutil.copy(MODELS / "chat_template.jinja", adapter))
    adapted = ["--model", MODEL, "--adapter", adapter]
    scores = results("score", *adapted, *FRUIT)
    assert scores == results("score", *adapted, "--renderer", "chatml", *FRUIT)
    assert scores != results("score", *adapted, "--renderer", "smollm2", *FRUIT)
    results("merge", *adapted, "--out", tmp_path / "merged")
    assert (tmp_path / "merged" / template.name).read_text() == template.read_text()


def test_a_text_gets_its_beginning_token_once(tmp_path, copy):
    tokenizer = json.loads((copy / "tokenizer.json").read_text())
    tokenizer["post_processor"] = json.loads((MODELS / "post-processor.json").read_text())
    (copy / "tokenizer.json").write_text(json.dumps(tokenizer))
    begun = program.write_rows(tmp_path / "begun.jsonl", [{"text": "<|im_start|>A pear."}])
    rows = results("score", "--model", copy, "--data", MODELS / "plain-text.jsonl", "--data", begun)
    assert [row["tokens"] for row in rows] == [[1, 49, 17306, 30]] * 2


def test_an_adapter_is_refused_on_other_weights(tuned):
    flags = ["--adapter", tuned, "--data", MODELS / "plain-text.jsonl"]
    assert "was trained on other weights" in error("score", "--model", BASE, *flags)
