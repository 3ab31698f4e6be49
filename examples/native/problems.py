"""What the examples share: the model's name, and word problems to learn from."""

import os
import random
from typing import Any

MODEL = os.environ.get("COHORT_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")


def word_problems(held_out: bool = False) -> list[dict[str, Any]]:
    """In a fixed random order. No held-out problem has the two numbers of another."""
    draw = random.Random(0)
    rows = []
    for a in range(2, 13):
        for b in range(2, 13):
            name = draw.choice(["Anna", "Ben", "Chen", "Dana"])
            things = draw.choice(["apples", "pencils", "marbles", "books"])
            problems = [
                (f"has {a} {things} and gets {b} more", f"{a} + {b}", a + b),
                (f"has {a + b} {things} and gives away {b}", f"{a + b} - {b}", a),
                (f"has {a} boxes with {b} {things} in each box", f"{a} * {b}", a * b),
            ]
            if ((a + b) % 5 == 0) == held_out:
                rows += [
                    {
                        "prompt": f"{name} {story}. How many {things} does {name} have now?",
                        "working": f"{working} = {answer}, so {name} has {answer} {things}.",
                        "answer": answer,
                    }
                    for story, working, answer in problems
                ]
    draw.shuffle(rows)
    return rows
