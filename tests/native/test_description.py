"""The routes, the description and the generated client agree."""

import os
import re
import subprocess
import sys
from pathlib import Path

import cohort_client
import generate
import hypothesis
import pytest
import schemathesis
import yaml
from native_support import CLIENT, LORA, MODEL, ROOT, ROWS, description, run_example
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks
from serving import program

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


def test_the_generated_client_is_fresh(server):
    served = server.call("GET", "/openapi.json")[1]
    assert served == description()
    for name, text in generate.Generator(served).files().items():
        assert "Do not edit" in text.splitlines()[0]
        assert (CLIENT / "cohort_client" / name).read_text() == text, (
            "run examples/client/generate.py"
        )


def test_the_file_is_plain_openapi():
    """Another reader of YAML finds what the server serves, and that fits OpenAPI's own schema."""
    written = yaml.safe_load((ROOT / "examples/server/api/api.yaml").read_text())
    del written["x-anchors"]
    written["info"]["version"] = description()["info"]["version"]
    assert written == description()
    schemathesis.openapi.from_dict(written).validate()


@pytest.mark.parametrize(
    ("route", "fields", "message"),
    [
        ("set_loss", {}, "the request: 'loss_cls' is missing"),
        ("set_loss", {"loss_cls": "x"}, 'loss_cls is "x", but this server takes "BNPOLoss" or'),
        ("set_loss", {"loss_cls": "GRPOLoss", "beta": -1}, "beta is -1; it must be at least 0"),
        ("set_loss", {"loss_cls": "CISPOLoss", "epsilon_high": 1}, "sets 'epsilon_high' to 1"),
        ("load", {}, "the request: 'name' is missing"),
        ("load", {"name": "a", "adapter_name": ""}, "its length must be at least 1"),
        ("load", {"name": "a", "adapter_name": "a\0" * 101}, "it must be at most 200"),
        ("save", {"consumed_train_samples": 1.5}, "is 1.5, but this server takes integer"),
        ("save", {"consumed_train_samples": 2**63}, "it must fit 64 bits"),
        ("calculate_loss", {"old_logps": [[0], [0, "x"]]}, 'old_logps[1][1] is "x", but'),
        ("add_adapter_to_model", {"config": '{"bias": "all"}'}, 'config.bias is "all", but'),
        ("add_adapter_to_model", {"config": {"use_dora": True}}, "config sets 'use_dora' to true"),
    ],
)
def test_a_refusal_names_the_field(client, route, fields, message):
    with pytest.raises(cohort_client.CohortError, match=re.escape(message)):
        client.post(f"model/{MODEL}/twinkle/{route}", **{"adapter_name": "a"} | fields)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            b"operationId: set_loss,",
            b"operationId: set_lost,",
            "api.yaml has no operation set_loss",
        ),
        (
            b"  # Sessions, runs and checkpoints",
            b"  /x: {get: {operationId: x}}",
            "api.yaml describes GET /x, which nothing serves",
        ),
    ],
)
def test_a_server_whose_description_disagrees_does_not_start(tmp_path, served, old, new, message):
    binary = Path(program()).read_bytes()
    assert binary.count(old) == 1
    changed = tmp_path / "server"
    changed.write_bytes(binary.replace(old, new.ljust(len(old))))
    changed.chmod(0o755)
    command = [changed, "--model", served["model"], "--port", "0", "--state", tmp_path / "state"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and message in result.stderr


def test_the_examples_run_with_the_installed_client_and_no_torch(tmp_path, server):
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-deps"]
    subprocess.run([*install, "--no-build-isolation", "--target", tmp_path, CLIENT], check=True)
    assert subprocess.run([sys.executable, "-c", "import torch"], capture_output=True).returncode
    options = {"client": tmp_path, "COHORT_MODEL": MODEL}
    path = run_example("lora_sft", server, **options).split()[-1]
    assert run_example("sample", server, path, **options).count("ids:") == 3
    assert "step 2: reward" in run_example("math_grpo", server, "2", **options)
    assert "epoch 8: loss" in run_example("self_cognition_sft", server, **options)


def test_the_manuals_python_runs(server):
    text = (ROOT / "docs/apis.md").read_text()
    text = text.replace("HuggingFaceTB/SmolLM2-135M-Instruct", MODEL)
    blocks = re.findall(
        r"```python\n(.*?)```", text.replace("http://127.0.0.1:8000", server.url), re.S
    )
    names = {}
    for block in blocks:
        exec(block, names)
    assert names["reply"].model == names["path"]


def test_schemathesis_finds_no_server_error_and_no_reply_off_the_schema(server, client, new_model):
    """Most requests get real names in place of random ones, so that they reach their handlers."""
    path = new_model().save(name="fuzz")
    dataset = cohort_client.Dataset(client, {"data": ROWS})
    dataset.set_template(MODEL)
    objects = [
        dataset,
        cohort_client.IterablePackingDataset(client, {"data": ROWS}),
        cohort_client.DataLoader(client, dataset, 2),
        cohort_client.InputProcessor(client),
        cohort_client.MathReward(client),
    ]
    real = {
        "adapter_name": ["adapter0"],
        "model": [MODEL, path],
        "model_id": [MODEL],
        "run_id": [path.split("/")[2]],
        "checkpoint_id": ["weights/fuzz"],
        "twinkle_path": [path],
        "adapter_uri": [path, None],
        "name": [path, "fuzz"],
        "inputs": [ROWS[:1], ROWS[:2]],
        "messages": [ROWS[0]["messages"]],
        "config": [LORA],
        "dataset": [dataset._ids["processor_id"]],
        "processor_id": [one._ids["processor_id"] for one in objects],
    }
    schema = schemathesis.openapi.from_url(server.url + "/openapi.json")
    headers = {"Authorization": "Bearer key", "X-Twinkle-Session-Id": client.session_id}
    examples = int(os.environ.get("COHORT_FUZZ_EXAMPLES", 8))
    accepted = set()

    def fuzz(operation, mode):
        @hypothesis.settings(
            max_examples=examples * (4 if "processor" in operation.path else 1),
            deadline=None,
            database=None,
            derandomize=True,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(
            operation.as_strategy(generation_mode=mode),
            hypothesis.strategies.randoms(use_true_random=True),
        )
        def attempt(case, draw):
            if "model" in (case.path_parameters or {}):
                case.path_parameters["model"] = MODEL
            for fields in case.body, case.path_parameters:
                for name in sorted(real.keys() & fields.keys()) if isinstance(fields, dict) else []:
                    if fields[name] != MODEL and draw.random() < 0.8:
                        fields[name] = draw.choice(real[name])
            if isinstance(case.body, dict) and case.body.get("function") == "close":
                case.body["processor_id"] = "pid:none"
            if isinstance(case.body, dict) and case.body.get("n") in list(range(5, 1025)):
                case.body["n"] = 4  # more are allowed, and only take long
            if (
                case.call_and_validate(headers=headers, checks=CHECKS, timeout=300).status_code
                == 200
            ):
                accepted.add(operation.label)

        attempt()

    operations = [result.ok() for result in schema.get_all_operations()]
    operations.sort(key=lambda one: "remove" in one.path or one.method == "delete")
    for operation in operations:
        fuzz(operation, schemathesis.GenerationMode.POSITIVE)
        if operation.body:
            fuzz(operation, schemathesis.GenerationMode.NEGATIVE)
    assert len(accepted) > 0.7 * len(operations), {one.label for one in operations} - accepted
