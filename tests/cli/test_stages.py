"""What a configuration can select in `cohort train`, and `eval` and `grade`."""

import json
import math
import re
import sys
from pathlib import Path

import program
import pytest
import tiny_models
from program import error, read_rows, results, weights, write_rows


def trained(train, folder, *settings, steps=3):
    results(*train, folder, "--steps", steps, *(f"--set={setting}" for setting in settings))
    return read_rows(folder / "metrics.jsonl")


def choices(train, folder, setting):
    """The names that the program says it knows."""
    return error(*train, folder, "--set", setting).split("choose from ")[1].strip().split(", ")


def test_every_estimator_loss_and_operator_trains(tmp_path, model, train):
    teacher = tiny_models.write_model(tmp_path / "teacher", "qwen2")
    options = {
        "gdpo": ":weight.regex=1",
        "dro": ":beta=0.1",
        "pad_steps": ":steps=2",
        "pad_to_multiple": ":multiple=5",
        "overlong_penalty": ":max_length=8,buffer=4",
        "shape_reward": ":key=regex",
        "dapo_filter": ":threshold=0.3",
        "reject": ":high=2",
    }
    extras = {
        "on_policy_distill": [f"teacher={teacher}"],
        "gigpo": ["step_wise=true"],
        "mask_truncated": ["stop_strings=[a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p]"],
    }
    rewards = ["reward=math", "rewards=['regex:[a-f]', '0.1 * regex:[0-9]']"]
    common = [*rewards, "reuse_activations=false"]  # so that the gap covers every row
    estimators = choices(train, tmp_path / "none", "advantage=?")
    losses = set(choices(train, tmp_path / "none", "loss=?")) - {"dpo"}
    operators = set(choices(train, tmp_path / "none", "operators=[none]")) - set(estimators)
    assert min(len(estimators), len(losses), len(operators)) >= 10
    for form, names in [
        ("advantage={}", estimators),
        ("loss={}", losses),
        ("operators=[{}]", operators),
    ]:
        for name in names:
            setting = form.format(name + options.get(name, ""))
            metrics = trained(train, tmp_path / name, setting, *common, *extras.get(name, []))
            assert any(row["updated"] for row in metrics), name
            assert all(row["logprob_gap_max"] == 0 for row in metrics), name


def test_placeholders_change_no_bit_of_a_run(tmp_path, train):
    common = ["step_wise=true", "advantage=step_wise_grpo", "aggregation=seq_mean_token_mean"]
    trained(train, tmp_path / "plain", *common)
    trained(train, tmp_path / "padded", *common, "operators=['pad_steps:steps=3']")
    assert weights(tmp_path / "padded") == weights(tmp_path / "plain")


def test_kl_holds_the_policy_near_the_base_and_later_updates_clip(tmp_path, train):
    loose = trained(train, tmp_path / "loose", "kl=k2:coefficient=0.0001", steps=20)
    tight = trained(train, tmp_path / "tight", "kl=k2:coefficient=10", steps=20)
    assert loose[0]["kl"] == 0 < 3 * tight[-1]["kl"] < loose[-1]["kl"]
    assert all(row["clip_fraction"] == 0 for row in loose)
    assert trained(train, tmp_path / "again", "updates_per_rollout=3")[-1]["clip_fraction"] > 0


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        ("constant:warmup=2", [0.5, 1, 1, 1, 1, 1]),
        ("linear:steps=4,floor=0.2", [1, 0.8, 0.6, 0.4, 0.2, 0.2]),
        ("cosine:steps=4,warmup=1", [1, 1, 0.75, 0.25, 0, 0]),
    ],
)
def test_schedules(tmp_path, train, schedule, factors):
    metrics = trained(train, tmp_path / "run", f"schedule={schedule}", steps=6)
    assert [row["learning_rate"] / 0.02 for row in metrics] == pytest.approx(factors)


def test_groups_without_signal_are_resampled_and_warned_of(tmp_path, train):
    flags = ["--steps", 3, "--set", "resample_rounds=2", "--set", "truncated_reward=0"]
    done = program.run(*train, tmp_path / "run", *flags, "--set=reward=regex:never said")
    assert [row["episodes"] for row in read_rows(tmp_path / "run" / "metrics.jsonl")] == [96] * 3
    for text in (done.stderr, (tmp_path / "run" / "report.html").read_text()):
        assert "nothing is learned" in text and "cut off at the length limit" in text
    assert trained(train, tmp_path / "lively", "resample_rounds=2")[-1]["episodes"] == 32


@pytest.mark.parametrize(
    "fault", ["time.sleep(60)", "sys.exit(1)", "print('?', flush=True); continue"]
)
def test_a_broken_reward_costs_its_episodes_and_not_the_run(tmp_path, train, fault):
    script = tmp_path / "reward.py"
    broken = f"    if row['prompt'] == 'row 3':\n        {fault}\n    reward ="
    script.write_text("import time\n" + script.read_text().replace("    reward =", broken))
    settings = ["group_size=2", "prompts_per_step=7", "timeout_seconds=2"]
    (step,) = trained(train, tmp_path / "run", *settings, steps=1)
    assert (step["missing_rewards"], step["updated"]) == (2, True)


def test_a_reward_that_never_works_stops_the_run(tmp_path, train):
    done = program.run(*train, tmp_path / "run", "--set=reward=math")
    assert done.returncode == 2
    assert re.search("no episode got a reward in the last 3 rollouts: .*answer", done.stderr)


def test_sft_learns_replies_and_tests_along_the_way(tmp_path, train):
    rows = [{"question": f"q{i}", "output": "yes", "answer": "yes"} for i in range(20)]
    data = write_rows(tmp_path / "sft.jsonl", [*rows, {"question": "long" * 9, "output": "no"}])
    settings = ["mode=sft", f"data={data}", "test_fraction=0.2", "reward=exact", "eval_every=20"]
    settings += ["max_prompt_tokens=30", "lora.targets=[q_proj, v_proj, down_proj, lm_head]"]
    trained(train, tmp_path / "run", *settings, steps=50)
    tests = read_rows(tmp_path / "run" / "tests.jsonl")
    assert [row["step"] for row in tests] == [0, 20, 40, 50]
    assert (tests[0]["accuracy"], tests[-1]["accuracy"]) == (0, 1)
    assert tests[-1]["test_nll"] < 0.1 * tests[0]["test_nll"]
    report = (tmp_path / "run" / "report.html").read_text()
    assert "line 21 (its prompt has" in report and "<mark>yes" in report
    assert list((tmp_path / "run" / "tensorboard").glob("events.out.tfevents.*"))


def test_dpo_starts_at_log_two_and_learns_the_preference(tmp_path, train):
    rows = [{"prompt": f"q{i}", "chosen": "long yes", "rejected": "no"} for i in range(20)]
    data = write_rows(tmp_path / "pairs.jsonl", rows)
    settings = ["mode=dpo", f"data={data}", "test_fraction=0.2", "micro_batch_tokens=1"]
    metrics = trained(train, tmp_path / "run", *settings, steps=20)
    assert metrics[0]["loss"] == pytest.approx(math.log(2))
    before, after = read_rows(tmp_path / "run" / "tests.jsonl")
    assert (before["test_chosen_share"], after["test_chosen_share"]) == (0, 1)


def test_files_as_people_save_them_give_the_same_adapter(tmp_path, train):
    clean = write_rows(
        tmp_path / "clean.jsonl", [{"prompt": f"é{i}", "answer": i} for i in range(9)]
    )
    trained(train, tmp_path / "clean", f"data={clean}", "reward=math", "group_size=32")
    saved = tmp_path / "saved.csv"
    lines = ["My sums;", "", "Question;ANSWER", *(f"é{i};{i}" for i in range(9)), ";"]
    saved.write_bytes("\r\n".join(lines).encode("utf-16"))
    train[1].write_bytes(
        train[1].read_text().replace("\n", "\r\n").replace("8", '"8"').encode("utf-16")
    )
    metrics = trained(train, tmp_path / "saved", f"data={saved}", "reward=math", "group_size=32")
    assert any(row["updated"] for row in metrics)
    assert weights(tmp_path / "saved") == weights(tmp_path / "clean")


def test_eval_gives_accuracy_pass_at_k_and_each_row(tmp_path, model):
    data = write_rows(tmp_path / "rows.jsonl", [{"tokens": [i]} for i in range(3, 33)])
    common = ["--model", model, "--data", data, "--max-tokens", 4]
    replies = results("sample", *common, "--temperature", 0)
    right = [bool(re.search("[a-z]", reply["text"])) for reply in replies]
    flags = ["eval", *common, "--reward", "regex:[a-z]"]
    (line,) = results(*flags, "--rows", tmp_path / "each.jsonl")
    assert (line["accuracy"], line["count"]) == (pytest.approx(sum(right) / 30), 30)
    assert 0 < line["accuracy_low"] < line["accuracy"] < line["accuracy_high"] < 1
    each = (tmp_path / "each.jsonl").read_text().split("\n")[:-1]
    assert [json.loads(row)["reward"] for row in each] == right
    (line,) = results(*flags, "--set", "eval_samples=4", "--set", "eval_temperature=1")
    assert line["pass@1"] < line["pass@2"] < line["pass@4"]


def test_grade_scores_each_row_and_never_takes_a_failure_for_zero(tmp_path):
    rows = [{"response": "**73**", "answer": 73}, {"response": "12:00", "answer": "1:00"}]
    data = write_rows(tmp_path / "rows.jsonl", rows)
    assert [row["reward"] for row in results("grade", "--reward", "math", "--data", data)] == [1, 0]
    failing = f"exec:{sys.executable} -c pass"
    assert [row["reward"] for row in results("grade", "--reward", failing, "--data", data)] == [
        None
    ] * 2


@pytest.mark.parametrize(
    "recipe",
    sorted((Path(__file__).parents[2] / "examples/recipes").glob("*.yaml")),
    ids=lambda path: path.stem,
)
def test_each_recipe_takes_a_step_on_its_own_data(tmp_path, model, recipe_data, recipe):
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 2000}))
    gsm8k = write_rows(
        tmp_path / "gsm8k.jsonl", [{"question": "1 + 1?", "answer": "So 2.\n#### 2"}]
    )
    files = dict(re.findall(r"^(\w*data): build/recipes/(.*)", recipe.read_text(), re.MULTILINE))
    settings = [f"{key}={recipe_data / name}" for key, name in files.items()]
    settings = settings or [f"data={gsm8k}", f"test_data={gsm8k}"]  # in the place of the hub's
    settings += ["renderer=chatml", "max_rows=8", "max_test_rows=2", "max_tokens=4"]
    (step,) = trained(
        ["train", recipe, "--model", model, "--out"], tmp_path / "run", *settings, steps=1
    )
    assert math.isfinite(step["loss"])
