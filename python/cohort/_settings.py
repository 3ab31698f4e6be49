"""From Python's values to the library's settings and files."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from cohort import _native
from cohort._errors import InputError


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InputError(f"a value of the type {type(value).__name__} cannot be written as JSON")


def to_json(value: Any) -> str:
    return json.dumps(value, default=_plain, ensure_ascii=False)


def make_config(settings: Mapping[str, Any]) -> _native.Config:
    """The keys are those of a YAML file, where `lora={"rank": 8}` is `lora.rank`. None is unset."""
    config = _native.Config()

    def put(key: str, value: Any) -> None:
        if isinstance(value, Mapping):
            for name, inner in value.items():
                put(f"{key}.{name}", inner)
        elif isinstance(value, str | os.PathLike):
            config.set(key, os.fspath(value))
        elif value is not None:
            config.set(key, to_json(value))

    for key, value in settings.items():
        put(key, value)
    return config


def files_of(data: Any, spare: Path) -> list[str]:
    """The names of files as they are. Rows are written to `spare`."""
    if isinstance(data, str | os.PathLike):
        return [os.fspath(data)]
    if isinstance(data, Mapping) or not isinstance(data, Iterable):
        raise InputError(
            f"the data is a {type(data).__name__}; give a file's name, a list of rows, or one "
            "split of a data set"
        )
    if isinstance(data, list | tuple) and data and isinstance(data[0], str | os.PathLike):
        return [os.fspath(name) for name in data]
    with spare.open("w", encoding="utf-8") as file:
        for number, row in enumerate(data, 1):
            if not isinstance(row, Mapping):
                raise InputError(f"row {number} is a {type(row).__name__}, and must be a dict")
            file.write(to_json(row) + "\n")
    return [str(spare)]
