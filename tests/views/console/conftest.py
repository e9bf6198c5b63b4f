import json
from contextlib import ExitStack, contextmanager

import pytest

from planchain import Ledger
from support.postgres import new_database
from support.servers import ThreadServer
from support.stories import spawn

PLAN = {
    "goal": "Refund what customers are owed",
    "allow": {"call": {"refund": {"order": "any", "note": "any", "amount": {"min": 0, "max": 50}}}},
    "ask": {"call": {"refund": {"amount": {"min": 51}}}},
    "steps": {"refunds": {"call": {"refund": "any"}, "max_total": {"amount": 500}}},
    "budget": {"calls": 20},
}


@pytest.fixture
def plan():
    return PLAN


@pytest.fixture
def ledger(request, tmp_path_factory):
    with ExitStack() as stack:
        location = None
        if (way := getattr(request, "param", "folder")) == "postgresql":
            location = new_database()
        elif way == "server":
            location = stack.enter_context(ThreadServer(tmp_path_factory.mktemp("served"))).url
        yield stack.enter_context(Ledger(location, durability="process"))


@pytest.fixture
def console():
    """Starts `planchain console` with these arguments, and gives its link."""

    @contextmanager
    def running(*words):
        with spawn("console", "--json", *words) as process:
            try:
                link = json.loads(process.stdout.readline())["link"]
                assert link.startswith("http://127.0.0.1:")
                yield link
            finally:
                process.terminate()

    with ExitStack() as stack:
        yield lambda *words: stack.enter_context(running(*words))
