"""What a run shows of itself: curves of each reward, groups, reports and the model card."""

import re
import statistics

import program
import pytest

TWO = ["--reward", "0.5 * regex:[a-m]"]


def test_each_reward_has_its_curve_and_each_group_its_advantages(tmp_path, train):
    out = tmp_path / "run"
    done = program.run(*train, out, *TWO, "--steps", 3, "--test-data", tmp_path / "rows.jsonl")
    assert re.search(r"step +1/3 .* \d+ s left", done.stderr), done.stderr
    groups = program.read_rows(out / "rollouts.jsonl")
    assert [group["step"] for group in groups] == [1] * 4 + [2] * 4 + [3] * 4
    for group in groups:
        number = int(group["source"].rpartition(" ")[2])
        assert f"row {number - 1}<|im_end|>" in group["prompt"]
        rewards = [reply["reward"] for reply in group["replies"]]
        mean, spread = statistics.mean(rewards), statistics.stdev(rewards)
        for reply in group["replies"]:
            assert reply["reward"] == reply["parts"]["exec"] + 0.5 * reply["parts"]["regex"]
            assert reply["parts"]["regex"] == bool(re.search("[a-m]", reply["response"]))
            wanted = (reply["reward"] - mean) / (spread + 1e-6)
            assert reply["advantage"] == pytest.approx(wanted, abs=1e-5)
    for step in program.read_rows(out / "metrics.jsonl"):
        replies = [r for group in groups if group["step"] == step["step"] for r in group["replies"]]
        assert step["reward_std"] == pytest.approx(statistics.stdev(r["reward"] for r in replies))
        for name in ("exec", "regex"):
            values = [reply["parts"][name] for reply in replies]
            assert step[f"rewards/{name}/mean"] == pytest.approx(statistics.mean(values))
            assert step[f"rewards/{name}/std"] == pytest.approx(statistics.stdev(values))
    test = program.read_rows(out / "tests.jsonl")[-1]
    parts = test["test_rewards/exec/mean"] + 0.5 * test["test_rewards/regex/mean"]
    assert test["test_reward_mean"] == pytest.approx(parts)
    page = (out / "report.html").read_text()
    assert 'aria-label="regex"' in page and page.count('<div class="reply') == 3 * 8


def test_eval_and_grade_give_the_parts(tmp_path, model):
    rows = [{"prompt": "a", "response": text, "answer": "4"} for text in ("4", "4 a", "b 5")]
    flags = ["--data", program.write_rows(tmp_path / "rows.jsonl", rows)]
    flags += ["--reward", "exact", "--reward", "2 * regex:[a-m]"]
    assert [row["parts"] for row in program.results("grade", *flags)] == [
        {"exact": 1, "regex": 0},
        {"exact": 0, "regex": 1},
        {"exact": 0, "regex": 1},
    ]
    assert re.search(
        r"reward_std 0\.577.*\n  exact: mean 0\.333", program.run("grade", *flags).stderr
    )

    flags += ["--model", model, "--renderer=chatml", "--max-tokens=6", "--rows", tmp_path / "out"]
    [found] = program.results("eval", *flags, "--set=eval_samples=8", "--set=eval_temperature=1")
    played = program.read_rows(tmp_path / "out")
    assert 0 < found["rewards/regex/mean"] < 1
    assert found["rewards/regex/mean"] == pytest.approx(
        statistics.mean(row["parts"]["regex"] for row in played)
    )
    assert found["reward_std"] == pytest.approx(statistics.stdev(row["reward"] for row in played))


def test_a_turn_reward_has_a_curve_and_a_dropped_group_no_advantage(tmp_path, train):
    flags = [
        "--steps",
        1,
        "--set=turn_reward=regex:^",
        "--set=operators=[reward_filter:threshold=9]",
    ]
    program.results(*train, tmp_path / "run", *flags)
    [step] = program.read_rows(tmp_path / "run" / "metrics.jsonl")
    replies = [r for g in program.read_rows(tmp_path / "run/rollouts.jsonl") for r in g["replies"]]
    ended = statistics.mean(reply["stop_reason"] == "completed" for reply in replies)
    assert step["rewards/turn_reward/mean"] == pytest.approx(ended)
    assert {reply["advantage"] for reply in replies} == {None}


def test_rollouts_keep_to_their_limit_and_span_the_run(tmp_path, train):
    flags = ["--steps", 20, "--set=group_size=128", "--set=max_tokens=2", "--set=rollouts_mb=1"]
    program.results(*train[:-3], "--reward=regex:[a-m]", "--out", tmp_path / "run", *flags)
    file = tmp_path / "run" / "rollouts.jsonl"
    groups = program.read_rows(file)
    assert 950_000 < file.stat().st_size <= 1_000_000 and len(groups) < 80
    assert {group["step"] for group in groups} == set(range(1, 21))
    assert {len(group["replies"]) for group in groups} == {128}

    program.results(*train, tmp_path / "none", "--steps", 1, "--set=rollouts_mb=0")
    assert not (tmp_path / "none" / "rollouts.jsonl").exists()


def test_resuming_changes_neither_the_rollouts_nor_the_card(tmp_path, train):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    for out in (whole, broken):
        program.results(*train, out, "--steps", 4, "--set=checkpoint_every=2")
    (broken / "checkpoints" / "step-000004.safetensors").unlink()
    with (broken / "rollouts.jsonl").open("a") as file:
        file.write('{"step": 5, "cut sho')
    program.results(*train, broken, "--resume")
    for name in ("rollouts.jsonl", "adapter/README.md"):
        assert (whole / name).read_text() == (broken / name).read_text()
    assert (broken / "report.html").read_text().count('class="replies"') == 4


def test_one_report_compares_runs(tmp_path, train):
    runs = [tmp_path / "slow", tmp_path / "<fast>"]
    program.results(*train, runs[0], *TWO, "--steps", 2)
    program.results(*train, runs[1], *TWO, "--steps", 3, "--set=lora.rank=2")
    program.results("report", *runs, "--out", tmp_path / "both.html")
    page = (tmp_path / "both.html").read_text()
    assert "<fast>" not in page
    settings = re.findall(r"<tr><th>(.*?)</th><td> (.*?)</td><td> (.*?)</td>", page)
    assert settings == [("steps", "2", "3"), ("lora.rank", "4", "2")]
    for title in ("Reward, mean", "regex, mean"):
        chart = page.split(f'aria-label="{title}"')[1].split("</svg>")[0]
        lines = re.findall(r'class="line" points="(.*?) "', chart)
        assert [len(line.split()) for line in lines] == [2, 3]

    program.results("report", runs[0], "--out", tmp_path / "one.html")
    assert (tmp_path / "one.html").read_text().count('class="replies"') == 2
    assert "holds no run" in program.error("report", tmp_path, "--out", tmp_path / "no.html")
    assert "ends in .html" in program.error("report", runs[0], "--out", runs[0] / "metrics.jsonl")
    (runs[0] / "rollouts.jsonl").write_text('{"step": 1, "replies": []}\n{"step": 1}\n')
    assert "rollouts.jsonl, line " in program.error("report", runs[0], "--out", tmp_path / "n.html")


def test_the_model_card(tmp_path, train):
    out = tmp_path / "run"
    flags = [*TWO, "--test-data", tmp_path / "rows.jsonl", "--system", "a\n```\n<b>"]
    program.results(*train, out, *flags, "--steps", 2)
    card = (out / "adapter" / "README.md").read_text()
    assert card.startswith("---\nlibrary_name: peft\n") and "by 2 steps of grpo" in card
    assert "\nlearning_rate: 0.02\n" in card and "\nlora.rank: 4\n" in card
    after = program.read_rows(out / "tests.jsonl")[-1]["test_rewards/regex/mean"]
    assert re.search(rf"\| Test reward: regex \| .* at step 0 \| {after:.3g} at step 2 \|", card)
    assert str(tmp_path) not in card and "reward.py" not in card
    assert len(re.findall("^```", card, re.MULTILINE)) == 4

    (out / "adapter" / "README.md").write_text("my own words")
    program.results(*train, out, *flags, "--steps", 3, "--resume")
    assert (out / "adapter" / "README.md").read_text() == "my own words"
