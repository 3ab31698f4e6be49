"""Each file of rows/ is read as the tool that wrote it means it.

A loss is transformers' in fp32: the mean negative log-prob of the trained tokens under the base,
on its own rendering of the conversation, with each trained reply ending at its <|im_end|>.
"""

import math
from pathlib import Path

import program
import pytest
from program import error, read_rows, results, write_rows

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROWS = Path(__file__).parent / "rows"
SFT = ["train", "--model", MODEL, "--steps", 1, "--set=prompts_per_step=1", "--set=mode=sft"]
SFT += ["--model-mode", "fp32"]
SAMPLE = ["sample", "--model", MODEL, "--max-tokens", 1]

LOSSES = {
    "prompt-history-trained": (3.3247,),
    "weight-zero": (3.3247,),
    "labels": (11.5806,),
    "completion-mask": (11.5806, "columns.tokens=input_ids"),
    "reply-given-twice": (3.0858,),
    "text-no-end-token": (11.5806,),
    "reply-has-end-token": (3.0858,),
    "history-pairs": (1.9048,),
    "reasoning-in-completion": (4.1843, "renderer=qwen3"),
    "template-kwargs": (5.9597, "renderer=qwen3"),
    "multi-message-completion": (0.9167, "renderer=qwen2.5"),
    "legacy-function-call": (0.9423, "renderer=qwen2.5"),
    "tool-key-order": (0.4199, "renderer=qwen2.5"),
    "null-padded-tools": (0.6046, "renderer=qwen2.5"),
    "completion-is-a-call": (0.6046, "renderer=qwen2.5"),
    "swift-tool-roles": (0.9423, "renderer=qwen2.5"),
    "developer-role": (2.7958,),
    "hh-dpo": (math.log(2), "mode=dpo"),
    "long-reply": (3.0858, "context=48", "max_prompt_tokens=48"),
}


@pytest.mark.parametrize("name", LOSSES)
def test_the_first_loss_is_that_of_transformers(tmp_path, name):
    loss, *settings = LOSSES[name]
    flags = [f"--set={setting}" for setting in (*settings, "lora.rank=1")]
    done = program.run(*SFT, "--data", ROWS / f"{name}.jsonl", "--out", tmp_path, *flags)
    assert done.returncode == 0, done.stderr
    assert read_rows(tmp_path / "metrics.jsonl")[0]["loss"] == pytest.approx(loss, abs=2e-4)
    assert ("skipped 1 of 2 rows" in done.stderr) == (name == "long-reply")


def test_a_passage_and_a_begun_reply_are_in_the_prompt(tmp_path):
    opening = "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging "
    opening += "Face<|im_end|>\n<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
    ferry = "On which day does the ferry rest?\n\nThe ferry sails every day but Tuesday."
    texts = {
        "context-column": opening.format(ferry),
        "body-column": opening.format(
            "A crate holds 9 melons, and 4 are sold. How many melons are left?"
        ),
        "prefill": opening.format("What is 2+2?") + "Let me see. <think>",
    }
    plain = write_rows(tmp_path / "plain.jsonl", [{"text": text} for text in texts.values()])
    files = [f"--data={ROWS / name}.jsonl" for name in texts]
    prompts = [row["prompt_tokens"] for row in results(*SAMPLE, *files, "--data", plain)]
    assert prompts[:3] == prompts[3:]
    (alpaca,) = results(*SAMPLE, files[0], "--set=preprocessor=alpaca")
    assert alpaca["prompt_tokens"] == prompts[0]


def test_what_is_ambiguous_is_refused_with_its_remedy(tmp_path):
    assert "to_json" in error(*SFT, "--data", ROWS / "python-lists.csv", "--out", tmp_path)
    assert "give it as 'text'" in error(*SAMPLE, "--data", ROWS / "already-templated.jsonl")
