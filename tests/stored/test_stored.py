"""What an earlier cohort stored opens whole, and what a later one stored is refused."""

import json
import shutil
import sqlite3
from pathlib import Path

import program
import pytest
import store

FOLDERS = sorted(file.parent for file in Path(__file__).parent.glob("*/expected.json"))
assert FOLDERS


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def expected(request, tmp_path, monkeypatch):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    store.write_inputs()
    return json.loads(Path("expected.json").read_text())


def test_a_stored_run_resumes(expected):
    assert store.go_on_with_run() == pytest.approx(expected["run"], abs=1e-4)


@pytest.mark.parametrize(
    "file", sorted(Path(__file__).parent.glob("*/tuned.json")), ids=lambda file: file.parent.name
)
def test_a_run_from_an_adapter_keeps_its_reference_and_its_split(tmp_path, monkeypatch, file):
    shutil.copytree(file.parent / "tuned", tmp_path / "tuned")
    monkeypatch.chdir(tmp_path)
    store.write_inputs()
    assert store.go_on_with_tuned_run() == pytest.approx(json.loads(file.read_text()), abs=1e-4)


def test_what_was_stored_in_int8_goes_on_in_it(expected):
    """A run or a checkpoint stores only its mode's name. The base is quantised as it loads."""
    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace('model_mode: "fp32"', 'model_mode: "int8"'))
    for file in Path("server").glob("state/checkpoints/*/optimizer.safetensors"):
        store.replace_in_metadata(file, '"fp32"', '"int8"')
    found = store.go_on_with_run() + store.go_on_with_server("int8")
    assert 'model_mode: "int8"' in config.read_text()
    assert found == pytest.approx(expected["run"] + expected["server"], abs=0.15)
    assert found != pytest.approx(expected["run"] + expected["server"], abs=1e-4)


def test_a_stored_state_is_served(expected):
    assert store.go_on_with_server() == pytest.approx(expected["server"], abs=1e-4)


@pytest.mark.parametrize(
    ("files", "field"),
    [
        ("run/config.yaml", "\nformat: "),
        ("run/checkpoints/*", '"format":'),
        ("run/checkpoints/*", '"version":'),  # the loader's
    ],
)
def test_a_newer_format_is_refused_and_left_alone(expected, files, field):
    (file,) = Path().glob(files)
    if file.suffix == ".yaml":
        file.write_text(file.read_text().replace(field, field + "9"))
    else:
        store.replace_in_metadata(file, field, field + "9")
    newer = file.read_bytes()
    done = program.run(*store.TRAIN, "--resume", "--steps", 5)
    assert done.returncode == 2 and ("upgrade it" in done.stderr or "newer cohort" in done.stderr)
    assert file.read_bytes() == newer


def test_newer_progress_of_the_native_api_is_refused(expected):
    with sqlite3.connect("server/state/state.sqlite") as database:
        newer = "json_set(state_json, '$.version', 9)"
        database.execute(f"UPDATE checkpoints SET state_json = {newer} WHERE name = 'c'")
    with pytest.raises(AssertionError, match="saved by a newer cohort"):
        store.go_on_with_server()
