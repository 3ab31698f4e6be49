"""`cohort train` on a small model that learns to prefer low token ids."""

import json
import re
import resource
import shutil
import signal
import subprocess

import program
import pytest
from program import error, read_rows, results, weights


def timeless(folder):
    rows = read_rows(folder / "metrics.jsonl")
    return [{key: value for key, value in row.items() if "seconds" not in key} for row in rows]


def test_a_run_learns_and_repeats_on_any_number_of_threads(tmp_path, train):
    results(*train, tmp_path / "one", "--steps", 30, "--threads", 1, "--set", "temperature=0.8")
    metrics = read_rows(tmp_path / "one" / "metrics.jsonl")
    assert [row["step"] for row in metrics] == list(range(1, 31))
    assert all(row["logprob_gap_max"] == 0 < row["step_seconds"] for row in metrics)
    assert metrics[-1]["reward_mean"] > metrics[0]["reward_mean"] + 0.3

    # The resolved configuration alone repeats the run.
    resolved = tmp_path / "one" / "config.yaml"
    results("train", resolved, "--out", tmp_path / "two", "--threads", 2)
    assert weights(tmp_path / "two") == weights(tmp_path / "one")
    results("train", resolved, "--out", tmp_path / "other", "--seed", 1)
    assert weights(tmp_path / "other") != weights(tmp_path / "one")


def test_reusing_the_samplers_activations_changes_no_bit(tmp_path, train):
    reused = program.run(*train, tmp_path / "kept", "--steps", 5)
    afresh = program.run(
        *train, tmp_path / "afresh", "--steps", 5, "--set", "reuse_activations=false"
    )
    assert (reused.stderr.count("reused 100%"), afresh.stderr.count("reused")) == (5, 0)
    assert weights(tmp_path / "kept") == weights(tmp_path / "afresh")
    assert timeless(tmp_path / "kept") == timeless(tmp_path / "afresh")
    assert all(row["logprob_gap_max"] == 0 for row in timeless(tmp_path / "afresh"))


def test_a_cpu_trains_in_int16_and_a_resumed_run_keeps_its_mode(tmp_path, train):
    def mode(folder):
        return re.search(r'model_mode: "(\w+)', (tmp_path / folder / "config.yaml").read_text())[1]

    results(*train, tmp_path / "usual", "--steps", 1)
    results(*train, tmp_path / "serial", "--steps", 1, "--backend", "serial")
    results(*train, tmp_path / "chosen", "--steps", 1, "--model-mode", "fp32")
    results("train", "--out", tmp_path / "chosen", "--steps", 2, "--resume")
    assert [mode(folder) for folder in ("usual", "serial", "chosen")] == ["int16", "fp32", "fp32"]


def test_a_budget_names_the_least_and_a_resumed_run_keeps_its_split(tmp_path, train):
    def split(folder):
        return int(re.search(r"micro_batch_tokens: (\d+)", (folder / "config.yaml").read_text())[1])

    whole, parts = tmp_path / "whole", tmp_path / "parts"
    least = int(re.search(r"needs (\d+) MB", error(*train, whole, "--memory-mb", 1))[1])
    assert not whole.exists()
    assert f"needs {least} MB" in error(*train, whole, "--memory-mb", least - 1)
    results(*train, whole, "--steps", 4, "--memory-mb", least)
    assert split(whole) < 768
    results(*train, parts, "--steps", 2, "--memory-mb", least)
    results("train", "--out", parts, "--steps", 4, "--resume", "--memory-mb", 2000)
    assert split(parts) == split(whole)
    assert weights(parts) == weights(whole)

    results(*train, tmp_path / "roomy", "--steps", 1, "--memory-mb", 2000)
    assert split(tmp_path / "roomy") == 768
    assert "needs" in error(*train, tmp_path / "roomy", "--resume", "--memory-mb", least)


def test_each_model_mode_has_no_gap_and_a_change_of_mode_is_pointed_out(tmp_path, train):
    modes = ("fp32", "bf16", "int16", "int8", "int4")
    for mode in modes:
        flags = ["--steps", 2, "--model-mode", mode, "--set", "reuse_activations=false"]
        results(*train, tmp_path / mode, *flags)
        assert all(row["logprob_gap_max"] == 0 for row in timeless(tmp_path / mode))
    assert len({weights(tmp_path / mode) for mode in modes}) == len(modes)
    resume = ["train", "--out", tmp_path / "bf16", "--resume", "--steps"]
    assert "model_mode was" not in program.run(*resume, 3).stderr
    changed = program.run(*resume, 4, "--model-mode", "int8")
    assert 'model_mode was "bf16", and is now "int8"' in changed.stderr
    assert "choose fp32, bf16, int16, int8 or int4" in error(*resume, 5, "--model-mode", "fp4")


def test_dropout_is_for_supervised_runs_and_resumes_to_the_same_bits(tmp_path, model, train):
    assert "SFT and DPO" in program.error(*train, tmp_path / "rl", "--set", "lora.dropout=0.1")
    data = program.write_rows(tmp_path / "texts.jsonl", [{"text": f"text {i}"} for i in range(4)])
    sft = ["train", "--model", model, "--data", data, "--set", "mode=sft", "--out"]
    dropping = ["--set", "lora.dropout=0.5", "--resume", "--steps"]
    program.results(*sft, tmp_path / "none", "--steps", 3)
    program.results(*sft, tmp_path / "whole", *dropping, 3)
    for steps in (1, 3):
        program.results(*sft, tmp_path / "parts", *dropping, steps)
    none, whole, parts = (program.weights(tmp_path / name) for name in ("none", "whole", "parts"))
    assert none != whole == parts


def test_two_steps_and_two_more_are_four(tmp_path, train):
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    results(*train, whole, "--steps", 4)
    results(*train, parts, "--steps", 2)
    assert "pass --resume" in error(*train, parts, "--steps", 4)
    assert "lora.rank" in error(*train, parts, "--resume", "--set", "lora.rank=8")
    results("train", "--out", parts, "--steps", 4, "--resume")
    assert weights(parts) == weights(whole)
    assert timeless(parts) == timeless(whole)
    assert "past steps = 3" in error(*train, parts, "--steps", 3, "--resume")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes_to_the_same_bits(tmp_path, train, how):
    flags = ["--steps", 60, "--set", "checkpoint_every=3", "--resume"]
    for setting in (
        "kl=k3:coefficient=0.1",
        "kl_target=0.01",
        "resample_rounds=1",
        "streaming=true",
    ):
        flags += ["--set", setting]
    results(*train, tmp_path / "whole", *flags)
    for step in (2, 11, 18):
        command = program.command(*train, tmp_path / "broken", *flags)
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
            for line in run.stderr:
                if (found := re.match(r"step +(\d+)/", line)) and int(found[1]) >= step:
                    run.send_signal(how)
                    break
            rest = run.stderr.read()
        assert run.returncode != 0
        assert ("is saved" in rest) == (how == signal.SIGINT)
    results(*train, tmp_path / "broken", *flags)
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")
    assert timeless(tmp_path / "broken") == timeless(tmp_path / "whole")


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, train):
    results(*train, tmp_path / "whole", "--steps", 4)
    results(*train, tmp_path / "run", "--steps", 2)
    (saved,) = (tmp_path / "run" / "checkpoints").iterdir()
    room = saved.stat().st_size - 100
    done = subprocess.run(
        program.command(
            *train, tmp_path / "run", "--steps", 4, "--resume", "--set", "keep_checkpoints=1"
        ),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "cannot write" in done.stderr and "step-000004" in done.stderr
    assert list(saved.parent.iterdir()) == [saved]
    results(*train, tmp_path / "run", "--steps", 4, "--resume")
    assert weights(tmp_path / "run") == weights(tmp_path / "whole")
    assert [path.name for path in saved.parent.iterdir()] == ["step-000004.safetensors"]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("learnig_rate=1", "the nearest is 'learning_rate'"),
        ("group_size=0", "group_size is 0"),
        ("group_size=2.5", "group_size must be a whole number"),
        ("learning_rate=-1", "learning_rate is -1"),
        ("lora.targets=[head]", '"head" is no linear layer'),
        ("ignore_eos=maybe", "true or false"),
        ("loss=pop", "ppo"),
        ("reward=maths", "math"),
        ("steps", "key=value"),
        ("schedule=cosine:steps=0", "steps is 0"),
        ("loss=dpo", "does not suit mode rl"),
        ("operators=[grpo]", "is an estimator"),
        ("context=10", "line 1: 24 tokens are longer than the model's context of 10"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, train, setting, cause):
    assert cause in error(*train, tmp_path / "run", "--set", setting)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("steps: 1\nlora:\n  rnak: 2\n", "line 3: unknown key 'lora.rnak'"),
        ("steps: 1\nsteps: 2\n", "line 2: 'steps' is set twice"),
        ("steps: [1\n", "not valid YAML"),
        ("format: 3\n", "format 3"),
    ],
)
def test_a_bad_configuration_file_is_named(tmp_path, train, text, cause):
    train[1].write_text(text)
    assert cause in error(*train, tmp_path / "run")


@pytest.mark.parametrize(
    ("task", "largest", "tests"), [("arithmetic", 100, 200), ("calculator", 1e5, 100)]
)
def test_the_word_problems_are_right_and_hold_out_their_operands(recipe_data, task, largest, tests):
    pairs = {}
    for name in ("train", "test"):
        rows = read_rows(recipe_data / f"{task}_{name}.jsonl")
        operands = [tuple(map(int, re.findall(r"\d+", row["prompt"]))) for row in rows]
        for i, ((a, b), row) in enumerate(zip(operands, rows)):
            assert row["answer"] == [a + b, a - b, a * b, a / b][i % 4] <= largest
        pairs[name] = {frozenset(pair) for pair in operands}
    assert not pairs["train"] & pairs["test"]
    assert len({json.dumps(row) for row in rows}) == tests


def test_a_run_overwrites_no_file_of_the_users(tmp_path, model, train):
    (tmp_path / "config.yaml").write_text("steps: 1  # mine\n")
    assert "would overwrite" in error(*train, tmp_path)
    data = tmp_path / "rows.jsonl"
    flags = ["--model", model, "--renderer", "chatml", "--data", data, "--rows", data]
    assert "would overwrite" in error("eval", *flags)


def test_a_diverged_run_stops_and_keeps_its_checkpoints(tmp_path, train):
    data = program.write_rows(tmp_path / "sft.jsonl", [{"prompt": "a", "response": "b"}])
    settings = ["--set=mode=sft", "--set=learning_rate=1e30", "--set=checkpoint_every=1"]
    done = program.run(*train, tmp_path / "run", f"--set=data={data}", *settings)
    assert (done.returncode, "diverged" in done.stderr) == (1, True)
    assert (tmp_path / "run" / "checkpoints" / "step-000001.safetensors").exists()


def test_a_row_whose_gradient_overflows_is_named_and_the_run_goes_on(tmp_path, overflowing):
    done = program.run(*overflowing, tmp_path / "run")
    assert done.returncode == 0, done.stderr
    (warning,) = re.findall("not finite for (.*)", done.stderr)
    assert warning.endswith("rows.jsonl, line 2")
    metrics = read_rows(tmp_path / "run" / "metrics.jsonl")
    assert [row["updated"] for row in metrics] == [False, True]


def test_resuming_needs_only_the_folder_and_the_data(tmp_path, monkeypatch, train):
    results(*train, tmp_path / "first", "--steps", 1)
    monkeypatch.chdir(tmp_path)
    flags = ["--adapter", "first/adapter", "--data", "rows.jsonl", "--test-data", "rows.jsonl"]
    results(*train, "run", "--steps", 1, *flags)
    shutil.rmtree(tmp_path / "first")
    monkeypatch.chdir(tmp_path / "run")
    resume = ["train", "--out", ".", "--resume", "--steps", 2]
    assert "top_p is 7" in program.run(*resume, "--set", "top_p=7").stderr
    assert results(*resume)[0]["before"]["test_count"] == 7
    (result,) = results(*resume, "--set", "max_test_rows=2")
    assert (result["before"], result["after"]["test_count"]) == (None, 2)
