import pytest

from serving import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server with one worker, for every test that leaves it as it found it."""
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def client(server):
    with server.client() as connected:
        yield connected
