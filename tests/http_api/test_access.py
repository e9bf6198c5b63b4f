import base64
import json
import socket

import pytest

from planchain import Ledger, PlanchainError, Refused
from planchain._http.server.tokens import revoke_token
from planchain._http.wire import MAX_BODY_BYTES, SignedRecord, Trial, body_digest
from planchain._keys.folder import LocalKey
from planchain._writer.drafts import draft
from planchain._writer.stores import Query
from planchain._writer.trusting import amend_trust
from planchain_schemas.records import Action, Approval
from support.ledgers import audited
from support.servers import PLAN, ThreadServer, action, body_of, home_keys

PUBLIC = {"/healthz", "/readyz", "/v1/checkpoint"}
CALLERS = ("agent", "parent", "sibling", "owner", "other owner", "approver", "other approver", "auditor", "monitor")
READING = (200, 200, 404, 200, 404, 200, 404, 200, 403)
RIGHTS = {
    "POST /v1/records": (200, 403, 403, 403, 403, 403, 403, 403, 403),
    "POST /v1/check": (200, 200, 404, 200, 404, 403, 403, 403, 403),
    "GET /v1/state": READING,
    "GET /v1/records": READING,
    "GET /v1/records/{id}": READING,
    "GET /v1/records/{id}/receipt": READING,
    "GET /v1/trust": (200, 200, 200, 200, 200, 200, 200, 200, 403),
    "GET /v1/export": (403, 403, 403, 200, 403, 403, 403, 200, 403),
    "GET /v1/doctor": (403, 403, 403, 200, 403, 403, 403, 200, 403),
    "POST /v1/scrub": (403, 403, 403, 200, 200, 403, 403, 403, 403),
    "GET /metrics": (403, 403, 403, 403, 403, 403, 403, 200, 200),
}


def test_each_route_refuses_whoever_lacks_the_right(server, ledger):
    approver, other_owner = LocalKey(), LocalKey()
    server.service.keeper.enrol(other_owner.key_id)
    run = ledger.start(PLAN | {"approvers": [approver.key_id]}, id="shop")
    agent, sibling = run.delegate("a"), run.delegate("ab")  # one name starts with the other
    called = agent.authorize("note", {"text": "private"}).id
    callers = [
        *((handle._signer(), handle.id) for handle in (agent, run, sibling)),
        (ledger._owner(), ""),
        (other_owner, ""),
        server.token("approver", approver.key_id),
        server.token("approver", LocalKey().key_id, name="other"),
        server.token("auditor"),
        server.token("monitor"),
    ]
    strangers = [None, "planchain_guess", (LocalKey(), ""), (LocalKey(), agent.id), (sibling._signer(), agent.id)]
    strangers.append((agent._signer(), ""))
    paths = json.loads(server.ask(None, "/openapi.json")[1])["paths"]
    assert {f"{verb.upper()} {path}" for path in paths.keys() - PUBLIC for verb in paths[path]} == RIGHTS.keys()
    trial = Trial(agent=agent.id, detail=action(agent).detail_bytes).encoded()
    bodies = {"POST /v1/records": body_of(action(agent)), "POST /v1/check": trial, "POST /v1/scrub": b""}
    queries = {"POST /v1/records": "", "POST /v1/check": f"?sha256={body_digest(trial)}"}
    for route, expected in RIGHTS.items():
        target = route.split()[1].replace("{id}", called) + queries.get(route, "?agent=shop/a")
        answers = {name: server.ask(who, target, bodies.get(route)) for name, who in zip(CALLERS, callers, strict=True)}
        assert tuple(status for status, _ in answers.values()) == expected, route
        assert [server.ask(who, target, bodies.get(route))[0] for who in strangers] == [401] * len(strangers), route
    listings = {name: server.ask(who, "/v1/records?kind=action")[1] for name, who in zip(CALLERS, callers, strict=True)}
    seeing = [name for name, body in listings.items() if json.loads(body).get("entries")]
    assert seeing == ["agent", "parent", "owner", "approver", "auditor"]
    assert [server.ask(None, path)[0] for path in PUBLIC] == [200] * 3
    assert [server.ask(None, path)[0] for path in ("/", "/docs", "/v1/trust/", "/healthz/../metrics")] == [401] * 4


def test_an_agent_sees_its_lineage_but_no_other_details_nor_the_key_of_digests(server, ledger, elsewhere):
    run, key = ledger.start(PLAN, id="shop", why="the owner's reason"), LocalKey()
    run.delegate("a", to=key.key_id, why="the parent's reason")
    run.delegate("b").authorize("note", {"text": "the sibling's secret"})
    run_key = server.service.keeper.inspect("shop", lambda state: state.key)
    for target in ("/v1/records", "/v1/state?agent=shop&records=true"):
        assert base64.urlsafe_b64encode(run_key) in server.ask((ledger._owner(), ""), target)[1]
        assert base64.urlsafe_b64encode(run_key) not in server.ask((run._signer(), "shop"), target)[1]
    for cell in ("agent/shop/b", "delegate/1/shop", "questions/shop"):
        assert server.ask((key, "shop/a"), f"/v1/state?agent=shop/a&cell={cell}")[0] == 403
    elsewhere()
    with Ledger(server.url) as remote:
        assert remote.resume("shop/a", key=key).authorize("note", {})
        rows = list(remote._backend.rows(Query(run="shop")))
        assert [(row.kind, bool(row.detail), row.reading) for row in rows] == [
            ("plan", False, None),
            ("delegation", False, None),
            ("action", True, None),
        ]
        with pytest.raises(PlanchainError, match="there is no run 'shop/b'"):
            remote.resume("shop/b")


def test_a_pass_is_bound_to_its_log_its_request_and_its_minute(server, run):
    def status(method="GET", target="/v1/state?agent=shop", **options):
        shown = server.pass_for(run._signer(), "shop", method, target, **options)
        return server.send("GET", "/v1/state?agent=shop", {"Authorization": shown})[0]

    assert status() == 200
    assert [status(method="POST"), status(target="/v1/state?agent=other"), status(log="planchain/other")] == [401] * 3
    assert [status(lifetime=0), status(lifetime=3_600_000)] == [401] * 2
    for shown in ("Planchain", "Planchain a.b.c.d", "Planchain ...", "Basic dTpw", "Bearer \xe9"):
        assert server.send("GET", "/v1/trust", {"Authorization": shown})[0] == 401


def test_a_remembered_pass_still_expires(server, run, clock):
    headers, body = (
        {"Authorization": server.pass_for(run._signer(), "shop", "POST", "/v1/records")},
        body_of(action(run)),
    )
    assert server.send("POST", "/v1/records", headers, body)[0] == 200
    assert server.send("GET", "/v1/records", headers)[0] == 401
    clock.now += 31
    assert server.send("POST", "/v1/records", headers, body)[0] == 401


@pytest.mark.parametrize("location", ["sqlite", "postgresql"], indirect=True)
def test_tokens_are_stored_hashed_and_end_at_once_on_every_replica(server, location, clock):
    token, brief = server.token("auditor"), server.token("auditor", name="brief", expires=int(clock() * 1000) + 1)
    assert token.removeprefix("planchain_") not in server.service.keeper.store.setting("tokens")
    with ThreadServer(location, clock=clock) as replica:
        assert [replica.ask(shown, "/v1/trust")[0] for shown in (token, brief)] == [200, 200]
        revoke_token(server.service.keeper, "auditor")
        clock.now += 1
        assert [replica.ask(shown, "/v1/trust")[0] for shown in (token, brief)] == [401, 401]


def test_a_distrusted_key_can_neither_read_nor_write(server, run):
    assert run.authorize("note", {})
    amend_trust(server.service.keeper, lambda _: f"distrust {run._signer().key_id} from 2")
    assert server.ask((run._signer(), "shop"), "/v1/records")[0] == 401
    assert run.authorize("note", {}).code == "unavailable"


def test_an_approver_answers_with_a_token_and_a_key_of_their_own(server, ledger, elsewhere):
    approver = LocalKey()
    run = ledger.start(PLAN | {"approvers": [approver.key_id]})
    ledger.start(PLAN).authorize("refund", {"amount": 70})
    asked = run.authorize("refund", {"amount": 60})
    elsewhere(server.token("approver", approver.key_id))
    with Ledger(server.url) as remote:
        assert [pending.id for pending in remote.pending()] == [asked.id]
        with pytest.raises(Refused, match="has no right"):
            remote.approve(asked.id, approver=LocalKey())
        remote.approve(asked.id, approver=approver)
    assert run.authorize("refund", {"amount": 60})
    elsewhere(server.token("auditor"))
    with Ledger(server.url) as remote:
        assert audited(remote).calls == {"allow": 1, "ask": 2, "deny": 0}


def test_an_unknown_owner_is_told_what_the_operator_must_do(server, elsewhere):
    elsewhere()
    with Ledger(server.url) as remote, pytest.raises(Refused) as refusal:
        remote.start(PLAN)
    assert f"--owner {home_keys().named('owner', create=False).key_id}" in str(refusal.value)


@pytest.mark.parametrize(("known", "status"), [(False, b"401"), (True, b"413")])
def test_a_large_body_is_refused_before_it_is_sent(server, run, known, status):
    shown = server.pass_for(run._signer() if known else LocalKey(), "shop", "POST", "/v1/records")
    head = f"POST /v1/records HTTP/1.1\r\nHost: x\r\nAuthorization: {shown}\r\nContent-Length: {MAX_BODY_BYTES + 1}"
    with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])), timeout=30) as link:
        link.sendall(f"{head}\r\n\r\n".encode())
        assert link.recv(4096).split()[1] == status


def test_headers_have_a_limit(server):
    assert server.send("GET", "/healthz", {"X": "x" * 60_000})[0] == 200
    with pytest.raises(ConnectionError):
        server.send("GET", "/healthz", {"X": "x" * 2**21})


def test_a_body_of_unstated_length_has_the_same_limit(server, run, monkeypatch):
    monkeypatch.setattr("planchain._http.server.routes.MAX_BODY_BYTES", 4096)
    assert server.ask((run._signer(), "shop"), "/v1/records", iter([b" " * 3000] * 2))[0] == 413
    assert server.ask((run._signer(), "shop"), "/v1/records", iter([body_of(action(run))]))[0] == 200


def test_each_caller_has_a_rate_of_their_own(location):
    with ThreadServer(location, rate=1) as server:
        eager, other = server.token("auditor"), server.token("auditor", name="other")
        statuses = [server.ask(eager, "/v1/trust")[0] for _ in range(12)]
        assert statuses[:2] == [200, 200] and 429 in statuses
        assert server.ask(other, "/v1/trust")[0] == 200


def test_one_runs_export_is_for_its_owner_and_for_auditors(server, ledger, run):
    other_owner = LocalKey()
    server.service.keeper.enrol(other_owner.key_id)
    with Ledger(server.url, owner=other_owner) as theirs:
        theirs.start(PLAN, id="theirs")
    owner, auditor = (ledger._owner(), ""), server.token("auditor")
    callers = (owner, auditor, (other_owner, ""), (run._signer(), "shop"))
    assert [server.ask(who, "/v1/export?run=shop&since=1")[0] for who in callers] == [200, 200, 404, 403]
    queries = ("since=1", "run=", "run=shop/a", "run=nobody", "run=shop&since=3", "run=shop&since=-1")
    assert [server.ask(owner, f"/v1/export?{query}")[0] for query in queries] == [403, 400, 400, 404, 409, 400]


def test_a_refused_record_does_not_tell_whether_its_agent_exists(server, ledger, run):
    other_owner, approver, spy = LocalKey(), LocalKey(), run.delegate("spy")
    server.service.keeper.enrol(other_owner.key_id)
    run.delegate("real")

    def answer(who, kind, signer, agent, **fields):
        envelope = draft(kind, signer, {"why": "?"}, agent=agent, parent=bytes(32), **fields)
        body = SignedRecord(record=envelope.signed.envelope, detail=envelope.detail_bytes, lineage=9).encoded()
        status, text = server.ask(who, "/v1/records", body)
        return status, text.replace(agent.encode(), b"")

    for who, kind, signer, fields in (
        ((spy._signer(), spy.id), Action, spy._signer(), {}),
        ((other_owner, ""), Action, other_owner, {}),
        (server.token("approver", approver.key_id), Approval, approver, {"approved": True}),
    ):
        answers = {answer(who, kind, signer, agent, **fields) for agent in ("shop/real", "shop/none", "none/none")}
        assert [status for status, _ in answers] == [403]


def test_where_a_page_ends_does_not_tell_what_a_sibling_called(server, run, monkeypatch):
    monkeypatch.setattr("planchain._http.server.reading.PAGE_ROWS", 1)
    spy = run.delegate("spy")
    run.delegate("other").authorize("refund", {"amount": 1})
    spy.authorize("note", {})

    def pages(tool):
        targets = (f"/v1/records?tool={tool}&start={start}" for start in range(5))
        return [json.loads(server.ask((spy._signer(), spy.id), target)[1]) for target in targets]

    assert pages("refund") == pages("never_called")
    assert [entry["number"] for page in pages("note") for entry in page["entries"]] == [4]


def test_a_token_ends_with_the_trust_in_its_key(server, run):
    token = server.token("approver", key := LocalKey().key_id)
    assert server.ask(token, "/v1/records")[0] == 200
    amend_trust(server.service.keeper, lambda _: f"distrust {key} from 1")
    assert server.ask(token, "/v1/records")[0] == 401


def test_an_owner_sees_the_marks_on_their_own_remembered_items_only(server, ledger):
    plan = {
        "goal": "Research",
        "tools": {"remember": {"stores": "key"}, "recall": {"loads": "key"}},
        "allow": {"call": ["browse", "remember", "recall"]},
        "steps": {"web": {"call": ["browse"]}, "clean": {"call": ["recall"], "until": "web", "otherwise": "ask"}},
    }
    first = ledger.start(plan)
    assert first.authorize("browse") and first.authorize("remember", {"key": "news"})
    ledger.start(plan).authorize("recall", {"key": "news"})
    assert "something that this run recalled" in ledger.pending()[0].rule
    owner, other = home_keys().named("owner", create=False), home_keys().named("other", create=True)
    server.service.keeper.enrol(other.key_id)
    with Ledger(server.url, owner=other) as theirs:
        theirs.start(plan, id="theirs")
    assert server.ask((other, ""), f"/v1/state?agent=theirs&cell=owner/{owner.key_id}/memory/all")[0] == 403
