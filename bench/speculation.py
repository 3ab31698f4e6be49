"""What exact speculation would save in the tail of real rollouts, with drafts from a reply's group.

python3 bench/speculation.py ROWS.jsonl [FLAGS OF cohort sample]

Draws are keyed by position, so a draft is accepted only where it is the reply's own next token.
The replies therefore say exactly which steps there would be, and bench-speed what each costs.
"""

import itertools
import json
import sys
from pathlib import Path

from suite import runners

BIN = Path(__file__).resolve().parents[1] / "build" / "bin"
PROMPTS, SAMPLES, MAX_TOKENS = 4, 8, 256
Reply = tuple[list[int], int]  # its tokens with the prompt's, and how many of them are known


def draft(own: list[int], texts: list[list[int]], most: int) -> list[int]:
    """What followed the longest match of the last tokens, anywhere in the group."""
    for length in (4, 3, 2):
        for text in texts:
            for end in range(len(text) - 1, length - 1, -1):
                if text[end - length : end] == own[-length:]:
                    return text[end : end + most]
    return []


def steps_of(replies: list[Reply], rows: int) -> list[int]:
    """The rows of each step, when drafts fill it up to so many."""
    steps = []
    while running := [i for i, (tokens, known) in enumerate(replies) if known < len(tokens)]:
        texts = [tokens[:known] for tokens, known in replies]
        steps.append(len(running))
        for i in running:
            tokens, known = replies[i]
            group = texts[i - i % SAMPLES :][:SAMPLES]
            most = rows // len(running) - 1
            guess = draft(texts[i], group, most) if most > 0 else []
            right = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(guess, tokens[known:]))
            replies[i] = tokens, known + 1 + len(list(right))
            steps[-1] += len(guess)
    return steps


def main() -> None:
    flags = ["--model", runners.MODEL, "--model-mode", "int16", "--samples", SAMPLES]
    flags += ["--max-tokens", MAX_TOKENS, "--data", *sys.argv[1:]]
    lines = runners.output_of([BIN / "cohort", "sample", *flags])[0].splitlines()
    replies = [
        (row["prompt_tokens"] + row["tokens"], len(row["prompt_tokens"]))
        for row in sorted(map(json.loads, lines), key=lambda row: row["row"])
    ]
    measured = {}
    for rows in (1, 4, 8, 16, 32):
        command = [BIN / "bench-speed", "decode", "--mode", "int16", "--rows", rows, "--tokens", 16]
        with runners.served([*command, "--runs", 0]) as run:
            measured[rows] = min(run()["decode"]["seconds"] for _ in range(3)) / 16

    def seconds(rows: int) -> float:
        low, high = next(pair for pair in itertools.pairwise(measured) if rows <= pair[1])
        return measured[low] + (measured[high] - measured[low]) * (rows - low) / (high - low)

    size = PROMPTS * SAMPLES
    for rows in (0, 4, 8, 16):
        rollouts = (replies[first : first + size] for first in range(0, len(replies), size))
        steps = [step for rollout in rollouts for step in steps_of(rollout, rows)]
        print(f"drafts up to {rows} rows: {len(steps)} steps, {sum(map(seconds, steps)):.2f} s")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main()
