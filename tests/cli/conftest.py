import program
import pytest
import tiny_models


@pytest.fixture
def model(tmp_path):
    return tiny_models.write_model(tmp_path / "model")


@pytest.fixture
def tokens(tmp_path):
    return program.write_rows(tmp_path / "tokens.jsonl", [{"tokens": tiny_models.TOKENS}])
