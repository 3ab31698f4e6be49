"""--reward FILE.py:FUNCTION, in the shapes of TRL and verl."""

import json
import signal
import subprocess
import sys
import time

import program
import pytest
from program import error, read_rows, results, weights, write_rows

CHAT = [{"role": "user", "content": "Hello"}]

RECORD = """
import json, pathlib
def f(prompts, completions, completion_ids, trainer_state, log_extra, log_metric, **columns):
    seen = dict(columns, prompts=prompts, completions=completions, ids=completion_ids)
    with pathlib.Path(__file__).with_name("calls.jsonl").open("a") as file:
        print(json.dumps({**seen, **vars(trainer_state)}), file=file)
    return range(len(prompts))
"""

LETTERS = """
def f(completions, letters, **others):
    return [sum(x in own for x in text) / 8 for text, own in zip(completions, letters)]
def g(data_source, solution_str, ground_truth=None, extra_info=None):
    return sum("0" <= x <= "z" for x in solution_str) / 8
"""


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COHORT_PYTHON", sys.executable)


@pytest.fixture
def grade(tmp_path):
    """The arguments that grade rows, or bare replies, with `source` as own.py."""

    def arguments(source, rows=("a",), rewards=("own.py:f",)):
        (tmp_path / "own.py").write_text(source)
        rows = [{"response": row} if isinstance(row, str) else row for row in rows]
        data = write_rows(tmp_path / "replies.jsonl", rows)
        return ["grade", "--data", data, *(f"--reward={reward}" for reward in rewards)]

    return arguments


def rewards_of(*arguments):
    return [row["reward"] for row in results(*arguments)]


def training(train, reward):
    return [*train[: train.index("--reward")], "--reward", reward, "--out"]


def test_a_rollout_is_one_call_with_whole_groups_and_the_files_own_columns(tmp_path, train):
    (tmp_path / "own.py").write_text(RECORD)
    rows = [{"Question": f"q{i}", "Answer": i, "note": None} for i in range(4)]
    rows[3]["rare"] = [1]
    write_rows(tmp_path / "rows.jsonl", rows)
    write_rows(tmp_path / "test.jsonl", [{"prompt": CHAT}])
    keys = ["shuffle=false", "prompts_per_step=2", "group_size=3", "system=Hi", "concurrency=2"]
    flags = ["--steps", 2, "--test-data", "test.jsonl", *(f"--set={key}" for key in keys)]
    results(*training(train, "own.py:f"), "run", *flags)

    before, first, second, after = read_rows(tmp_path / "calls.jsonl")
    assert [call["global_step"] for call in (before, first, second, after)] == [0, 0, 1, 2]
    completions, ids = first.pop("completions"), first.pop("ids")
    assert first == {
        "prompts": ["q0"] * 3 + ["q1"] * 3,
        "Question": ["q0"] * 3 + ["q1"] * 3,
        "Answer": [0] * 3 + [1] * 3,
        "note": [None] * 6,
        "rare": [None] * 6,
        "global_step": 0,
        "max_steps": 2,
    }
    assert second["rare"] == [None] * 3 + [[1]] * 3
    assert [type(text) for text in completions] == [str] * 6
    step = read_rows(tmp_path / "run" / "metrics.jsonl")[0]
    assert (step["reward_mean"], step["response_length_mean"]) == (2.5, sum(map(len, ids)) / 6)
    assert after["prompts"] == [[{"role": "system", "content": "Hi"}, *CHAT]]
    assert [message["role"] for message in after["completions"][0]] == ["assistant"]


def test_eval_gives_each_row_its_own_reward(tmp_path, model):
    (tmp_path / "own.py").write_text(RECORD)
    data = write_rows(tmp_path / "rows.jsonl", [{"text": f"t{i}"} for i in range(3)])
    flags = ["--reward", "own.py:f", "--max-tokens", 4, "--rows", "out.jsonl"]
    assert results("eval", "--model", model, "--data", data, *flags)[0]["reward_mean"] == 1
    (call,), episodes = read_rows(tmp_path / "calls.jsonl"), read_rows(tmp_path / "out.jsonl")
    assert call["prompts"] == ["t0", "t1", "t2"]
    assert [(one["response"], one["reward"]) for one in episodes] == list(
        zip(call["completions"], range(3))
    )
    flags[-1] = "own.py"
    assert "would overwrite" in error("eval", "--model", model, "--data", data, *flags)


def test_grade_calls_in_fixed_chunks(tmp_path, grade):
    rows = [{"prompt": CHAT, "completion": "a", "completion_ids": [7]}] * 257
    assert rewards_of(*grade(RECORD, rows)) == [*range(256), 0]
    assert read_rows(tmp_path / "calls.jsonl")[1] == {
        "prompts": [CHAT],
        "completions": [[{"role": "assistant", "content": "a"}]],
        "ids": [[7]],
        "global_step": 0,
        "max_steps": 100,
    }


def test_training_ends_as_with_exec_and_resumes_from_another_folder(tmp_path, monkeypatch, train):
    (tmp_path / "inference.py").write_text(LETTERS)
    results(*train, "exec", "--steps", 2)
    results(*training(train, "inference.py:f"), "trl", "--steps", 1)
    flags = ["--reward=0.5 * inference.py:g", "--reward=0.5 * inference.py:f"]
    results(*training(train, "0 * length"), "sum", "--steps", 1, *flags, "--set=concurrency=2")
    monkeypatch.chdir(tmp_path / "model")
    for name in ("trl", "sum"):
        results("train", "--out", tmp_path / name, "--resume", "--steps", 2)
        assert weights(tmp_path / name) == weights(tmp_path / "exec")


def test_none_drops_a_term_and_a_row_with_no_term_has_no_reward(tmp_path, grade):
    source = """
async def f(completions, **columns):
    return columns["a"]
"""
    (tmp_path / "2nd.py").write_text("f = lambda prompts, b: [x or float('nan') for x in b]")
    rows = [{"response": "", "a": a, "b": b} for a, b in ((1, 2), (None, 2), (1, 0), (None, 0))]
    assert rewards_of(*grade(source, rows, ["10 * own.py:f", "2nd.py:f"])) == [12, 2, 10, None]
    assert rewards_of(*grade(source, rows)) == [1, None, 1, None]


VERL = """
import asyncio
def f(data_source, solution_str, ground_truth, extra_info, unused=None):
    return {"score": (solution_str == ground_truth) + extra_info.get(data_source, 0)}
def batched(data_sources, solution_strs, ground_truths, extra_infos):
    return list(map(f, data_sources, solution_strs, ground_truths, extra_infos))
started = []
async def overlapped(solution_str, **others):
    started.append(solution_str)
    while len(started) < 3:
        await asyncio.sleep(0)
    return f(solution_str=solution_str, **others)
"""


@pytest.mark.parametrize("name", ["f", "batched", "overlapped"])
def test_verl_reads_its_own_layout_or_else_the_answer(grade, name):
    own = {"data_source": "s", "extra_info": {"s": 0.5}, "reward_model": {"ground_truth": "a"}}
    rows = [own | {"answer": "b", "response": "a"}]
    rows += [{"Solution": "b", "response": response} for response in "ab"]
    assert rewards_of(*grade(VERL, rows, [f"own.py:{name}"]), "--set=timeout_seconds=20") == [
        1.5,
        0,
        1,
    ]


def test_prints_go_to_standard_error_and_the_file_runs_in_its_place(tmp_path, monkeypatch, grade):
    folder = tmp_path / 'it\'s a "$(folder)": 1'
    folder.mkdir()
    (folder / "beside.py").write_text("VALUE = 3")
    (tmp_path / "json.py").write_text("raise SystemExit('the working folder was imported from')")
    source = """
import ctypes, os, pickle, sys
from beside import VALUE
print("at import é")
def f(completions):
    print('{"results": []}')
    ctypes.CDLL(None).puts(b"from C")
    os.system("cat; echo from a child")
    assert sys.stdin.read() == "" and pickle.loads(pickle.dumps(f)) is f
    return [VALUE]
if __name__ == "__main__":
    sys.exit("as a script")
"""
    (folder / "my reward.py").write_bytes(source.replace("\n", "\r\n").encode("utf-8-sig"))
    (folder / "python3").write_text(f'#!/bin/sh\necho from a wrapper\nexec {sys.executable} "$@"')
    (folder / "python3").chmod(0o755)
    arguments = grade("", rewards=[folder / "my reward.py:f"])
    done = program.run(*arguments, COHORT_PYTHON=str(folder / "python3"))
    assert json.loads(done.stdout) == {"reward": 3}
    printed = ["from a wrapper", "at import é", '{"results": []}', "from C", "from a child"]
    assert done.stderr.splitlines() == printed


def test_the_interpreter_is_python3_on_the_path(tmp_path, grade):
    arguments = grade("def f(completions): return [1]")
    done = program.run(*arguments, COHORT_PYTHON="", PATH=str(tmp_path))
    assert done.returncode == 2 and "starting in python3, and COHORT_PYTHON" in done.stderr
    (tmp_path / "python3").write_text(f'#!/bin/sh\nexec {sys.executable} "$@"')
    (tmp_path / "python3").chmod(0o755)
    assert program.run(*arguments, COHORT_PYTHON="", PATH=str(tmp_path)).returncode == 0


@pytest.mark.parametrize(
    ("source", "reward", "message"),
    [
        ("", "absent.py:f", "there is no file absent.py"),
        ("", "own.py", "names no function"),
        ("def g(completions): pass", "own.py:f", "no function 'f'; it defines g"),
        ("def f(row, reply): pass", "own.py:f", "(row, reply), which is neither TRL's"),
        ("def f(solution_str, scale): pass", "own.py:f", "neither TRL's"),
        ("def f(completions, /, prompts): pass", "own.py:f", "neither TRL's"),
        ("\nimport absent", "own.py:f", 'own.py", line 2, in <module>\n    import absent'),
        ("def f(:", "own.py:f", "raised SyntaxError"),
        ("raise SystemExit(0)", "own.py:f", "raised SystemExit"),
    ],
)
def test_a_faulty_file_is_refused_before_the_model_is_read(tmp_path, source, reward, message):
    (tmp_path / "own.py").write_text(source)
    (tmp_path / "empty").mkdir()
    done = program.run("train", "--model", "empty", "--reward", reward, "--out", "run")
    assert done.returncode == 2 and message in done.stderr, done.stderr
    assert "<cohort>" not in done.stderr and not (tmp_path / "run").exists()


def test_it_is_no_turn_reward(tmp_path, train):
    (tmp_path / "own.py").write_text(LETTERS)
    assert "turn_reward cannot be" in error(*train, "run", "--set=turn_reward=own.py:f")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("f = lambda completions: 1.0", "must give a list"),
        ("f = lambda completions: [1, 2]", "gave 2 rewards for 1 replies"),
        ("f = lambda completions: ['1']", "gave '1', which is no finite number"),
        ("f = lambda completions, solution: [1]", "needs 'solution', and is given only response"),
        ("f = lambda completions: [completions[0][0]['content']]", "only if its row's prompt"),
        ("f = lambda completion_ids: [len(completion_ids[0])]", "replies that were not sampled"),
        ("f = lambda solution_str: None", "gave None, which is no finite number"),
        ("f = lambda solution_str: {'acc': 1}", "has no 'score'"),
        ("f = lambda solution_str, ground_truth: 0", "needs a ground_truth"),
    ],
)
def test_what_is_no_reward_is_missing_also_in_a_sum(grade, source, message):
    (row,) = results(*grade(source, rewards=["own.py:f", "length"]))
    assert row["reward"] is None and message in row["failure"], row


def test_an_exception_a_crash_and_a_time_out_each_cost_one_call(grade):
    source = """
import os, time
def f(solution_str):
    return eval(solution_str)
"""
    replies = ["1 / 0", "1", "os._exit(3)", "2", "time.sleep(60)", "3"]
    done = program.run(*grade(source, replies), "--set=timeout_seconds=2")
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert [row["reward"] for row in rows] == [None, 1, None, 2, None, 3]
    causes = ["raised ZeroDivisionError", "exited with status 3", "within 2 s; raise timeout"]
    assert all(cause in row["failure"] for cause, row in zip(causes, rows[::2])), rows
    assert 'own.py", line 4, in f\n    return eval(solution_str)' in done.stderr


def test_an_interrupt_during_a_call_saves_the_last_whole_step(tmp_path, train):
    source = """
import os, time
def f(completions, trainer_state):
    while trainer_state.global_step == 1 and not os.path.exists("run/adapter"):
        open("waiting", "w").close()
        time.sleep(0.01)
    return range(len(completions))
"""
    (tmp_path / "own.py").write_text(source)
    arguments = program.command(*training(train, "own.py:f"), "run", "--steps", 5)
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (tmp_path / "waiting").exists():
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert "saved step 1; stopping" in process.communicate(timeout=30)[1]
