import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from planchain import Ledger
from support import ROOT
from support.browser import fits, tab
from support.servers import ThreadServer
from support.stories import assert_inert, cli, hostile, spawn

PHONE = {"width": 360, "height": 740}


def log_in(page, link):
    page.goto(link, wait_until="commit")
    page.get_by_role("heading", name="Inbox").wait_for()


def press(page, text):
    """Reach a link or button with the Tab key alone, and press Enter."""
    page.wait_for_load_state()
    for _ in range(30):
        page.keyboard.press("Tab")
        if page.evaluate(
            "text => document.activeElement.matches('a, button') && document.activeElement.innerText.includes(text)",
            text,
        ):
            with page.expect_navigation():
                return page.keyboard.press("Enter")
    pytest.fail(f"{text!r} cannot be reached by keyboard")


@pytest.mark.parametrize("through", ["folder", "server"])
def test_a_waiting_call_is_approved_by_keyboard_and_its_tool_runs(browser, console, plan, tmp_path, through):
    with ExitStack() as stack:
        location = tmp_path / "ledger"
        if through == "server":
            location = stack.enter_context(ThreadServer(location)).url
        pool = stack.enter_context(ThreadPoolExecutor())
        ledger = stack.enter_context(Ledger(location))
        run, paid = ledger.start(plan, id="support", workspace=tmp_path), []

        @run.guard(wait=60)
        def refund(order, amount):
            paid.append((order, amount))

        refund("A-1", 20)
        page = stack.enter_context(tab(browser, viewport=PHONE))
        log_in(page, link := console("--ledger", location))
        assert "Nothing is waiting" in page.inner_text("main")
        waiting = pool.submit(refund, "A-2", 120)
        page.get_by_text("needs approval").wait_for()  # with no reload
        press(page, "A-2")
        shown = page.inner_text("main")
        for expected in ("refund", '"A-2"', "120", "Approval is required by", plan["goal"], "20 of 500 amount used"):
            assert expected in shown
        assert fits(page)
        assert paid == [("A-1", 20)]

        press(page, "Approve once")
        waiting.result(60)
        assert paid == [("A-1", 20), ("A-2", 120)]
        press(page, "Runs")
        press(page, "support")
        assert ", through console" in page.inner_text("main")
        assert "140 of 500" in page.inner_text(".meters")
        assert fits(page)
        run.authorize("wire", {"amount": 1})
        page.get_by_text("Denied: outside the plan").wait_for()

        press(page, "Stop this run")
        press(page, "Stop the run")
        assert run.authorize("refund", {"amount": 1}).code == "revoked"
        assert page.problems == []
        assert {url.split("/")[2] for url in page.requests} == {link.split("/")[2]}
        asked = json.loads(cli("log", "--ledger", location, "--verdict", "ask", "--json").stdout.splitlines()[0])
        assert "through console" in cli("explain", asked["id"], "--ledger", location).stdout


def test_a_request_is_granted_and_a_call_rejected_by_keyboard(browser, console, ledger, plan, tmp_path):
    run, args = ledger.start(plan, workspace=tmp_path), {"amount": 60, "note": "one\ntwo"}
    run.request({"allow": {"call": {"lookup": "any"}}})
    run.authorize("refund", args)
    with tab(browser) as page:
        log_in(page, console())
        press(page, "asks for more")
        press(page, "Grant")
        page.get_by_text("Approve this call?").wait_for()
        assert page.locator(".lines > span").all_inner_texts() == ["one", "two"]
        page.keyboard.press("Enter")  # nothing has the focus, so a key held down signs nothing
        press(page, "Reject")
        assert "Nothing is waiting" in page.inner_text("main")
    assert run.check("lookup")
    assert run.check("refund", args).code == "rejected"


def test_the_command_in_the_docs_prints_a_link(browser, ledger, plan, tmp_path):
    ledger.start(plan, workspace=tmp_path)
    docs = (ROOT / "docs" / "console.md").read_text()
    with spawn(*re.search(r"Run `planchain (.*?)`", docs)[1].split()) as process, tab(browser) as page:
        try:
            log_in(page, process.stdout.readline().strip())
        finally:
            process.terminate()
        page.get_by_text("This page is out of date").wait_for()


class Neighbour(BaseHTTPRequestHandler):
    """Another page on loopback, such as an agent's development server. It notes the headers that it is sent."""

    def do_GET(self):
        self.server.heard.append(str(self.headers))
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Set-Cookie", "planchain_console=theirs; Path=/")
        self.end_headers()

    def log_message(self, *_):
        pass


def test_another_port_gets_no_cookie_and_its_forms_sign_nothing(browser, console, ledger, plan, tmp_path):
    asked = ledger.start(plan, workspace=tmp_path).authorize("refund", {"amount": 60})
    with ExitStack() as stack:
        neighbour = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Neighbour))
        neighbour.heard = []
        Thread(target=neighbour.serve_forever, args=(0.01,)).start()
        stack.callback(neighbour.shutdown)
        page = stack.enter_context(tab(browser))
        log_in(page, link := console())
        home = link.partition("login")[0]
        page.goto(f"{home}entry?id={asked.id}")
        form = page.locator("form").first.evaluate("form => { form.action = form.action; return form.outerHTML }")
        with page.expect_navigation():
            page.evaluate("url => { location = url }", f"http://127.0.0.1:{neighbour.server_port}/")
        assert not any(secret in neighbour.heard[0] for secret in ("Cookie", home.split("/")[3]))

        page.set_content(form)  # even the real form, with its token, is refused from here
        with page.expect_navigation() as posted:
            page.get_by_text("Approve once").click()
        assert posted.value.status == 403
        assert page.goto(f"{home}inbox").status == 200
    assert len(ledger.pending()) == 1


def test_hostile_text_is_text_on_every_page(browser, console, tmp_path):
    story = hostile(tmp_path)
    with story.ledger, tab(browser, viewport=PHONE) as page:
        log_in(page, link := console("--ledger", story.folder))
        home = link.partition("login")[0]

        def check():
            assert_inert(page.inner_text("body"))
            assert page.locator("img").count() == 0
            assert fits(page)

        entries = [f"entry?id={item.id}" for item in (*story.calls, story.request)]
        for path in ("inbox", *entries, f"similar?id={story.calls[1].id}", ""):
            page.goto(home + path)
            check()
        for target in ("main a.waiting", "text=Stop this run", "button.danger"):
            with page.expect_navigation():
                page.click(target)
            check()
        assert story.run.authorize("ok").code == "revoked"
        assert page.problems == []
