import pytest
import tiny_models
from stand_in_datasets import serving_datasets


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """Every test has a hub and a cache of its own, and works in an empty folder."""
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    for name in ("HF_HUB_OFFLINE", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    with serving_datasets() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        yield hub


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return tiny_models.write_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def sft(model):
    """The arguments of a run, without its data and its folder."""
    settings = ["--set=mode=sft", "--set=learning_rate=0.02", "--set=prompts_per_step=2"]
    return ["train", "--model", model, "--renderer=chatml", "--steps=2", "--threads=1", *settings]
