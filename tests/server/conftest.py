import contextlib

import pytest
import tiny_models
from client import Client
from serving import Server


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return tiny_models.write_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture
def serve(tmp_path, tiny):
    """Starts a server with the given configuration."""
    with contextlib.ExitStack() as stack:
        yield lambda **config: stack.enter_context(Server(tmp_path, tiny, threads=1, **config))


@pytest.fixture
def client(serve):
    return Client(serve())
