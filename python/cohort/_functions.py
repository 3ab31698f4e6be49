"""Users' functions: their names, the schemas of tools, and calls of those that are async."""

import asyncio
import functools
import inspect
import re
import threading
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any

from cohort._errors import InputError

_SCALARS = {int: "integer", float: "number", str: "string", bool: "boolean", type(None): "null"}
_starting = threading.Lock()


def name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    """One loop serves all calls, since clients bind to the first. A notebook's own is busy."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="cohort-async", daemon=True).start()
    return loop


def settled(results: Sequence[Any], *, keep_errors: bool = False) -> list[Any]:
    """The results of calls, after those that can be awaited have run side by side."""
    waiting = [i for i, result in enumerate(results) if inspect.isawaitable(result)]
    found = list(results)
    if not waiting:
        return found

    async def gather() -> list[Any]:
        return await asyncio.gather(*(found[i] for i in waiting), return_exceptions=keep_errors)

    with _starting:
        future = asyncio.run_coroutine_threadsafe(gather(), _loop())
    try:
        for i, result in zip(waiting, future.result()):
            found[i] = result
    finally:
        future.cancel()
    return found


def _schema_of(hint: Any) -> dict[str, Any]:
    origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        kinds = [_schema_of(part) for part in parts if part is not type(None)]
        if len(kinds) == 1:
            schema = kinds[0]
        elif all(list(kind) == ["type"] for kind in kinds):
            schema = {"type": sorted(kind["type"] for kind in kinds)}
        else:
            schema = {"anyOf": kinds}
        return schema | ({"nullable": True} if type(None) in parts else {})
    if origin is typing.Literal:
        names = list(dict.fromkeys(_SCALARS[type(part)] for part in parts))
        return {"type": names[0] if len(names) == 1 else names, "enum": list(parts)}
    if origin is list:
        return {"type": "array"} | ({"items": _schema_of(parts[0])} if parts else {})
    if origin is dict:
        return {"type": "object"} | (
            {"additionalProperties": _schema_of(parts[1])} if parts else {}
        )
    if origin is Any:
        return {}
    if origin not in _SCALARS:
        raise InputError(f"a tool's argument cannot have the type {hint}, which JSON lacks")
    return {"type": _SCALARS[origin]}


def tool_schema(function: Callable[..., Any]) -> dict[str, Any]:
    """From type hints and a docstring in Google's style, as transformers reads them."""
    name = name_of(function)
    summary, *rest = re.split(
        r"^\s*(Args|Returns|Raises):", inspect.getdoc(function) or "", flags=re.MULTILINE
    )
    sections = dict(zip(rest[::2], rest[1::2]))
    if not summary.strip():
        raise InputError(f"the tool {name} needs a docstring, which tells the model what it does")
    _, *entries = re.split(r"^\s*(\w+):", sections.get("Args", ""), flags=re.MULTILINE)
    told = {key: " ".join(text.split()) for key, text in zip(entries[::2], entries[1::2])}
    hints = typing.get_type_hints(function)
    given = inspect.signature(function).parameters
    for key in given:
        if key not in hints or key not in told:
            raise InputError(f"the tool {name} needs a type hint and a line under Args: for {key}")
    properties = {key: _schema_of(hints[key]) | {"description": told[key]} for key in given}
    parameters: dict[str, Any] = {"type": "object", "properties": properties}
    if required := [key for key, one in given.items() if one.default is one.empty]:
        parameters["required"] = required
    schema = {"name": name, "description": summary.strip(), "parameters": parameters}
    if "return" in hints:
        returned = {"description": sections["Returns"].strip()} if "Returns" in sections else {}
        schema["return"] = _schema_of(hints["return"]) | returned
    return {"type": "function", "function": schema}
