"""Lists what users' programs can name: declarations, flags, routes and their fields.

    COHORT_BIN=build/bin PYTHONPATH=tests/support python3 tests/released/surface.py > LIST

Each line is an owner, a colon and its names. `fields` are in order, since aggregates are
initialised in that order. The headers are read as clang-format lays them out.
"""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import program
import serving

ROOT = Path(__file__).resolve().parents[2]
HIDDEN = re.compile(
    r"^namespace [\w:]*detail[\w:]* \{$.*?^\}  // namespace [\w:]*detail", re.M | re.S
)
TYPE = re.compile(r"(?:struct|class|enum class|concept|using) (\w+)")
FUNCTION = re.compile(r"(operator[^\s(]*(?:\(\))?|\w+)\(")
VALUE = re.compile(r"(\w+)(?:;|\{| =)")
NOT_A_DECLARATION = re.compile(
    r"[ #}]|$|namespace|template|requires|static_assert|using std|friend .*detail|.*~|.*:$"
)


def name_in(line):
    """The kind and the name of what a line declares, if anything."""
    if NOT_A_DECLARATION.match(line):
        return None
    if found := TYPE.match(line):
        return "names", found[1]
    while (shorter := re.sub(r"(?<=\w)<[^<>]*>", "", line)) != line:
        line = shorter
    function, value = FUNCTION.search(line), VALUE.search(line)
    if function and not (value and value.start() < function.start()):
        is_member = line[: function.start()].endswith("::")  # and declared in its class
        return None if is_member else ("names", function[1])
    return value and ("names" if "constexpr" in line else "fields", value[1])


def declarations(header, text):
    text = re.sub(r" *//.*", "", HIDDEN.sub("", text))
    found = defaultdict(list)
    for line in text.splitlines():
        if named := name_in(line):
            found[f"names {header}"].append(named[1])
    for name, values in re.findall(r"enum class (\w+)[^{]*\{([^}]*)", text):
        found[f"fields {header} {name}"] += re.findall(r"(\w+)[^,]*", values)
    for name, body in re.findall(r"^(?:struct|class) (\w+)[^\n]*\{$(.*?)^\};", text, re.M | re.S):
        public = body.partition("\n private:")[0].split("\n public:")[-1]
        for line in public.splitlines():
            if named := name_in(line[2:]):
                found[f"{named[0]} {header} {name}"].append(named[1])
    return found


def flags():
    commands = re.findall(r"^  (\w+) ", program.run("--help").stdout, re.M)
    programs = {f"cohort {name}": program.command(name) for name in commands}
    for owner, command in (programs | {"cohort-server": [serving.program()]}).items():
        text = subprocess.check_output([*command, "--help"], text=True)
        yield f"flags {owner}", re.findall(r"^ +(?:-\w, *)?(--[\w-]+)", text, re.M)


def routes():
    api = json.loads(subprocess.check_output([serving.program(), "--openapi"]))

    def names(schema):
        if isinstance(schema, list):
            return [name for part in schema for name in names(part)]
        if not isinstance(schema, dict):
            return []
        own = [*schema.get("properties", {}), *schema.get("enum", []), schema.get("const")]
        own = [name for name in own if isinstance(name, str) and re.fullmatch(r"[\w.-]+", name)]
        return own + names(list(schema.values()))

    for path, methods in api["paths"].items():
        for method, operation in methods.items():
            yield f"route {method.upper()} {path}", names(operation)
    for name, schema in api["components"]["schemas"].items():
        yield f"schema {name}", names(schema)


def surface():
    found = {}
    for path in sorted((ROOT / "include").rglob("*.hpp")):
        found |= declarations(path.relative_to(ROOT / "include").as_posix(), path.read_text())
    found |= dict(flags()) | dict(routes())
    return {owner: list(dict.fromkeys(names)) for owner, names in found.items()}


if __name__ == "__main__":
    for owner, names in surface().items():
        print(f"{owner}:", *names)
