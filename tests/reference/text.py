"""Writes tests/fixtures/text.json: transformers' token ids under SmolLM2's tokenizer.json."""

import json
from pathlib import Path

import text_corpus
from transformers import PreTrainedTokenizerFast

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main() -> None:
    # Unlike AutoTokenizer, this class keeps the file's Digits step. See docs/text.md.
    tokenizer = PreTrainedTokenizerFast.from_pretrained(MODEL)
    cases: list[dict[str, object]] = []
    for text in text_corpus.strings(80):
        cases.append({"text": text, "tokens": tokenizer.encode(text)})
    for messages in text_corpus.conversations(6):
        rendered = tokenizer.apply_chat_template(messages, add_generation_prompt=True)
        cases.append({"messages": messages, "tokens": rendered["input_ids"]})
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
    (Path(__file__).parents[1] / "fixtures" / "text.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main()
