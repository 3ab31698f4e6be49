"""Writes tests/fixtures/models.json: log-probs from transformers and PEFT, in fp32.

Run it as `PYTHONPATH=tests/support python tests/reference/models.py`.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import peft
import tiny_models
import torch
import transformers

REAL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONVERSATION = [
    {"role": "user", "content": "What is 12 times 7? Answer in French, s'il vous plaît."},
    {"role": "assistant", "content": "Douze fois sept font 84."},
]


def load(model: str | Path) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)


def logprobs(model: Any, tokens: list[int], temperature: float = 1) -> torch.Tensor:
    ids = torch.tensor(tokens)
    logits = model(ids[None]).logits[0, :-1] / temperature
    return logits.log_softmax(-1).gather(1, ids[1:, None])[:, 0]


def rounded(model: Any, tokens: list[int]) -> list[float]:
    return [round(value, 5) for value in logprobs(model, tokens).tolist()]


def main() -> None:
    fixture: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for variant in tiny_models.VARIANTS:
            model = load(tiny_models.write_model(Path(scratch, variant), variant))
            fixture[variant] = rounded(model, tiny_models.TOKENS)
            adapter = tiny_models.write_adapter(Path(scratch, variant, "adapter"), variant)
            adapted = peft.PeftModel.from_pretrained(model, adapter)
            fixture[f"{variant} adapted"] = rounded(adapted, tiny_models.TOKENS)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(REAL)
    tokens = tokenizer.apply_chat_template(CONVERSATION)["input_ids"]
    fixture[REAL] = {
        "messages": CONVERSATION,
        "tokens": tokens,
        "logprobs": rounded(load(REAL), tokens),
    }
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in fixture.items())
    (Path(__file__).parents[1] / "fixtures" / "models.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
