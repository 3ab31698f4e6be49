"""A reward in Python: cohort train --reward 'exec:python3 examples/reward.py'.

It gives 0.8 for a reply that holds the row's answer as a word, and up to 0.2 for brevity.
"""

import json
import re
import sys
from typing import Any


def score(row: dict[str, Any]) -> dict[str, Any]:
    """`row` has the fields of one row of data, and the model's reply as `response`."""
    if row.get("answer") is None:
        return {"reward": None, "error": "the row has no answer"}  # missing, which is not 0
    words = re.findall(r"\w+", row["response"].casefold())
    found = float(str(row["answer"]).casefold() in words)
    brevity = found / max(len(words), 1)
    return {"reward": 0.8 * found + 0.2 * brevity, "parts": {"found": found, "brevity": brevity}}


if __name__ == "__main__":
    for line in sys.stdin:
        # One line for each request, flushed. Logs belong on standard error.
        print(json.dumps(score(json.loads(line))), flush=True)
