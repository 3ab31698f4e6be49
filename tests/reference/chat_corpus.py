"""Conversations for comparing chat templates, and the published templates that TRL installs."""

import importlib.util
from pathlib import Path
from typing import Any

ODD = " é語 <b>&'q'\"\\\t\u00a0😀\n"
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "weather",
            "description": f"Tells the weather.{ODD}",
            "parameters": {
                "type": "object",
                "properties": {
                    "town": {"type": "string", "description": "Where's <it>?"},
                    "days": {"type": "integer", "description": "How long", "default": 1},
                    "unit": {"type": "string", "enum": ["C", "F"], "nullable": True},
                    "hours": {"type": "array", "items": {"type": "number", "minimum": 0.5}},
                    "near": {
                        "type": "object",
                        "properties": {"y": {"type": "number"}, "x": {"type": "boolean"}},
                        "required": ["y"],
                    },
                },
                "required": ["town"],
            },
            "return": {"type": "string"},
        },
    },
    {
        "type": "function",
        "function": {
            "name": "clock",
            "description": "Tells the time.",
            "parameters": {"type": "object", "properties": {}},
        },
    },
]


def published() -> dict[str, str]:
    """By name, with TRL's own variants for training."""
    trl = importlib.util.find_spec("trl")
    assert trl is not None and trl.origin is not None
    folder = Path(trl.origin).parent / "chat_templates"
    return {path.stem: path.read_text() for path in sorted(folder.glob("*.jinja"))}


def say(role: str, content: Any, **rest: Any) -> dict[str, Any]:
    return {"role": role, "content": content, **rest}


def call(number: int, name: str, arguments: Any) -> dict[str, Any]:
    function = {"name": name, "arguments": arguments}
    return {"id": f"call{number:05}", "type": "function", "function": function}


def answer(number: int, name: str, content: Any) -> dict[str, Any]:
    return say("tool", content, tool_call_id=f"call{number:05}", name=name)


def conversations() -> list[list[dict[str, Any]]]:
    """Some are in an order or a form that many templates refuse."""
    system, ask, again = (
        say("system", f"Be brief.{ODD}"),
        say("user", f"{ODD}Hi?"),
        say("user", "So?"),
    )
    reply = say("assistant", f"\nYes.{ODD}")
    thought = say("assistant", "Yes.", reasoning_content=f"\nHm.{ODD}")
    inline = say("assistant", "<think>\nHm.\n</think>\n\nYes.")
    arguments = {"town": ODD, "days": 2, "hours": [1.5, 1e22], "near": {"y": None, "x": True}}
    first, second = call(1, "weather", arguments), call(2, "clock", {})
    calling = say("assistant", "", tool_calls=[first])
    both = say("assistant", "Wait.", tool_calls=[first, second])
    rain, noon = answer(1, "weather", f"Rain{ODD}"), answer(2, "clock", '{"hour": 12}')
    return [
        [ask],
        [system, ask],
        [ask, reply],
        [system, ask, reply, again],
        [system, ask, thought],
        [ask, thought, again, thought],
        [ask, inline, again, inline],
        [ask, calling],
        [system, ask, calling, rain],
        [ask, calling, rain, thought, again],
        [ask, calling | {"reasoning_content": "Look."}, rain, calling, rain, thought],
        [system, ask, both, rain, noon, reply],
        [ask, both, noon, rain],
        [ask, {"role": "assistant", "tool_calls": [second]}, answer(2, "clock", {"hour": 12})],
        [ask, say("assistant", None, tool_calls=[call(1, "weather", '{"town": "Rome"}')]), rain],
        [
            say(one["role"], [{"type": "text", "text": one["content"]}])
            for one in (system, ask, reply)
        ],
        [say("user", [{"type": "image"}, {"type": "text", "text": "What?"}])],
        [ask, again, system, reply, reply],
        [say("developer", "Obey."), say("user", ""), say("assistant", "")],
        [reply],
        [ask, rain],
    ]
