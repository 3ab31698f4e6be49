"""The perplexity of each mode, and of llama.cpp's types, on the same tokens of English.

python bench/perplexity.py LLAMA_BUILD    # which has llama-perplexity and llama-quantize
"""

import json
import math
import pydoc_data.topics
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from suite import runners
from tokenizers import Tokenizer

COHORT = Path(__file__).resolve().parents[1] / "build" / "bin" / "cohort"
CHUNKS, LENGTH = 24, 512


def main(build: Path, folder: Path) -> None:
    text = "".join(words for _, words in sorted(pydoc_data.topics.topics.items()))
    (folder / "text").write_text(text, encoding="utf-8")
    ids = Tokenizer.from_file(str(runners.model_folder() / "tokenizer.json")).encode(text).ids
    rows = [{"tokens": ids[i * LENGTH : (i + 1) * LENGTH]} for i in range(CHUNKS)]
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for mode in ("fp32", "int8", "int4"):
        flags = ["--model", runners.MODEL, "--model-mode", mode, "--data", folder / "rows.jsonl"]
        lines = runners.output_of([COHORT, "score", *flags])[0].splitlines()
        # llama-perplexity scores the second half of each chunk.
        scored = [one for line in lines for one in json.loads(line)["logprobs"][LENGTH // 2 :]]
        print(f"cohort {mode}: {math.exp(-statistics.fmean(scored)):.3f}", flush=True)
    for kind in ("bf16", "q4_0"):
        command: list[object] = [
            build / "bin" / "llama-perplexity",
            "-m",
            runners.gguf(build, kind),
        ]
        command += ["-f", folder / "text", "--no-escape", "-c", LENGTH, "--chunks", CHUNKS]
        words = [str(word) for word in command]
        output = subprocess.check_output(words, stderr=subprocess.STDOUT, text=True)
        print(f"llama.cpp {kind}: {float(re.findall(r'PPL = ([0-9.]+)', output)[-1]):.3f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
