"""`train --dry-run`, and a plan that goes by the rows. bench/dry_run.py checks the estimates."""

import json
import re

import program
import tiny_models


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_shows_the_rows_and_writes_nothing(tmp_path, model):
    rows = [{"prompt": "a" * i, "response": "b" * 2 * i} for i in range(1, 10)]
    data = program.write_rows(tmp_path / "rows.jsonl", rows)
    flags = ["--model", model, "--data", data, "--renderer=chatml", "--set=mode=sft", "--epochs=2"]
    before = files_in(tmp_path)
    done = program.run("train", *flags, "--test-data", data, "--dry-run", "--out", tmp_path / "run")
    assert done.returncode == 0, done.stderr
    assert files_in(tmp_path) == before and not (tmp_path / "run").exists()
    assert "⟦bbbbbb<|" in done.stderr and "rows.jsonl, line 9, and the context" in done.stderr
    plan = json.loads(done.stdout)
    assert (plan["rows"], plan["test_rows"], plan["steps"]) == (9, 9, 5)
    assert plan["trained_tokens"] == {"min": 3, "median": 11, "p95": 17, "max": 19}
    assert plan["prompt_tokens"]["max"] - plan["prompt_tokens"]["min"] == 8
    assert plan["seconds"] >= plan["train_seconds"] + plan["test_seconds"] > 0
    assert plan["memory_mb"] > plan["plan"]["weights_mb"]


def test_it_sees_the_replies_that_the_run_will(tmp_path, train):
    [plan] = program.results(*train[:-1], "--steps", 1, "--dry-run")
    program.results(*train, tmp_path / "run", "--steps", 1)
    [step] = program.read_rows(tmp_path / "run" / "metrics.jsonl")
    for key in ("reward_mean", "truncated_fraction", "uniform_groups"):
        assert plan[key] == step[key]

    before = files_in(tmp_path)
    done = program.run(*train, tmp_path / "run", "--steps", 3, "--dry-run", "--resume")
    assert "would resume after step 1" in done.stderr and "rehearsal of 2 steps" in done.stderr
    assert files_in(tmp_path) == before
    done = program.run(*train, tmp_path / "run", "--dry-run")
    assert done.returncode == 2 and "already holds a run" in done.stderr


def test_it_finds_a_reward_that_cannot_work(train):
    done = program.run(*train[:-3], "--reward=math", "--dry-run")
    assert done.returncode == 2 and "no episode got a reward" in done.stderr


def test_a_stream_has_no_count(train):
    [plan] = program.results(*train[:-1], "--steps", 2, "--set=streaming=true", "--dry-run")
    assert (plan["rows"], plan["epochs"], plan["steps"]) == (None, None, 2)


def test_a_budget_goes_by_the_rows_and_not_by_the_context(tmp_path, model, train):
    long = tiny_models.BASE | {"max_position_embeddings": 1 << 20}
    (model / "config.json").write_text(json.dumps(long))
    flags = ["--steps", 1, "--memory-mb", 100]
    program.results(*train, tmp_path / "run", *flags)
    for unknown in ("--set=streaming=true", "--set=tools=[calculator]"):
        said = program.error(*train, tmp_path / "other", *flags, unknown)
        context = int(re.search(r"set context to (\d+) or less", said)[1])
        more = [*flags, unknown, "--dry-run"]
        program.results(*train[:-1], *more, f"--set=context={context}")
        assert "this job needs" in program.error(*train[:-1], *more, f"--set=context={context + 1}")
