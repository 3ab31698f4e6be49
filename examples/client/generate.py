"""Writes the typed client from the server's description of its API.

build/bin/cohort-server --openapi | python3 examples/client/generate.py
"""

import json
import re
import sys
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Schema = dict[str, Any]

PACKAGE = Path(__file__).resolve().parent / "cohort_client"
NOTICE = (
    "# Generated from examples/server/api/api.yaml by examples/client/generate.py. Do not edit."
)
SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
# The statuses for which Python's own protocols expect an error of their own.
PROTOCOL_ERRORS = {
    "__next__": (410, "StopIteration"),
    "__len__": (400, "NoLength(str(error), 400)"),
}
IMPORTS = """\
from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict

from ._runtime import CohortError, Connection, Handle, NoLength, path_part
"""


def camel(name: str) -> str:
    return "".join(word.title() for word in re.split(r"[^a-zA-Z]+", name))


def union(types: list[str]) -> str:
    """Without repeats, and with its literals joined."""
    types = list(dict.fromkeys(types))
    literals = [one[8:-1] for one in types if re.fullmatch(r"Literal\[[^]]*\]", one)]
    others = [one for one in types if not re.fullmatch(r"Literal\[[^]]*\]", one)]
    return " | ".join(([f"Literal[{', '.join(literals)}]"] if literals else []) + others)


def docstring(paragraphs: list[str], indent: str) -> str:
    escaped = [text.replace("\\", "\\\\") for text in paragraphs if text]
    lines = "\n\n".join(textwrap.fill(text, 90 - len(indent)) for text in escaped)
    return textwrap.indent(f'"""{lines}\n"""' if "\n" in lines else f'"""{lines}"""', indent)


@dataclass
class Method:
    name: str
    verb: str
    path: str
    operation: Schema
    body: Schema
    summary: str
    result: Schema | None = None  # of a remote object's function


@dataclass
class Class:
    name: str
    summary: str = ""
    methods: list[Method] = field(default_factory=list)


def json_schema(message: Schema) -> Schema:
    return message["content"]["application/json"]["schema"]


class Generator:
    def __init__(self, description: Schema) -> None:
        self.description = description
        self.records: dict[str, str] = {}  # the source of each TypedDict

    def resolve(self, schema: Schema) -> Schema:
        while "$ref" in schema:
            schema = self.description["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        return schema

    def types_of(self, schema: Schema, name: str, given: bool) -> list[str]:
        """The alternatives. `name` is for a record that has none; `given` is for an argument."""
        if "$ref" in schema:
            return self.types_of(self.resolve(schema), schema["$ref"].rpartition("/")[2], given)
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            names = [name + camel(one.get("title", "")) for one in choices]
            return [t for one, own in zip(choices, names) for t in self.types_of(one, own, given)]
        if "contentSchema" in schema:
            return []
        if "const" in schema or "enum" in schema:
            return [f"Literal[{value!r}]" for value in schema.get("enum", [schema.get("const")])]
        if "properties" in schema:
            return [self.record(schema, name, given)]
        if schema.get("type") == "array":
            items = union(self.types_of(schema["items"], name, given))
            return [f"Sequence[{items}]" if given else f"list[{items}]"]
        if schema.get("type") == "object":
            return ["Mapping[str, Any]" if given else "dict[str, Any]"]
        if schema.get("format") == "handle":
            return ["Handle"]
        return [SCALARS[schema["type"]] if "type" in schema else "Any"]

    def record(self, schema: Schema, name: str, given: bool) -> str:
        fields = ""
        for key, value in schema["properties"].items():
            if not value.get("x-inert"):
                types = self.types_of(value, name + camel(key), given)
                fields += f"    {key!r}: {union([t for t in types if t != 'None'] or types)!r},\n"
        total = set(schema.get("required", [])) >= set(schema["properties"])
        source = f"{name} = TypedDict({name!r}, {{\n{fields}}}, total={total})"
        if self.records.setdefault(name, source) != source:
            raise ValueError(f"two schemas have the name {name}")
        return name

    def classes(self) -> list[Class]:
        classes = {"Client": Class("Client")}
        functions = []
        for path, verbs in self.description["paths"].items():
            for verb, operation in verbs.items():
                if "x-client" not in operation:
                    continue
                owner, name = operation["x-client"].split(".")
                body = operation.get("requestBody")
                body = self.resolve(json_schema(body)) if body else {"properties": {}}
                route = (verb.upper(), path, operation)
                if owner != "*":
                    method = Method(name, *route, body, operation["summary"])
                    classes.setdefault(owner, Class(owner)).methods.append(method)
                    continue
                for variant in body["oneOf"]:
                    title, summary = variant["title"], variant["description"]
                    if name == "*":
                        result = variant.get("x-result", {"type": "null"})
                        functions.append(Method(title, *route, variant, summary, result))
                    else:
                        classes[title] = Class(title, "", [Method(name, *route, variant, summary)])
        for one in classes.values():
            one.methods.sort(key=lambda method: (method.name != "__init__", method.name))
            if one.methods[0].name == "__init__":
                one.summary = one.methods[0].summary
            if kinds := set(one.methods[0].body.get("x-kinds", [])):
                one.methods += [f for f in functions if kinds & set(f.body.get("x-kinds", kinds))]
        return list(classes.values())

    def arguments(self, method: Method) -> tuple[dict[str, list[Schema]], list[str]]:
        """The schemas that each field may have, and the fields that are always required."""
        variants = method.body.get("oneOf", [method.body])
        fields: dict[str, list[Schema]] = {}
        required = []
        for parameter in method.operation["parameters"]:
            if parameter["in"] != "header" and "const" not in parameter["schema"]:
                fields[parameter["name"]] = [parameter["schema"]]
                required += [parameter["name"]] if parameter["required"] else []
        for variant in variants:
            for name, schema in variant["properties"].items():
                if not schema.get("x-inert"):
                    fields.setdefault(name, []).append(schema | {"of": variant.get("title", "")})
        for name in variants[0].get("required", []):
            required += [name] if all(name in one["required"] for one in variants) else []
        return fields, required

    def method(self, method: Method, bound: list[str]) -> str:
        """`bound` are the fields that the object supplies."""
        creates = method.name == "__init__"
        fields, required = self.arguments(method)
        values, defaults = {}, []
        positional: list[str] = []
        keywords: list[str] = []
        for name in required + sorted(set(fields) - set(required)):
            schemas = fields[name]
            if name in bound and not creates:
                values[name] = f"self._ids[{name!r}]"
                continue
            if "const" in schemas[0] and all(s["const"] == schemas[0]["const"] for s in schemas):
                values[name] = repr(schemas[0]["const"])
                continue
            values[name] = name
            types = [t for s in schemas for t in self.types_of(s, s.get("of", "") + "Args", True)]
            types = [one for one in types if one != "None"]
            if name in required:
                positional.append(f"{name}: {union(types)}")
                continue
            listed = positional if method.name == "__getitem__" else keywords
            listed.append(f"{name}: {union([*types, 'None'])} = None")
            if schemas[0].get("default") not in (None, "", {}):
                defaults.append(f"{name}={schemas[0]['default']!r}")

        path = repr(method.path)
        for name in re.findall(r"{(\w+)}", method.path):
            value = values.pop(name).replace("'", '"')
            path = "f" + path.removeprefix("f").replace(f"{{{name}}}", f"{{path_part({value})}}")
        reply = self.resolve(json_schema(method.operation["responses"]["200"]))
        sent = "".join(f"            {name!r}: {value},\n" for name, value in values.items())
        caller = "self._connection" if bound else "self"
        expected = tuple(reply["required"])
        call = f"{caller}._call({method.verb!r}, {path}, {{\n{sent}        }}, {expected!r})"
        returns, lines = self.statements(method, call, bound, fields)

        parameters = ["self", *(["client: Client"] if creates else []), *positional]
        parameters += ["*", *keywords] if keywords else []
        signature = f"    def {method.name}({', '.join(parameters)}) -> {returns}:"
        if len(signature) > 100:
            listing = "".join(f"        {parameter},\n" for parameter in parameters)
            signature = f"    def {method.name}(\n{listing}    ) -> {returns}:"
        notes = [method.summary, f"Defaults: {', '.join(defaults)}." if defaults else ""]
        return "\n".join([signature, docstring(notes, " " * 8), *(" " * 8 + x for x in lines)])

    def statements(
        self, method: Method, call: str, bound: list[str], fields: dict[str, list[Schema]]
    ) -> tuple[str, list[str]]:
        """The type that a method returns, and its body."""
        if method.name == "__init__":
            ids = ", ".join(f"{n!r}: {n if n in fields else f'reply[{n!r}]'}" for n in bound)
            call = f"reply = {call}" if "reply[" in ids else call
            return "None", ["self._connection = client", call, f"self._ids = {{{ids}}}"]
        if method.name == "close":
            return "None", ["if self._closed:", "    return", "self._closed = True", call]
        if method.name == "__iter__":
            return "Iterator[Any]", [call, "return iter(self.__next__, None)"]
        declared = json_schema(method.operation["responses"]["200"])
        reply = self.resolve(declared)["properties"]
        if "status" in reply or method.result == {"type": "null"}:
            return "None", [call]
        if len(reply) == 1:
            [(key, declared)] = reply.items()
            call += f"[{key!r}]"
        name = camel(method.name) + "Result"
        returns = union(self.types_of(method.result or declared, name, False))
        if method.name not in PROTOCOL_ERRORS:
            return returns, [f"return {call}"]
        status, error = PROTOCOL_ERRORS[method.name]
        return "Any" if method.name == "__next__" else returns, [
            "try:",
            "    return " + call.replace("\n", "\n    "),
            "except CohortError as error:",
            f"    if error.status == {status}:",
            f"        raise {error} from error",
            "    raise",
        ]

    def source(self, one: Class) -> str:
        first = one.methods[0]
        if first.name != "__init__":
            head = f'class {one.name}(Connection):\n    """A session with a server."""'
            return "\n\n".join([head, *(self.method(method, []) for method in one.methods)])
        bound = re.findall(r"{(\w+)}", first.path) + first.operation.get("x-handle", [])
        head = f"class {one.name}(Handle):\n{docstring([one.summary], '    ')}"
        return "\n\n".join([head, *(self.method(method, bound) for method in one.methods)])

    def files(self) -> dict[str, str]:
        classes = self.classes()
        sources = [self.source(one) for one in classes]
        api = "\n\n\n".join([IMPORTS.rstrip(), "\n".join(self.records.values()), *sources])
        names = sorted([*self.records, *(one.name for one in classes)])
        exports = "".join(f"    {name} as {name},\n" for name in names)
        package = (
            '"""A typed client for the native API of cohort-server."""\n\n'
            f"from ._api import (\n{exports})\n"
            "from ._runtime import CohortError as CohortError\n\n"
            f"__version__ = {self.description['info']['version']!r}"
        )
        head = f"{NOTICE}\n# ruff: noqa\n# fmt: off\n"
        return {"_api.py": f"{head}{api}\n", "__init__.py": f"{head}{package}\n"}


def main() -> None:
    for name, text in Generator(json.load(sys.stdin)).files().items():
        (PACKAGE / name).write_text(text)


if __name__ == "__main__":
    main()
