import contextlib

import pytest

from planchain import Ledger
from support.postgres import new_database
from support.servers import ThreadServer


@pytest.fixture
def kept(request):
    return getattr(request, "param", "folder")


@pytest.fixture
def store(kept, tmp_path, monkeypatch):
    """Where the log lies. The test runs in an empty folder beside it."""
    (tmp_path / "desk").mkdir()
    monkeypatch.chdir(tmp_path / "desk")
    return new_database() if kept == "postgresql" else str(tmp_path / "ledger")


@pytest.fixture
def location(kept, store):
    """How its users reach it."""
    with ThreadServer(store) if kept == "http" else contextlib.nullcontext() as server:
        yield server.url if server else store


@pytest.fixture
def ledger(location):
    with Ledger(location, durability="process") as opened:
        yield opened
