"""The console as HTTP, in process: who gets in, and that what is signed is what was shown."""

import re

import pytest
from fastapi.testclient import TestClient

from planchain import Ledger
from planchain._keys.folder import LocalKey
from planchain._views.console.app import build_console
from planchain._views.console.session import Session
from planchain._views.console.shown import MAX_SHOWN
from planchain._writer.stores import Query
from support.servers import ThreadServer
from support.stories import cli

ORIGIN = "http://127.0.0.1:8000"
BIG = {"order": "A-2", "amount": 120}
everywhere = pytest.mark.parametrize("ledger", ["folder", "postgresql", "server"], indirect=True)


class Visitor:
    def __init__(self, ledger, signer=None):
        self.app, self.link = build_console(Session(ledger, signer or ledger._owner()), ORIGIN)
        self.home = self.link.partition("login")[0]
        self.client = TestClient(self.app, base_url=self.home)
        self.login = self.client.get(self.link)

    def form(self, path):
        return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', self.client.get(path).text))

    def post(self, path, form, **headers):
        return self.client.post(path, data=form, headers={"origin": ORIGIN} | headers)

    def answer(self, id, answer="approve"):
        return self.post("answer", self.form(f"entry?id={id}") | {"answer": answer})


@pytest.fixture
def visitor(ledger, run):
    return Visitor(ledger)


def test_the_link_logs_in_one_browser_once(visitor):
    cookie = visitor.login.headers["set-cookie"].lower()
    assert all(
        part in cookie for part in ("httponly", "samesite=strict", f"path=/{visitor.home.split('/')[3].lower()}")
    )
    assert visitor.client.get("inbox").status_code == 200
    stranger = TestClient(visitor.app, base_url=visitor.home)
    for path in (visitor.link, "login", "login?ticket=é", "", "inbox", "run?id=support", "stop?id=support", ORIGIN):
        assert stranger.get(path).status_code == 401
    form = visitor.form("stop?id=support")
    for path in ("answer", "similar", "stop"):
        assert stranger.post(path, data=form, headers={"origin": ORIGIN}).status_code == 401


def test_another_host_name_is_refused_and_no_page_can_be_framed(visitor):
    assert visitor.client.get("inbox", headers={"host": "rebound.example:8000"}).status_code == 421
    for path in ("inbox", "nowhere", "entry", "entry?id=zz"):
        response = visitor.client.get(path)
        assert response.status_code in (200, 400, 404)
        assert "frame-ancestors 'none'" in response.headers["content-security-policy"]
        assert response.headers["x-frame-options"] == "DENY"


def test_only_the_consoles_own_form_signs(visitor, run, ledger):
    form = visitor.form(f"entry?id={run.authorize('refund', BIG).id}") | {"answer": "approve"}
    attempts = [
        visitor.post("answer", form, origin="http://127.0.0.1:3000"),
        visitor.post("answer", form, origin="null"),
        visitor.post("answer", form, **{"sec-fetch-site": "same-site"}),
        visitor.client.post("answer", data=form),
        visitor.post("answer", form | {"token": "guess"}),
        visitor.client.get("answer", params=form),
        visitor.post("answer", form | {"pad": "x" * 300_000}),
        visitor.post("answer", form | {"answer": "maybe"}),
    ]
    assert [response.status_code for response in attempts] == [403, 403, 403, 403, 403, 405, 413, 400]
    assert len(ledger.pending()) == 1
    assert "<strong>Approved" in visitor.post("answer", form).text
    assert run.authorize("refund", BIG)


def test_a_form_signs_only_what_it_showed(visitor, run, ledger):
    first, second = (run.authorize("refund", {"amount": amount}) for amount in (60, 400))
    form = visitor.form(f"entry?id={first.id}") | {"answer": "approve"}
    assert visitor.post("answer", form | {"id": second.id}).status_code == 409
    run.refine({"goal": "Something else"})
    assert "changed since it was shown" in visitor.post("answer", form).text
    assert len(ledger.pending()) == 2


def test_a_ledger_that_swaps_records_gets_no_signature(visitor, run, ledger, monkeypatch):
    shown, other = (ledger._backend.find(run.authorize("refund", {"amount": amount}).id) for amount in (60, 400))
    form = visitor.form(f"entry?id={shown.id.hex()}") | {"answer": "approve"}
    for lie in (other, other._replace(id=shown.id), other._replace(detail=shown.detail)):
        monkeypatch.setattr(ledger._backend, "find", lambda _, lie=lie: lie)
        assert visitor.post("answer", form).status_code in (409, 502, 503)
    assert len(ledger.pending()) == 2


@everywhere
def test_rejecting_denies_the_retry(visitor, run):
    visitor.answer(run.authorize("refund", BIG).id, "reject")
    assert run.authorize("refund", BIG).code == "rejected"


@everywhere
def test_a_request_is_granted_from_its_difference(visitor, run):
    request = run.request({"allow": {"call": {"lookup": "any"}}, "budget": {"calls": 30}}, why="I need it")
    page = visitor.client.get(f"entry?id={request.id}").text
    assert all(text in page for text in ("allow call: lookup", "raise budget.calls from 20 to 30", "unverified"))
    assert not run.check("lookup")
    visitor.answer(request.id)
    assert run.check("lookup")


@everywhere
def test_calls_like_a_refused_one_can_be_granted(visitor, run):
    refused = run.authorize("lookup", {"order": 7})
    form = visitor.form(f"similar?id={refused.id}")
    assert visitor.post("similar", form | {"shown": "other"}).status_code == 409
    assert not run.check("lookup", {"order": 7})
    assert "re-anchoring" in visitor.post("similar", form).text
    assert run.check("lookup", {"order": 7})


def test_a_grant_is_wider_than_the_call_only_on_request(visitor, ledger, tmp_path):
    run = ledger.start({"goal": "Edit", "tools": {"edit": {"write": "path"}}}, workspace=tmp_path)
    page = f"similar?id={run.authorize('edit', {'path': 'src/a'}).id}"
    assert "write: src/a<" in visitor.client.get(page).text
    assert visitor.post("similar?wide=true", visitor.form(page)).status_code == 409
    visitor.post("similar?wide=true", visitor.form(f"{page}&wide=true"))
    assert run.check("edit", {"path": "src/b"})


@everywhere
def test_calls_like_this_are_offered_only_where_a_grant_would_help(visitor, run):
    decisions = run.authorize("lookup"), run.authorize("refund", BIG), run.authorize("refund", {"amount": 1})
    offered = ["Allow calls like this" in visitor.client.get(f"entry?id={item.id}").text for item in decisions]
    assert offered == [True, False, False]


@everywhere
def test_what_was_erased_leaves_the_pages_and_cannot_be_approved(visitor, run, ledger):
    asked = run.authorize("refund", BIG, why="It arrived broken")
    form = visitor.form(f"entry?id={asked.id}") | {"answer": "approve"}
    assert "A-2" in visitor.client.get("run?id=support").text
    run.authorize("refund", BIG)
    retry = next(ledger._backend.rows(Query(newest_first=True))).id.hex()
    ledger.erase("support")
    for path in ("inbox", "", "run?id=support", f"entry?id={asked.id}", f"entry?id={retry}"):
        page = visitor.client.get(path)
        assert (page.status_code, "{order" in page.text, "It arrived broken" in page.text) == (200, False, False)
    assert visitor.post("answer", form).status_code == 409


def test_one_approver_cannot_fill_a_quorum(ledger, plan, tmp_path):
    keys = [LocalKey(), LocalKey()]
    run = ledger.start(plan | {"approvers": [key.key_id for key in keys], "quorum": 2}, workspace=tmp_path)
    asked, (first, second) = run.authorize("refund", BIG), (Visitor(ledger, key) for key in keys)
    owner, form = Visitor(ledger), first.form(f"entry?id={asked.id}") | {"answer": "approve"}
    assert owner.post("answer", form | owner.form(f"entry?id={asked.id}")).status_code == 409
    first.post("answer", form)
    assert "1 of 2 approvals" in first.post("answer", form).text
    assert not run.check("refund", BIG)
    second.answer(asked.id)
    assert run.check("refund", BIG)


def test_an_approver_on_another_machine_sees_and_answers_only_their_runs(plan, tmp_path, monkeypatch):
    approver = LocalKey()
    with ThreadServer(tmp_path / "served") as server, Ledger(server.url) as ledger:
        theirs = ledger.start(plan | {"approvers": [approver.key_id]}, id="theirs", workspace=tmp_path)
        asked = theirs.authorize("refund", BIG)
        unseen = ledger.start(plan, id="not-theirs", workspace=tmp_path).authorize("refund", BIG)
        monkeypatch.setenv("PLANCHAIN_HOME", str(tmp_path / "laptop"))
        monkeypatch.setenv("PLANCHAIN_TOKEN", server.token("approver", approver.key_id))
        with Ledger(server.url, owner=approver) as remote:
            visitor = Visitor(remote)
            for path in ("inbox", "", "run?id=theirs"):
                page = visitor.client.get(path)
                assert (page.status_code, "theirs" in page.text, "not-theirs" in page.text) == (200, True, False)
            assert visitor.client.get(f"entry?id={unseen.id}").status_code == 400
            assert "<strong>Approved" in visitor.answer(asked.id).text
        assert theirs.authorize("refund", BIG)


@everywhere
@pytest.mark.parametrize("path", ["run?id=", "run?id=%00", "stop?id=", "stop?id=support/a", "entry?id=%ff", "similar"])
def test_a_bad_address_gets_a_page_that_says_so(visitor, path):
    page = visitor.client.get(path)
    assert (page.status_code, "Not understood" in page.text) == (400, True)


def test_arguments_are_shown_whole_or_cannot_be_approved(visitor, run, ledger):
    asked = run.authorize("refund", BIG | {"note": ["x" * 1000] * 50 + ["the end"]})
    assert "the end" in visitor.client.get(f"entry?id={asked.id}").text
    huge = run.authorize("refund", BIG | {"note": ["x" * 1000] * (MAX_SHOWN // 1000)})
    assert "Approve once" not in visitor.client.get(f"entry?id={huge.id}").text
    form = visitor.form(f"entry?id={huge.id}") | {"answer": "approve", "shown": "anything"}
    assert "too long for a page" in visitor.post("answer", form).text
    assert len(ledger.pending()) == 2


def test_an_approvers_key_approves_and_cannot_stop_a_run(ledger, plan, tmp_path):
    approver = LocalKey()
    run = ledger.start(plan | {"approvers": [approver.key_id]}, id="support", workspace=tmp_path)
    with Ledger(owner=approver) as theirs:
        visitor = Visitor(theirs)
        asked = run.authorize("refund", BIG)
        assert "Only the run&#39;s owner" in visitor.client.get("stop?id=support").text
        form = visitor.form(f"entry?id={asked.id}") | {"id": run._lineage().agent.first.hex()}
        assert "has no right to sign" in visitor.post("stop", form).text
        visitor.answer(asked.id)
    assert run.authorize("refund", BIG)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--host", "192.0.2.1"], "not loopback"),
        (["--url", "http://console.example"], "not loopback"),
        (["--url", "console.example"], "is not an address"),
        (["--key", "missing.pem"], "cannot read the key"),
    ],
)
def test_bad_options_name_their_cause(run, words, cause):
    result = cli("console", *words)
    assert (result.exit_code, cause in result.stderr) == (2, True)
