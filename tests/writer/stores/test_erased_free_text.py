"""In a run with a subject, the goals and values of child plans, requests and grants can be erased like parameters."""

import contextlib
import json
from pathlib import Path

import pytest

from planchain import Ledger, Refused
from planchain._plans.own_params import set_apart
from planchain._views.console.question import read_question
from planchain._views.console.rights import Rights
from planchain._writer.drafts import send
from planchain._writer.stores import Query
from planchain_schemas.details import OwnParams
from planchain_schemas.records import Reanchor, Refinement, Request
from planchain_schemas.scope import CallRule, Constraint, Grant, PathRule, Scope
from planchain_verifier import Invalid, Trust, check_chain, check_receipt
from planchain_verifier.log import unsafe_reopen
from support.audits import audit
from support.commands import run as command
from support.ledgers import Clock, open_ledger
from support.postgres import files_with
from support.servers import ThreadServer

PLAN = {
    "goal": "Settle one ticket",
    "tools": {"load": {"read": "path"}},
    "allow": {"read": "files/**", "call": {"mail": "any", "search": "any"}},
}
SUBJECT = "cust-1041"
TEXTS = ("12 Elm St", "9 Oak Ave", "Zoe Q", "zoe-folder", "aunt@home.example", "1961-04-12", "Refused Goal", "Only Ann")
ELM, OAK = ("ship", {"to": "12 Elm St"}), ("ship", {"to": "9 Oak Ave", "phone": 55_501_099})


@pytest.fixture
def ledger(tmp_path):
    with open_ledger(tmp_path / "ledger") as opened:
        yield opened
        audited(opened)


def audited(ledger, run=None, **options):
    return audit(b"".join(ledger._backend.export(run)), Trust.parse(ledger.trust()), **options)


def work(ledger, subject=SUBJECT):
    run = ledger.start(PLAN, subject=subject)
    ledger.grant(run.authorize(*ELM).id)
    asked = run.request({"allow": {"call": {"ship": OAK[1]}}}, why="Private reason")
    assert "9 Oak Ave" in asked.changes[0] and not run.authorize(*OAK)
    ledger.approve(asked.id)
    assert run.authorize(*ELM) and run.authorize(*OAK) and not run.authorize("ship", {"to": "elsewhere"})
    reader = run.delegate("reader", {"goal": "Help Zoe Q", "allow": {"read": "files/zoe-folder/**"}})
    assert reader.authorize("load", {"path": "files/zoe-folder/a"})
    assert not reader.authorize("load", {"path": "files/b"}) and "Help Zoe Q" in reader.brief()
    mailer = run.delegate("mailer", {"goal": "Only Ann"}, why="Private reason")
    mailer.refine({"deny": {"call": {"mail": [{"to": "aunt@home.example"}, {"born": {"max": "1961-04-12"}}]}}})
    assert mailer.authorize("mail", {"to": "x", "born": "1999-01-01"})
    assert mailer.authorize("mail", {"to": "aunt@home.example", "born": "1999-01-01"}).code == "denied"
    with pytest.raises(Refused, match="Oak"):
        reader.refine({"goal": "Refused Goal", "allow": {"call": {"ship": {"to": "9 Oak Ave"}}}})
    return run, reader, mailer


def kept(ledger):
    export = b"".join(ledger._backend.export())
    return [text for text in TEXTS if text.encode() in export] + ["phone"] * ((55_501_099).to_bytes(4) in export)


@pytest.mark.parametrize("served", [False, True], ids=["directly", "through a server"])
def test_they_work_until_they_are_erased_and_then_grant_nothing_and_restrict_everything(location, served):
    with ThreadServer(location) if served else contextlib.nullcontext() as server:
        place = server.url if served else location
        with Ledger(place) as ledger:
            run, reader, mailer = work(ledger)
            assert kept(ledger) == [*TEXTS, "phone"] and "params" not in audited(ledger).unchecked
            for view in ("show", "log"):
                told = command(view, run.id, "--ledger", place)
                assert all(text in told for text in TEXTS[:3]) and "@goal" not in told
            with pytest.warns(UserWarning, match="still open"):
                ledger.erase(subject=SUBJECT)
            assert not kept(ledger) and not any(files_with(text, location) for text in TEXTS)
            assert run.authorize("search") and mailer.authorize("search")
            assert not run.authorize(*ELM) and not run.authorize(*OAK)
            assert not reader.authorize("load", {"path": "files/zoe-folder/a"})
            assert mailer.authorize("mail", {"to": "x", "born": "1999-01-01"}).code == "denied"
            assert "params" in audited(ledger).unchecked and audited(ledger, run.id)
            assert "⟨@goal⟩" in command("show", run.id, "--ledger", place) and "Zoe" not in reader.brief()


def test_a_run_with_no_subject_signs_them_as_they_are(ledger):
    work(ledger, subject=None)
    envelopes = b"".join(row.envelope for row in ledger._backend.rows(Query()))
    assert all(text.encode() in envelopes for text in TEXTS) and b"own_params" not in envelopes


def test_they_count_as_erased_once_the_roots_parameters_are(tmp_path):
    with open_ledger(tmp_path, clock := Clock()) as ledger:
        run = ledger.start(PLAN, subject=SUBJECT)
        clock.now += 100
        ledger.grant(run.authorize(*ELM).id)
        run.refine({"goal": "Help Zoe Q"})
        assert run.authorize(*ELM)
        ledger.erase(older_than=50)
        assert not run.authorize(*ELM) and audited(ledger)
        run.close()
        assert ledger.erase(subject=SUBJECT) and not kept(ledger) and audited(ledger)


def test_a_receipt_has_only_the_values_that_its_call_needs_and_a_chain_has_none(ledger):
    (run, _, mailer), trust = work(ledger), Trust.parse(ledger.trust())
    now = ledger._backend.now() / 1000
    for agent, call, shown in ((run, ELM, True), (mailer, OAK, True), (mailer, ("search", {}), False)):
        receipt = agent.receipt(decision := agent.authorize(*call))
        assert check_receipt(receipt, call, trust, now) == decision.id
        assert (b"12 Elm St" in receipt) == shown
        assert not any(text in receipt for text in (SUBJECT.encode(), b"Private reason", b"Zoe"))
    receipt = run.receipt(run.authorize(*OAK))
    with pytest.raises(Invalid, match="out_of_scope"):
        check_receipt(b"8 Oak".join(receipt.rsplit(b"9 Oak", 1)), OAK, trust, now)
    chain = [row.envelope for row in ledger._backend.rows(Query(agent=run.id, kinds=("plan", "reanchor")))][:2]
    assert not (answer := check_chain(chain, ELM, trust, now)) and "params" in answer.unknown
    assert check_chain(chain, ("search", {}), trust, now)


def test_an_owner_elsewhere_sees_and_signs_the_values(ledger, tmp_path):
    run, place = ledger.start(PLAN, subject=SUBJECT), ("--ledger", tmp_path / "ledger")
    run.refine({"goal": "Help Zoe Q"})
    asked = run.request({"allow": {"call": {"ship": ELM[1]}}})
    assert Rights(ledger._backend, ledger._owner().key_id).may_answer(asked.id, "approved")
    assert "12 Elm St" in read_question(ledger._backend, asked.id).grant
    command("pending", asked.id, "--save", question := tmp_path / "question", *place)
    told = command("sign", question, "--key", ledger._keys.folder / "owner.pem")
    assert "Help Zoe Q" in told and "grant exactly {allow: {call: {ship: {to: " in told and "@1" not in told
    command("approve", f"{question}.answer", *place)
    assert run.authorize(*ELM) and "Already" in command("approve", asked.id, *place)


def test_an_audit_from_a_saved_state_judges_by_them_and_then_forgets_them(ledger, tmp_path, monkeypatch):
    (auditor := tmp_path / "auditor").mkdir()
    monkeypatch.chdir(auditor)
    Path("trust").write_text(ledger.trust())

    def verified():
        ledger.export(Path("export"))
        return json.dumps(command("verify", "export", "--trust", "trust", "--state", "state", "--json"))

    run, reader, _ = work(ledger)
    verified()
    assert run.authorize(*ELM) and reader.authorize("load", {"path": "files/zoe-folder/a"})
    assert "erased" not in verified().lower()
    run.refine({"goal": "Only Ann", "allow": {"call": {"mail": {"to": "aunt@home.example"}}}})
    assert run.authorize("mail", {"to": "aunt@home.example"})
    run.close()
    ledger.erase(subject=SUBJECT)
    assert "erased parameters" in verified()
    assert not any(text.encode() in Path("state").read_bytes() for text in TEXTS)


def test_a_replay_judges_by_them(ledger, tmp_path):
    work(ledger)
    (plan := tmp_path / "plan.json").write_text(json.dumps(PLAN))
    assert "Of 9 calls judged in 1 run, none would change" in command("replay", plan, "--ledger", tmp_path / "ledger")


def test_the_rules_refuse_values_that_are_not_the_signed_ones(ledger):
    run, plain = ledger.start(PLAN, subject=SUBJECT), ledger.start(PLAN)
    root = run._lineage().root.scope

    def ship(to):
        return set_apart(Grant(allow=(CallRule(kind="call", tool="ship", args={"to": Constraint(equals=to)}),)), root)

    def sent(kind, detail, agent=run, signer=None, **fields):
        head = agent._lineage().agent.head
        return send(ledger._backend, kind, signer or agent._signer(), detail, agent=agent.id, parent=head, **fields)

    (elm, elm_values), (oak, oak_values) = ship("12 Elm St"), ship("9 Oak Ave")
    for detail, agent, cause in (
        (None, run, "need a detail"),
        ({"why": "x"}, run, "lacks its own"),
        ({"own_params": oak_values}, run, "commits to"),
        ({"own_params": elm_values}, plain, "has a subject"),
    ):
        with pytest.raises(Refused, match=cause):
            sent(Request, detail, agent, grant=elm)
    asked = sent(Request, {"own_params": elm_values}, grant=elm)
    for grant, cause in ((oak, "exactly what was requested"), (elm, "commits to")):
        with pytest.raises(Refused, match=cause):
            sent(Reanchor, {"own_params": oak_values}, signer=ledger._owner(), grant=grant, answers=asked.id)
    rule = PathRule(kind="read", glob="⟨@1⟩")
    for value, rules, cause in (
        ("files/a", (rule, rule), "twice"),
        (5, (rule,), "no text"),
        ("a" * 2**16, (rule,), "may take"),
        ("other/**", (rule,), "other/"),
    ):
        own = OwnParams(salt=bytes(16), values={"@1": value})
        with pytest.raises(Refused, match=cause):
            sent(Refinement, {"own_params": own}, scope=Scope(goal="g", delegate=0, allow=rules, own_params=own.digest))
    assert not any(isinstance(unsafe_reopen(row.envelope).record, Reanchor) for row in ledger._backend.rows(Query()))
