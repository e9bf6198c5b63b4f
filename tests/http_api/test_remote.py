import asyncio
import base64
import contextlib
import json
import os
import shutil
import socket
import threading

import pytest

from planchain import AsyncLedger, AsyncRun, Denied, Ledger, LedgerError, PlanchainError, Refused, Run
from planchain._effects.attempts import observe
from planchain._keys.folder import LocalKey
from planchain._writer.drafts import draft
from planchain._writer.stores import Query
from planchain._writer.stores.sql import SqlStore
from planchain_schemas.records import Action
from planchain_schemas.stamps import Stamp
from planchain_verifier import Invalid, Trust, check_chain, check_receipt
from planchain_verifier.rules import finished_key
from support.commands import run as command
from support.ledgers import audited
from support.servers import PLAN, ThreadServer, action, body_of, home_keys

both_stores = pytest.mark.parametrize("location", ["sqlite", "postgresql"], indirect=True)


class Proxy:
    """Stands in front of the application. It counts requests, and can spoil the answers to records."""

    def __init__(self):
        self.requests, self.spoil = [], []

    def __call__(self, app):
        async def proxy(scope, receive, send):
            self.requests.append(scope.get("path"))
            if not (self.spoil and scope.get("method") == "POST"):
                return await app(scope, receive, send)
            status, body, claimed = self.spoil.pop(0)
            await app(scope, receive, lambda _: asyncio.sleep(0))
            headers = [(b"content-length", b"%d" % (claimed or len(body)))]
            await send({"type": "http.response.start", "status": status, "headers": headers})
            return await send({"type": "http.response.body", "body": body, "more_body": bool(claimed)})

        return proxy


@pytest.fixture
def proxy():
    return Proxy()


@pytest.fixture
def server(location, clock, proxy):
    with ThreadServer(location, clock=clock, wrap=proxy) as running:
        yield running


def test_a_call_takes_one_round_trip(run, proxy):
    run.authorize("note", {})
    proxy.requests.clear()
    run.finish(run.authorize("refund", {"amount": 5}))
    assert run.check("note", {}) and proxy.requests == ["/v1/records", "/v1/records", "/v1/check"]


@both_stores
@pytest.mark.parametrize("lost", [(502, b"<html>", None), (200, b'{"id', 100)], ids=["gateway", "cut off"])
def test_a_lost_answer_is_asked_for_again_and_charged_once(ledger, run, proxy, lost):
    proxy.spoil = [lost, lost]
    decision = run.authorize("refund", {"amount": 50})
    assert decision and not decision.replayed and not proxy.spoil
    assert "50 of 500 amount used" in run.brief()
    assert audited(ledger).calls["allow"] == 1


def test_a_record_that_was_answered_is_a_replay(ledger, run):
    submission = action(run, "refund", amount=5)
    assert [ledger._backend.submit(submission).replayed for _ in range(2)] == [False, True]


def test_what_is_not_the_answer_to_this_record_denies(server, run, proxy):
    another = server.ask((run._signer(), "shop"), "/v1/records", body_of(action(run)))[1]
    for status, body in ((200, another), (200, b"OK"), (200, b'{"verdict":"allow"}'), (302, b""), (500, b"")):
        proxy.spoil = [(status, body, None)]
        assert run.authorize("note", {}).code == "unavailable"


def test_a_server_that_is_gone_or_silent_denies(server, run, ledger):
    key, ran = run._signer(), []
    assert run.authorize("note", {})
    server.close()
    with pytest.raises(Denied, match="cannot reach"):
        run.guard(name="note")(lambda: ran.append(1))()
    assert not ran and run.check("note", {}).code == "unavailable"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        remote = Ledger(f"http://127.0.0.1:{silent.getsockname()[1]}?timeout=0.2")
        decision = Run(remote._session, "shop", key).authorize("note", {})
    assert decision.code == "unavailable" and "did not answer within 0.2 seconds" in decision.message


@both_stores
def test_a_stale_lineage_is_refreshed_and_costs_no_denial(server, ledger, tmp_path):
    plan = {"goal": "Read", "allow": {"call": {"open": "any"}}, "budget": {"denials": 1}}
    run = ledger.start(plan, id="shop", workspace=tmp_path)
    worker = run.delegate("worker")
    assert run.authorize("open", {"file": "a"}) and worker.authorize("open", {"file": "a"})
    with Ledger(server.url) as other:  # from now on a call needs facts about its path
        other.resume("shop").refine({"allow": {"call": {"open": {"file": {"path": "docs/**"}}}}})
    assert worker.check("open", {"file": "docs/a"})
    assert run.authorize("open", {"file": "docs/a"}) and worker.authorize("open", {"file": "docs/a"})
    assert audited(ledger).calls == {"allow": 4, "ask": 0, "deny": 0}
    ledger.revoke("shop")
    assert worker.authorize("open", {"file": "docs/a"}).code == "revoked"


def test_the_server_derives_effects_itself(ledger, tmp_path):
    (workspace := tmp_path / "work").mkdir()
    plan = {"goal": "Test", "use": ["claude-code"], "allow": {"shell": ["git status"], "read": ["**"]}}
    run = ledger.start(plan, workspace=workspace)
    harmless = observe(run._lineage(), "Bash", {"command": "git status"}, None)
    assert harmless.reading.effects and run.authorize("Bash", harmless.args)
    detail = {"call": {"tool": "Bash", "args": {"command": "terraform destroy"}}, "facts": harmless.facts}
    lying = draft(Action, run._signer(), detail, agent=run.id, parent=run._lineage().agent.head)
    assert ledger._backend.submit(lying._replace(reading=harmless.reading)).stamp.verdict == "deny"


def test_a_forged_record_or_detail_is_not_logged(server, ledger, run):
    submission, who = action(run, "refund", amount=1), (run._signer(), "shop")
    envelope = submission.signed.envelope
    forged = submission._replace(signed=submission.signed._replace(envelope=envelope[:-1] + bytes([envelope[-1] ^ 1])))
    bodies = {
        "bad_signature": body_of(forged),
        "wrong_detail": body_of(submission._replace(detail_bytes=action(run).detail_bytes)),
        "missing_detail": body_of(submission._replace(detail_bytes=None)),
        "malformed": json.dumps({"record": base64.urlsafe_b64encode(b"junk").decode()}).encode(),
        "bad_input": b"[" * 100_000,
    }
    assert [json.loads(server.ask(who, "/v1/records", body)[1])["code"] for body in bodies.values()] == list(bodies)
    assert audited(ledger).entries == 1


@both_stores
def test_a_receipt_proves_the_call_to_the_host_of_the_tool(ledger, run, clock):
    worker = run.delegate("worker")
    decision, trust = worker.authorize("refund", {"amount": 5}), Trust.parse(ledger.trust())
    receipt = worker.receipt(decision)
    assert check_receipt(receipt, ("refund", {"amount": 5}), trust, clock()) == decision.id
    with pytest.raises(Invalid):
        check_receipt(receipt, ("refund", {"amount": 6}), trust, clock())
    with pytest.raises(Refused):
        worker.receipt(worker.authorize("refund", {"amount": 5000}))


@both_stores
def test_large_arguments_and_many_pages(ledger, monkeypatch):
    monkeypatch.setattr("planchain._http.server.reading.PAGE_ROWS", 3)
    run = ledger.start({"goal": "Write", "allow": {"call": {"save": {"text": {"glob": "x*"}}}}})
    assert all(run.authorize("save", {"text": "x" * size}) for size in (10**7, 1, 1, 10**7, 1, 1, 1, 1))
    assert [row.number for row in ledger._backend.rows(Query())] == list(range(9))
    assert [row.number for row in ledger._backend.rows(Query(newest_first=True, kinds=("action",)))] == [
        *range(8, 0, -1)
    ]
    assert audited(ledger).entries == 9


def test_an_agent_works_with_its_own_key_alone(server, ledger, run, elsewhere):
    source, asked = home_keys().folder, []
    shutil.copytree(source / "agents", elsewhere() / "keys" / "agents")
    named = home_keys().named("helper", create=True)
    run.delegate("helper", to=named.key_id)
    with Ledger(server.url, on_pending=asked.append) as remote:
        mine = remote.resume("shop")
        assert remote.resume("shop/helper").authorize("note", {})
        mine.refine({"allow": "inherit"})
        decision = mine.authorize("refund", {"amount": 60})
        assert [(pending.id, pending.args) for pending in asked] == [(decision.id, {"amount": 60})]
        assert "Approval is required" in asked[0].rule and not mine.wait(decision, 0)
        with pytest.raises(PlanchainError, match="owner"):
            remote.approve(decision.id)
        ledger.approve(decision.id)
        assert mine.wait(decision.id, 0) and mine.authorize("refund", {"amount": 60})
        assert mine.request({"allow": {"call": {"mail": "any"}}}).changes == ("allow call: mail",)
        mine.revoke("helper")
        mine.finish(done := mine.authorize("note", {}))
        assert remote._backend.inspect("shop", lambda state: state.is_used(finished_key(bytes.fromhex(done.id))))
        assert remote._backend.inspect("shop", lambda state: len(list(state.branch(state.agent("shop"))))) == 2
    assert not (home_keys().folder / "owner.pem").exists()


def test_an_agent_never_opens_the_owners_key_beside_its_own(server, run):
    home_keys().path("owner").write_text("opening this is an error")
    with Ledger(server.url) as remote:
        mine = remote.resume("shop")
        assert not mine.wait(mine.authorize("refund", {"amount": 60}), 0) and "0 of 500" in mine.brief()
        assert len(list(remote._backend.rows(Query(run="shop", verdict="ask")))) == 1


def test_workers_with_named_keys_are_found_again_by_a_records_id(server, run, elsewhere):
    elsewhere()
    keys = [home_keys().named(f"worker-{number}", create=True) for number in range(20)]
    for number, key in enumerate(keys):
        run.delegate(f"worker-{number}", to=key.key_id)
        os.utime(home_keys().path(f"worker-{number}"), (number, number))
    with Ledger(server.url) as remote:
        called = [remote.resume(f"shop/worker-{number}").authorize("note", {}) for number in range(20)]
    command("finish", called[0].id, "--ledger", server.url)
    assert "note" in command("log", "--agent", "shop/worker-1", "--ledger", server.url)


@pytest.mark.parametrize("tenant", ["acme", "société anonyme"])
def test_a_proxy_may_give_each_log_a_prefix(location, tenant):
    def behind_prefix(app):
        async def proxy(scope, receive, send):
            if scope["type"] == "http" and scope["path"].startswith(f"/{tenant}/"):
                scope["path"] = scope["path"].removeprefix(f"/{tenant}")
                scope["raw_path"] = scope["path"].encode()
            await app(scope, receive, send)

        return proxy

    with ThreadServer(location, wrap=behind_prefix) as server, Ledger(f"{server.url}/{tenant}/ \r\n") as ledger:
        assert ledger.start(PLAN).authorize("note", {}) and audited(ledger).entries == 2
        with pytest.raises(LedgerError, match="check the address and its path"):
            Ledger(f"{server.url}/other").start(PLAN)


def test_a_wrong_key_for_resume_spoils_no_other_handle(ledger, run):
    with pytest.raises(Refused):
        ledger.resume("shop", key=LocalKey())
    assert run.authorize("note", {})


def test_time_is_the_servers(ledger, clock):
    run = ledger.start(PLAN | {"expires": "10m"})  # this machine's clock is days away from the server's
    clock.now += 590
    assert run.authorize("note", {})
    clock.now += 20
    assert run.authorize("note", {}).code == "expired"


@both_stores
def test_threads_share_one_ledger_and_commit_in_groups(server, ledger, run):
    decisions, keeper = [], server.service.keeper
    threads = [
        threading.Thread(target=lambda: decisions.append(run.authorize("refund", {"amount": 50}))) for _ in range(16)
    ]
    with keeper.lock:  # the writer stalls, as it does on a slow disk
        for thread in threads:
            thread.start()
        threading.Event().wait(1.5)
    for thread in threads:
        thread.join()
    assert sorted(decision.code for decision in decisions) == ["ok"] * 10 + ["over_limit"] * 6
    assert server.service.metrics.registry.get_sample_value("planchain_commit_records_count") < 17
    assert audited(ledger).entries == 17


def test_a_forked_client_has_connections_of_its_own(run):
    assert run.authorize("note", {})
    if (child := os.fork()) == 0:
        os._exit(0 if all(run.authorize("note", {}) for _ in range(20)) else 1)
    assert all(run.authorize("note", {}) for _ in range(20))
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://ledger.example", "could forge"),
        ("https://me:hunter2@ledger.example", "PLANCHAIN_TOKEN"),
        ("https://ledger.example?timeout=soon", "timeout=SECONDS"),
        ("https://ledger.example:port", "https://HOST"),
        ("https://ledger..example", "https://HOST"),
        ("ftp://me:hunter2@ledger.example", "ftp://"),
    ],
)
def test_a_bad_address_is_refused_before_any_connection(url, cause):
    with pytest.raises(PlanchainError, match=cause) as error:
        Ledger(url)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("served", [True, False], ids=["server", "folder"])
def test_the_async_form(server, tmp_path, served):
    async def work():
        async with AsyncLedger(server.url if served else tmp_path / "own") as ledger:
            run = await ledger.start(PLAN, id="shop")
            worker = await run.delegate("worker")
            decisions = await asyncio.gather(*(worker.authorize("refund", {"amount": 40}) for _ in range(11)))
            asked = await worker.authorize("refund", {"amount": 55})
            assert all(decisions) and not await worker.wait(asked, 0)
            waiting = asyncio.create_task(worker.wait(asked, 30))
            await ledger.approve((await ledger.pending())[0].id)
            assert await waiting

            @(await ledger.resume("shop/worker")).guard
            async def refund(amount):
                return amount

            assert await refund(55) == 55
            with pytest.raises(Denied):
                await refund(6)

    asyncio.run(work())


@pytest.mark.parametrize(("plain", "awaited"), [(Ledger, AsyncLedger), (Run, AsyncRun)])
def test_the_async_form_lacks_no_call(plain, awaited):
    assert {name for name in dir(plain) if not name.startswith("_")} - set(dir(awaited)) <= {"id", "guard", "tools"}


@pytest.mark.parametrize("lie", ["another record", "another envelope", "a false retry"])
def test_a_server_cannot_have_another_call_approved(ledger, monkeypatch, lie):
    run = ledger.start({"goal": "Test", "ask": {"call": {"pay": "any"}}})
    meant, other = (ledger._backend.find(run.authorize("pay", {"amount": amount}).id) for amount in (1, 1000))
    retry = Stamp.from_bytes(meant.stamp).model_copy(update={"question": other.id})
    forged = {
        "another record": other,
        "another envelope": other._replace(id=meant.id),
        "a false retry": meant._replace(stamp=retry.to_bytes()),
    }[lie]
    honest = SqlStore.row
    with monkeypatch.context() as patch, pytest.raises(LedgerError):
        patch.setattr(SqlStore, "row", lambda store, id: forged if id == meant.id else honest(store, id))
        ledger.approve(meant.id.hex())
    assert [run.check("pay", {"amount": amount}).code for amount in (1, 1000)] == ["needs_approval"] * 2


def test_a_call_that_was_only_observed_is_accepted_on_request_and_counted_apart(server, ledger, clock):
    run, trust = ledger.start(PLAN | {"mode": "observe"}), Trust.parse(ledger.trust())
    chain = [row.envelope for row in ledger._backend.rows(Query())]
    for amount, verdict in ((5, "allow"), (60, "ask"), (5000, "deny")):
        call = ("refund", {"amount": amount})
        receipt = run.receipt(decision := run.authorize(*call))
        assert check_receipt(receipt, call, trust, clock(), accept_observed=True) == decision.id
        assert check_chain(chain, call, trust, clock(), accept_observed=True)
        assert check_chain(chain, call, trust, clock()).verdict == verdict
        with contextlib.nullcontext() if verdict == "allow" else pytest.raises(Invalid, match="only observed"):
            check_receipt(receipt, call, trust, clock())
    for verdict, code in (("allow", "ok"), ("observed", "needs_approval"), ("observed", "out_of_scope")):
        labels = {"kind": "action", "verdict": verdict, "code": code}
        assert server.service.metrics.registry.get_sample_value("planchain_records_total", labels) == 1


def test_neither_a_proxy_variable_nor_a_redirect_takes_a_request_elsewhere(server, run, proxy, monkeypatch):
    def redirecting(app):
        async def redirect(scope, receive, send):
            if scope["type"] != "http":
                return await app(scope, receive, send)
            await send({"type": "http.response.start", "status": 307, "headers": [(b"location", target.encode())]})
            return await send({"type": "http.response.body"})

        return redirect

    target = f"{server.url}/healthz"
    for variable in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(variable, server.url)
    monkeypatch.setenv("no_proxy", "")
    proxy.requests.clear()
    with ThreadServer(f"{server.location}-other", wrap=redirecting) as other, pytest.raises(LedgerError, match="307"):
        Ledger(other.url).trust()
    assert not proxy.requests


def test_an_answer_that_trickles_meets_the_deadline():
    def trickle():
        with listener.accept()[0] as link, contextlib.suppress(OSError):
            link.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 600\r\n\r\n")
            for _ in range(600):
                link.sendall(b" ")
                threading.Event().wait(0.05)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=trickle)).start()
        with pytest.raises(LedgerError, match="did not answer within"):
            Ledger(f"http://127.0.0.1:{listener.getsockname()[1]}?timeout=0.5").trust()
    thread.join()
