import pytest

from planchain import Ledger
from support.ledgers import Clock
from support.postgres import new_database
from support.servers import PLAN, ThreadServer


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def location(request, tmp_path):
    return new_database() if getattr(request, "param", "") == "postgresql" else tmp_path / "server"


@pytest.fixture
def server(location, clock):
    with ThreadServer(location, clock=clock) as running:
        yield running


@pytest.fixture
def ledger(server):
    with Ledger(server.url) as opened:
        yield opened


@pytest.fixture
def run(ledger):
    return ledger.start(PLAN, id="shop")


@pytest.fixture
def elsewhere(tmp_path_factory, monkeypatch):
    """Go on as on a machine that has none of the keys made so far."""

    def move(token=""):
        monkeypatch.setenv("PLANCHAIN_HOME", str(home := tmp_path_factory.mktemp("elsewhere")))
        monkeypatch.setenv("PLANCHAIN_TOKEN", token)
        return home

    return move
