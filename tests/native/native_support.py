"""A tiny chat model, rows for it, and a client that checks every reply against the description."""

import json
import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import tiny_models
from serving import program

ROOT = Path(__file__).resolve().parents[2]
CLIENT = ROOT / "examples/client"
sys.path.insert(0, str(CLIENT))

import cohort_client  # noqa: E402
import generate  # noqa: E402

MODEL = "org/tiny"
LORA = {"r": 4, "lora_alpha": 8, "target_modules": "all-linear"}
END = 2  # <|im_end|>


def write_model(folder, **changes):
    config = tiny_models.BASE | {"max_position_embeddings": 1024, "vocab_size": 259} | changes
    tiny_models.write_model(folder)
    (folder / "config.json").write_text(json.dumps(config))
    tiny_models.write_tensors(folder / "model.safetensors", tiny_models.model_tensors(config))
    return {"model": str(folder), "aliases": [MODEL], "renderer": "chatml"}


def chat(question, answer=None):
    reply = [] if answer is None else [{"role": "assistant", "content": answer}]
    return {"messages": [{"role": "user", "content": question}, *reply]}


ROWS = [chat(f"{n} + {n}?", "=" * n + str(2 * n)) for n in range(10)]


@cache
def description():
    return json.loads(subprocess.check_output([program(), "--openapi"]))


def check_reply(method, path, fields, reply):
    import jsonschema

    [operation] = [
        verbs[method.lower()]
        for pattern, verbs in description()["paths"].items()
        if method.lower() in verbs and re.fullmatch(re.sub(r"{\w+}", "[^/]+", pattern), path)
    ]
    schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
    if operation["operationId"] == "call_object":
        body = operation["requestBody"]["content"]["application/json"]["schema"]
        variant = generate.variants_of(body)[fields["function"]]
        schema = schema | {"properties": {"result": variant.get("x-result", {"type": "null"})}}
    whole = schema | {"components": description()["components"]}
    jsonschema.Draft202012Validator(whole).validate(reply)


class Client(cohort_client.Client):
    def _call(self, method, path, fields, expected):
        reply = super()._call(method, path, fields, expected)
        check_reply(method, path, fields, reply)
        return reply

    def post(self, path, **fields):
        """For what the typed methods do not let one say."""
        return cohort_client.Client._call(self, "POST", "/api/v1/" + path, fields, ())


def run_example(name, server, *arguments, client=CLIENT, **environment):
    environment |= {"COHORT_URL": server.url, "PYTHONPATH": str(client)}
    command = [sys.executable, ROOT / f"examples/native/{name}.py", *arguments]
    output = subprocess.check_output(command, env=os.environ | environment, text=True)
    print(output)
    return output


def before_and_after(output):
    return [float(value) for value in re.findall(r"(?:before|after): (\S+)", output)]
