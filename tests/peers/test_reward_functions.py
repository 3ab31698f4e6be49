"""Reward functions of TRL and verl give through `cohort` what they give when called directly."""

import runpy
import sys

import pytest
import tiny_models
from program import read_rows, results, write_rows

SOURCE = """
from trl.rewards import get_repetition_penalty_reward, get_soft_overlong_punishment
from trl.rewards import think_format_reward
from verl.utils.reward_score import default_compute_score
from verl.utils.reward_score.gsm8k import compute_score as gsm8k
from verl.utils.reward_score.math_batch import compute_score_batched

repetition = get_repetition_penalty_reward(ngram_size=1)
overlong = get_soft_overlong_punishment(max_completion_len=24, soft_punish_cache=20)
"""

ARRAYS = """
import numpy, torch
FORMS = [
    torch.tensor([0.5, 2] * 128),
    numpy.array([0.5, 2] * 128, dtype=numpy.float32),
    [torch.tensor([0.5], requires_grad=True), numpy.int64(2)] * 128,
    [numpy.array([0.5]), torch.tensor(2, dtype=torch.bfloat16)] * 128,
]
def f(completions, **others):
    return FORMS.pop()
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("rewards") / "rewards.py"
    path.write_text(SOURCE)
    return path


@pytest.fixture(scope="module")
def direct(file):
    return runpy.run_path(str(file))


@pytest.fixture(autouse=True)
def with_the_peers(monkeypatch):
    monkeypatch.setenv("COHORT_PYTHON", sys.executable)


def graded(tmp_path, rows, reward):
    data = write_rows(tmp_path / "rows.jsonl", rows)
    return [row["reward"] for row in results("grade", "--data", data, "--reward", reward)]


def test_trls_format_reward(tmp_path, file, direct):
    texts = ["<think>\nSo.\n</think>\n4", "<think>4", "4", "<think></think>é", " <think>a</think>"]
    completions = [[{"role": "assistant", "content": text}] for text in texts]
    rows = [{"prompt": [{"role": "user", "content": "2+2"}], "completion": c} for c in completions]
    expected = direct["think_format_reward"](completions=completions)
    assert set(expected) == {0, 1}
    assert graded(tmp_path, rows, f"{file}:think_format_reward") == expected


def test_trls_rewards_of_sampled_tokens(tmp_path, file, direct):
    model = tiny_models.write_model(tmp_path / "model")
    data = write_rows(tmp_path / "rows.jsonl", [{"text": f"row {i}" * i} for i in range(1, 7)])
    common = ["--model", model, "--data", data, "--max-tokens", 16]
    ids = [row["tokens"] for row in results("sample", *common, "--temperature", 0)]
    flags = [f"--reward={file}:repetition", f"--reward=0.5 * {file}:overlong"]
    results("eval", *common, *flags, "--rows", tmp_path / "out.jsonl")
    terms = [direct[name](completion_ids=ids) for name in ("repetition", "overlong")]
    expected = [one + 0.5 * other for one, other in zip(*terms)]
    assert len(set(expected)) > 1
    assert [row["reward"] for row in read_rows(tmp_path / "out.jsonl")] == expected


@pytest.mark.parametrize("name", ["default_compute_score", "gsm8k", "compute_score_batched"])
def test_verls_scores(tmp_path, file, direct, name):
    replies = ["#### 1,200", "#### 7", "\\boxed{1200}", "Answer: 1200", "Answer: \\boxed{3}", ""]
    sources = ["openai/gsm8k", "lighteval/MATH", "math_dapo"]
    cases = [(source, reply, "1200", {"index": 0}) for source in sources for reply in replies]
    rows = [
        {
            "data_source": source,
            "prompt": [{"role": "user", "content": "How many?"}],
            "reward_model": {"style": "rule", "ground_truth": truth},
            "extra_info": extra,
            "response": reply,
        }
        for source, reply, truth, extra in cases
    ]
    function = direct[name]
    if name == "compute_score_batched":
        scores = function(*zip(*cases))
    else:
        scores = [function(*(case[1:3] if name == "gsm8k" else case)) for case in cases]
    expected = [score["score"] if isinstance(score, dict) else score for score in scores]
    assert len(set(expected)) > 1
    assert graded(tmp_path, rows, f"{file}:{name}") == expected


def test_numpy_and_torch_values(tmp_path):
    (tmp_path / "arrays.py").write_text(ARRAYS)
    rows = [{"response": ""}] * 256 * 4
    assert graded(tmp_path, rows, f"{tmp_path}/arrays.py:f") == [0.5, 2] * 512
