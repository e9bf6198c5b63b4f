import json
from contextlib import ExitStack, contextmanager

import pytest

from planchain import Ledger
from planchain._runtimes.hooks import always
from planchain._views.console.app import build_console
from planchain._views.console.session import Session
from support.browser import chromium, tab
from support.postgres import new_database
from support.servers import ThreadApp, ThreadServer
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


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def run(ledger, plan, tmp_path):
    return ledger.start(plan, id="support", workspace=tmp_path)


@pytest.fixture
def visit(browser):
    """A page that has logged in to a console in this process. It looks for news ten times as often."""

    def visiting(ledger, signer=None, **options):
        async def served(scope, receive, send):  # the console is built once its address is known
            if scope["type"] == "http":
                await app(scope, receive, send)

        server = stack.enter_context(ThreadApp(served))
        app, link = build_console(Session(ledger, signer or ledger._owner(), always), server.url)
        page = stack.enter_context(tab(browser, base_url=link.partition("login")[0], **options))
        page.add_init_script("{ const later = setTimeout; setTimeout = (then, pause) => later(then, pause / 10) }")
        page.goto(link, wait_until="commit")
        page.get_by_role("heading", name="Inbox").wait_for()
        return page

    with ExitStack() as stack:
        yield visiting
