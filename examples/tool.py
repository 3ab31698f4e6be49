"""A tool in Python, by the name 'exec:python3 examples/tool.py'. It tells a date's weekday."""

import datetime
import json
import sys
from typing import Any

WEEKDAY = {
    "name": "weekday",
    "description": "Gives the day of the week.",
    "parameters": {
        "type": "object",
        "properties": {"date": {"type": "string", "description": "YYYY-MM-DD"}},
        "required": ["date"],
    },
}


def answer(request: dict[str, Any]) -> dict[str, Any]:
    if request.get("list_tools"):
        return {"tools": [WEEKDAY]}
    try:
        date = datetime.date.fromisoformat(request["arguments"]["date"])
    except (KeyError, TypeError, ValueError):
        return {"error": "date must be YYYY-MM-DD"}  # the model reads this, and may try again
    return {"result": date.strftime("%A")}


if __name__ == "__main__":
    for line in sys.stdin:
        # One line for each request, flushed. Logs belong on standard error.
        print(json.dumps(answer(json.loads(line))), flush=True)
