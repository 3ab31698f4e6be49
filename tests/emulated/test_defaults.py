"""What the programs choose on a GPU, and what they leave as the user or a stored run has it."""

import re
import shutil
from pathlib import Path

import program
import pytest
import store
import tiny_models
from test_programs import TOKENS, training

STORED = Path(__file__).parents[1] / "stored"


def choices(run):
    text = (run / "config.yaml").read_text()
    mode, tokens = (
        re.search(f'{key}: "?(\\w+)', text)[1] for key in ("model_mode", "batch_tokens")
    )
    return mode, int(tokens)


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ([], ("bf16", 8192)),
        (["--model-mode=fp32"], ("fp32", 8192)),
        (["--set=micro_batch_tokens=768"], ("bf16", 768)),
        (["--set=micro_batch_tokens=1000000000000"], ("bf16", 10**12)),
        (["--memory-mb=2000"], ("bf16", 8192)),
        (["--memory-mb=2000", "--set=micro_batch_tokens=768"], ("bf16", 768)),
        (["--set=backend=cpu"], ("int16", 768)),
    ],
)
def test_train_chooses_only_what_the_user_has_not(tmp_path, flags, wanted):
    program.results(*training(tmp_path), tmp_path / "run", "--steps", 0, *flags)
    assert choices(tmp_path / "run") == wanted


def test_score_stays_in_fp32(tmp_path):
    score = ["score", "--backend", "cuda", "--model", tiny_models.write_model(tmp_path / "model")]
    score += ["--data", program.write_rows(tmp_path / "rows.jsonl", [{"tokens": TOKENS}])]
    unset, fp32, bf16 = (
        program.results(*score, *flags)
        for flags in ([], ["--model-mode=fp32"], ["--model-mode=bf16"])
    )
    assert unset == fp32 != bf16


def test_a_run_resumed_on_another_gpu_has_the_same_bits(tmp_path, monkeypatch):
    train = [*training(tmp_path)[:-1], "--set=prompts_per_step=4", "--set=group_size=8", "--out"]
    monkeypatch.setenv("COHORT_EMULATED_MB", "16")
    program.results(*train, tmp_path / "whole", "--steps", 2)
    program.results(*train, tmp_path / "parts", "--steps", 1)
    monkeypatch.delenv("COHORT_EMULATED_MB")
    program.results(*train, tmp_path / "parts", "--steps", 2, "--resume")
    program.results(*train, tmp_path / "large", "--steps", 2)
    assert choices(tmp_path / "whole") == choices(tmp_path / "parts") < choices(tmp_path / "large")
    whole, parts, large = (program.weights(tmp_path / run) for run in ("whole", "parts", "large"))
    assert whole == parts != large


def test_a_run_of_0_1_0_keeps_its_mode_and_its_micro_batches(tmp_path, monkeypatch):
    for backend in ("cpu", "cuda"):
        shutil.copytree(STORED / "1/run", tmp_path / backend)
    monkeypatch.chdir(tmp_path)
    store.write_inputs()
    losses = {}
    for backend in ("cpu", "cuda"):
        program.results(*store.TRAIN[:-1], backend, "--resume", "--steps", 5, "--backend", backend)
        assert choices(tmp_path / backend) == ("fp32", 768)
        losses[backend] = [row["loss"] for row in program.read_rows(Path(backend, "metrics.jsonl"))]
    assert losses["cuda"] == pytest.approx(losses["cpu"], abs=1e-3)
