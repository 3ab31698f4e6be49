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

from ._runtime import CohortError, Connection, Handle, NoLength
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
    methods: list[Method] = field(default_factory=list)
    bases: list[str] = field(default_factory=list)  # which hold the functions that classes share


def json_schema(message: Schema) -> Schema:
    return message["content"]["application/json"]["schema"]


def variants_of(schema: Schema) -> dict[str, Schema]:
    """By the constant that tells each from the others. A schema without any is its only one."""
    if "oneOf" not in schema:
        return {"": schema}
    by = schema["discriminator"]["propertyName"]
    return {one["properties"][by]["const"]: one for one in schema["oneOf"]}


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
        if "oneOf" in schema:
            variants = variants_of(schema).items()
            return [
                t for key, one in variants for t in self.types_of(one, name + camel(key), given)
            ]
        if isinstance(schema.get("type"), list):
            kind, null = schema["type"]
            return [*self.types_of(schema | {"type": kind}, name, given), SCALARS[null]]
        if "anyOf" in schema:
            return [t for one in schema["anyOf"] for t in self.types_of(one, name, given)]
        if "contentSchema" in schema:
            return []
        if "const" in schema or "enum" in schema:
            values = schema.get("enum", [schema.get("const")])
            return ["None" if value is None else f"Literal[{value!r}]" for value in values]
        if "properties" in schema:
            return [self.record(schema, name, given)]
        if schema.get("type") == "array":
            items = union(self.types_of(schema["items"], name, given))
            return [f"Sequence[{items}]" if given else f"list[{items}]"]
        if schema.get("type") == "object":
            return ["Mapping[str, Any]" if given else "dict[str, Any]"]
        if "x-handle" in schema:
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
        shared: dict[tuple[str, ...], Class] = {}  # a base for the functions of each set of kinds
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
                for key, variant in variants_of(body).items():
                    summary, kinds = variant["description"], tuple(variant.get("x-kinds", ()))
                    if name == "*":
                        result = variant.get("x-result", {"type": "null"})
                        base = shared.setdefault(kinds, Class(f"_{camel(' or '.join(kinds))}Calls"))
                        base.methods.append(Method(key, *route, variant, summary, result))
                    else:
                        classes[key] = Class(key, [Method(name, *route, variant, summary)])
        for one in classes.values():
            one.methods.sort(key=lambda method: (method.name != "__init__", method.name))
            if own := set(one.methods[0].body.get("x-kinds", [])):
                one.bases = [base.name for kinds, base in shared.items() if own & set(kinds or own)]
        return [*shared.values(), *classes.values()]

    def arguments(self, method: Method) -> tuple[dict[str, list[Schema]], list[str]]:
        """The schemas that each field may have, and the fields that are always required."""
        variants = variants_of(method.body)
        fields: dict[str, list[Schema]] = {}
        required = []
        for parameter in method.operation.get("parameters", []):
            if parameter["in"] != "header" and "const" not in parameter["schema"]:
                fields[parameter["name"]] = [parameter["schema"]]
                required += [parameter["name"]] if parameter.get("required") else []
        for key, variant in variants.items():
            for name, schema in variant["properties"].items():
                if not schema.get("x-inert"):
                    fields.setdefault(name, []).append(schema | {"of": key})
        lists = [one.get("required", []) for one in variants.values()]
        return fields, required + [name for name in lists[0] if all(name in one for one in lists)]

    def method(self, method: Method, bound: list[str]) -> str:
        """`bound` are the fields that the object supplies."""
        creates = method.name == "__init__"
        fields, required = self.arguments(method)
        constants, defaults = "", []
        positional: list[str] = []
        keywords: list[str] = []
        for name in required + sorted(set(fields) - set(required)):
            schemas = fields[name]
            if name in bound and not creates:
                continue
            if "const" in schemas[0] and all(s["const"] == schemas[0]["const"] for s in schemas):
                constants += f", {name}={schemas[0]['const']!r}"
                continue
            types = [t for s in schemas for t in self.types_of(s, s.get("of", "") + "Args", True)]
            types = [one for one in types if one != "None"]
            if name in required:
                positional.append(f"{name}: {union(types)}")
                continue
            listed = positional if method.name == "__getitem__" else keywords
            listed.append(f"{name}: {union([*types, 'None'])} = None")
            if schemas[0].get("default") not in (None, "", {}):
                defaults.append(f"{name}={schemas[0]['default']!r}")

        expected = tuple(
            self.resolve(json_schema(method.operation["responses"]["200"]))["required"]
        )
        call = f"self._send({method.verb!r}, {method.path!r}, locals(), {expected!r}{constants})"
        returns, lines = self.statements(method, call, bound, fields)

        parameters = ["self", *(["client: Client"] if creates else []), *positional]
        parameters += ["*", *keywords] if keywords else []
        signature = f"    def {method.name}({', '.join(parameters)}) -> {returns}:"
        if len(signature) > 100:
            listing = "".join(f"        {parameter},\n" for parameter in parameters)
            signature = f"    def {method.name}(\n{listing}    ) -> {returns}:"
        notes = [method.summary, f"Defaults: {', '.join(defaults)}." if defaults else ""]
        body = [" " * 8 + line for line in lines]
        if creates:  # its notes are those of the class
            return "\n".join([docstring(notes, " " * 4), "", signature, *body])
        return "\n".join([signature, docstring(notes, " " * 8), *body])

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
            f"    return {call}",
            "except CohortError as error:",
            f"    if error.status == {status}:",
            f"        raise {error} from error",
            "    raise",
        ]

    def source(self, one: Class) -> str:
        first = one.methods[0]
        if one.name == "Client":
            head, bound = 'class Client(Connection):\n    """A session with a server."""\n', []
        else:
            head = f"class {one.name}({', '.join(one.bases or ['Handle'])}):"
            bound = re.findall(r"{(\w+)}", first.path) + first.operation.get("x-handle", [])
        return head + "\n" + "\n\n".join(self.method(method, bound) for method in one.methods)

    def files(self) -> dict[str, str]:
        classes = self.classes()
        sources = [self.source(one) for one in classes]
        api = "\n\n\n".join([IMPORTS.rstrip(), "\n".join(self.records.values()), *sources])
        names = sorted([*self.records, *(one.name for one in classes if one.name[0] != "_")])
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
