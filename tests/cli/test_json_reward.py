"""The json reward. tests/tools compares its schemas with the jsonschema package's."""

import json

import program
import pytest
from program import error, results, write_rows

PERSON = {
    "$defs": {"Place": {"type": "object", "properties": {"city": {"type": "string"}}}},
    "type": "object",
    "properties": {
        "name": {"type": "string", "pattern": "^\\p{Lu}.{2}$"},
        "age": {"type": "integer", "minimum": 0},
        "born": {"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]},
        "home": {"$ref": "#/$defs/Place", "required": ["city"]},
    },
    "required": ["name"],
    "additionalProperties": False,
}
ZOE = {"name": "Zoë", "age": 3, "born": None, "home": {"city": "Oslo"}}
TEXT = json.dumps(ZOE)


@pytest.fixture
def grade(tmp_path):
    def arguments(replies, schema=PERSON, options="", answer=ZOE):
        (tmp_path / "schema.json").write_text(json.dumps(schema))
        rows = [{"response": reply, "answer": answer} for reply in replies]
        name = f"json:schema={tmp_path / 'schema.json'}{options}"
        return ["grade", "--data", write_rows(tmp_path / "rows.jsonl", rows), "--reward", name]

    return arguments


def rewards(arguments):
    return [line["reward"] for line in results(*arguments)]


def test_json_is_found_after_thinking_in_one_fence_or_in_tags(grade):
    found = [f"<think>{{}}</think>\n{TEXT}", f"Here:\n```json\n{TEXT}\n```\nDone.", f"```{TEXT}```"]
    found += [f"<answer>\n```JSON\n{TEXT}\n```</answer>"]
    lost = [f"<think>{TEXT}", f"```\n{TEXT}\n```\n```\n{{}}\n```", TEXT[:-1], TEXT * 2, "[" * 999]
    assert rewards(grade([TEXT, *found, *lost])) == [1] * 5 + [0] * 5
    assert rewards(grade([TEXT, *found], options=",bare=true")) == [1, 1, 0, 0, 0]


def test_a_reply_that_fits_gets_the_share_of_its_right_fields(grade):
    changes = [{"age": 3.0}, {"age": 4}, {"home": {"city": "Rome"}, "born": "2024-02-29"}]
    changes += [{"age": "3"}, {"born": "2023-02-29"}, {"home": {}}, {"name": "zoë"}, {"more": 1}]
    replies = [json.dumps(ZOE | change) for change in changes]
    assert rewards(grade(replies)) == [1, 0.75, 0.5, 0, 0, 0, 0, 0]
    assert rewards(grade(replies, answer=TEXT)) == [1, 0.75, 0.5, 0, 0, 0, 0, 0]
    assert rewards(grade(replies, options=",partial=false")) == [1] + [0] * 7
    assert rewards(grade(replies, options=",field=-", answer=None)) == [1] * 3 + [0] * 5


def test_a_list_is_one_field_and_an_absent_field_is_null(grade):
    answer = {"items": [{"a": 1, "b": None}, {"a": 2}], "note": None}
    replies = ['{"items": [{"a": 1}, {"a": 2}]}', '{"items": [{"a": 2}, {"a": 1}]}', "[]", "null"]
    assert rewards(grade(replies, schema=True, answer=answer)) == [1, 0.5, 0, 0]


@pytest.mark.parametrize(("answer", "cause"), [(None, "field=-"), ("n/a", "object or list")])
def test_a_row_without_an_expected_object_has_no_reward(grade, answer, cause):
    (line,) = results(*grade([TEXT], answer=answer))
    assert line["reward"] is None and cause in line["failure"]


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"properties": {"a": {"requried": ["b"]}}}, "#/properties/a/requried: this keyword"),
        ({"unevaluatedProperties": False}, "cannot be checked"),
        ({"format": "duration"}, "choose from date"),
        ({"type": "str"}, "no type"),
        ({"required": True}, "must be a list"),
        ({"pattern": "("}, "not a regular expression"),
        ({"$ref": "other.json#/a"}, "copy what it names"),
        ({"$ref": "#/$defs/A"}, "names nothing"),
        ({"$ref": "#/$defs/A", "$defs": {"A": {"not": {"$ref": "#"}}}}, "defined by itself"),
        ([], "must be a schema"),
        ({"allOf": [{"$ref": f"#/enum/{n}"} for n in range(300)], "enum": [{}] * 300}, "most 256"),
        ({"title": "x" * 2_000_000}, "MB"),
    ],
)
def test_a_schema_that_cannot_be_checked_is_refused(grade, schema, cause):
    message = error(*grade([TEXT], schema=schema))
    assert cause in message and "schema.json" in message


def test_a_reply_past_a_limit_has_no_reward(grade):
    branch = {"items": {"$ref": "#"}, "type": "array"}
    schema = {"anyOf": [{"type": "string", "pattern": "^(a+)+$"}, branch, branch]}
    replies = ["[" * 60 + "1" + "]" * 60, f'"{"a" * 40}b"', f'"{"a" * 300_000}"']
    *lines, long = results(*grade([*replies, f'"{"a" * 200_000}"'], schema, ",field=-"))
    for line, cause in zip(lines, ["$refs", "pattern", "262144 bytes"], strict=True):
        assert line["reward"] is None and cause in line["failure"]
    assert long["reward"] == 1


def test_a_run_resumes_from_another_folder(tmp_path, train, monkeypatch):
    (tmp_path / "schema.json").write_text("\ufeff{}\r\n", encoding="utf-16-le")
    monkeypatch.chdir(tmp_path)
    name = "json:schema=schema.json,field=-"
    results(*train, tmp_path / "run", "--steps", 1, "--reward", name)
    monkeypatch.chdir(tmp_path / "model")
    results("train", "--out", tmp_path / "run", "--steps", 2, "--resume")
    assert len(program.read_rows(tmp_path / "run" / "metrics.jsonl")) == 2
