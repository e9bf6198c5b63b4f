import time
from contextlib import contextmanager

import pytest


@pytest.fixture(params=["live", "exported"])
def place(request, fleet):
    """The options that name the fleet's log. A store and an export each apply a query in their own way."""
    return getattr(fleet, request.param)


@pytest.fixture
def in_zone(monkeypatch):
    def set_zone(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield set_zone
    monkeypatch.undo()
    time.tzset()


@pytest.fixture
def served(monkeypatch, tmp_path):
    """Serves a story's ledger, to be read with an auditor's token. Gives the options that name it."""
    from support.servers import ThreadServer

    @contextmanager
    def serving(story):
        with ThreadServer(story.folder) as server:
            monkeypatch.setenv("PLANCHAIN_HOME", str(tmp_path / "auditor"))
            monkeypatch.setenv("PLANCHAIN_TOKEN", server.token("auditor"))
            yield "--ledger", server.url

    return serving
