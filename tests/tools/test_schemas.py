"""The json reward accepts what the jsonschema package does, by Pydantic's and by random schemas."""

import datetime
import enum
import json
import random
import uuid
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest
from program import results, write_rows
from pydantic import BaseModel, Field


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Cat(BaseModel):
    kind: Literal["cat"]
    size: Size = Field(Size.SMALL, description="How large.")


class Dog(BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid")
    kind: Literal["dog"]
    tricks: set[str] = Field(max_length=2)


class Owner(BaseModel):
    id: uuid.UUID
    title: str = Field(min_length=1, max_length=3, pattern="^[a-zé]+$")
    born: datetime.date | None
    age: int = Field(ge=0, lt=150, multiple_of=2)
    place: tuple[float, str]
    scores: dict[str, float]
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]]
    parent: "Owner | None" = None


OWNER = {"id": str(uuid.UUID(int=5)), "title": "été", "born": "2000-02-29", "age": 4}
OWNER |= {"place": [1.5, "x"], "scores": {"a": 1}, "parent": None}
OWNER |= {"pets": [{"kind": "cat", "size": "large"}, {"kind": "dog", "tricks": ["a", "b"]}]}
SCALARS = [None, True, False, 0, 1, 2, 2.0, 2.5, -3, 150, "", "a", "b", "2", "éé", "a\0bc", "true"]
KEYS = ["a", "b", "$ref"]


def any_value(draw, depth=2):
    kind = draw.randrange(4 if depth else 2)
    if kind < 2:
        return draw.choice(SCALARS)
    items = [any_value(draw, depth - 1) for _ in range(draw.randrange(4))]
    return items if kind == 2 else {draw.choice(KEYS): item for item in items}


def changed(draw, value):
    if not isinstance(value, list | dict) or not value or draw.random() < 0.1:
        return any_value(draw, 1)
    copy = value.copy()
    key = draw.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    if draw.random() < 0.2:
        del copy[key]
    else:
        copy[key] = changed(draw, copy[key])
    return copy


def any_schema(draw, depth, refs):
    """`refs` may be named without a circle. Within a part of the value, the root may be too."""
    if draw.random() < 0.1:
        return draw.random() < 0.7
    types = ["array", "boolean", "integer", "null", "number", "object", "string"]
    makers = {
        "type": lambda: draw.sample(types, 3),
        "enum": lambda: [any_value(draw, 1) for _ in range(5)],
        "const": lambda: any_value(draw, 1),
        "pattern": lambda: draw.choice(["^a", "^..$", "[0-9]"]),
        "multipleOf": lambda: draw.choice([2, 0.5]),
        "uniqueItems": lambda: draw.random() < 0.8,
        "required": lambda: draw.sample(KEYS, 1),
        "dependentRequired": lambda: {"a": ["b"]},
    }
    sizes = [end + what for end in ("min", "max") for what in ("Length", "Items", "Properties")]
    for key in [*sizes, "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]:
        makers[key] = lambda: draw.randrange(3)
    if refs:
        makers["$ref"] = lambda: draw.choice(refs)

    def same():
        return any_schema(draw, depth - 1, refs)

    def inside():
        return any_schema(draw, depth - 1, ["#", "#/$defs/A"])

    if depth:
        makers |= dict.fromkeys(["not", "if", "then", "else"], same)
        makers |= dict.fromkeys(["allOf", "anyOf", "oneOf"], lambda: [same(), same()])
        makers |= dict.fromkeys(["items", "contains", "additionalProperties"], inside)
        makers |= {"prefixItems": lambda: [inside(), inside()], "propertyNames": inside}
        makers |= {"properties": lambda: {key: inside() for key in draw.sample(KEYS, 2)}}
    keys = draw.sample(sorted(makers), 3 if depth else 1)
    return {key: makers[key]() for key in keys + ["then", "else"] * ("if" in keys)}


def compare(folder, schema, values):
    """Returns how many fit."""
    (folder / "schema.json").write_text(json.dumps(schema))
    data = write_rows(folder / "rows.jsonl", [{"response": json.dumps(one)} for one in values])
    name = f"json:schema={folder / 'schema.json'},field=-"
    peer = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())
    lines = results("grade", "--data", data, "--reward", name)
    for value, line in zip(values, lines, strict=True):
        assert line["reward"] == peer.is_valid(value), json.dumps([schema, value, line])
    return sum(line["reward"] for line in lines)


def test_a_schema_of_pydantics(tmp_path):
    draw = random.Random(0)
    whole = OWNER | {"parent": OWNER}
    Owner.model_validate(whole)
    values = [whole, *(changed(draw, whole) for _ in range(1000))]
    assert 50 < compare(tmp_path, Owner.model_json_schema(), values) < 500


@pytest.mark.parametrize("seed", range(5))
def test_random_schemas(tmp_path, seed):
    draw = random.Random(seed)
    fitting = 0
    for _ in range(100):
        schema = {"allOf": [any_schema(draw, 2, ["#/$defs/A"])]}
        schema["$defs"] = {"A": any_schema(draw, 1, [])}
        fitting += compare(tmp_path, schema, [any_value(draw) for _ in range(100)])
    assert 2000 < fitting < 8000
