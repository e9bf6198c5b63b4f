"""Names, reasons, how long a question waits, withdrawing, and answering twice."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from planchain import PlanError, Refused, answered_by
from planchain._approvals.answered import answers_to
from planchain._approvals.people import People
from planchain._keys.folder import LocalKey
from planchain._runtimes.gate import Gate
from planchain._writer.stores import Query
from planchain_schemas.errors import Malformed
from planchain_verifier import Trust

PAY = {"call": {"pay": "any"}}
DANA, ELI = LocalKey(b"1" * 32), LocalKey(b"2" * 32)
NAMED = {"Dana Okafor": DANA.key_id, "Eli": ELI.key_id}


def logged(ledger, kind):
    return len(list(ledger._backend.rows(Query(kinds=(kind,)))))


def test_a_question_shows_each_name_beside_its_key(ledger, start):
    asked = start(ask=PAY, approvers=NAMED, quorum=2, owner="Ada").authorize("pay")
    dana = ledger.approve(asked.id, approver=DANA).who
    assert dana == f"Dana Okafor ({DANA.key_id[:22]}…{DANA.key_id[-4:]})"
    (pending,) = ledger.pending()
    assert (pending.approved_by, pending.approvers[0]) == ((dana,), dana)
    assert pending.owner.startswith("Ada (did:key:")


def test_a_plan_neither_renames_a_trusted_key_nor_borrows_its_name(ledger, start):
    run = start(approvers={"Someone Else": DANA.key_id, "dana  OKAFÖR": ELI.key_id})
    people = People.of(Trust.parse(f"{ledger.trust()}name {DANA.key_id} Dana Okafor\r\n"), run._lineage())
    assert (people.name(DANA.key_id), people.label(ELI.key_id)) == ("Dana Okafor", ELI.key_id)


@pytest.mark.parametrize(
    "name", [f"Dana ({DANA.key_id})", DANA.key_id[8:], "Dana \uff08boss\uff09", "Da\u202ena", "Da\u200dna", "x" * 129]
)
def test_a_name_that_could_pass_for_something_else_is_refused_or_not_shown(ledger, start, name):
    with pytest.raises(PlanError, match="cannot name a person"):
        start(approvers={name: ELI.key_id})
    root = start()._lineage().root.model_copy(update={"names": {ELI.key_id: name}})
    assert People(None, root).label(ELI.key_id) == ELI.key_id
    with pytest.raises(Malformed, match="cannot name a person"):
        Trust.parse(f"{ledger.trust()}name {ELI.key_id} {name}")


@pytest.mark.parametrize("name", ["O'Brien, Seán", "dana@corp.example", "李雷", "علی\u200cمحمد"])
def test_ordinary_names_are_kept(start, name):
    assert People.of(None, start(approvers=[{name: ELI.key_id}])._lineage()).name(ELI.key_id) == name


def test_the_agent_reads_a_rejections_reason_until_it_is_erased(ledger, start, clock):
    run = start(ask=PAY)
    ledger.reject(run.authorize("pay").id, why="Offer Kim\na voucher")
    clock.now += 100
    assert 'Their reason: "Offer Kim a voucher".' in run.authorize("pay").message
    ledger.erase(older_than=50)
    again = run.authorize("pay")
    assert again.code == "rejected"
    assert "Kim" not in again.message + repr(list(ledger._backend.rows(Query())))


def test_the_brief_says_why_a_request_was_rejected(ledger, start):
    run = start()
    ledger.reject(run.request({"allow": PAY}).id, why="Not this week")
    assert 'Their reason: "Not this week".' in run.brief()


@pytest.mark.parametrize(("wait", "seconds"), [("5 min", 300), ("3d", 259_200)])
def test_a_plan_sets_how_long_a_question_and_its_answer_hold(ledger, start, clock, wait, seconds):
    run = start(ask=PAY, wait=wait)
    early, late, unanswered = (run.authorize("pay", {"n": n}) for n in range(3))
    clock.now += seconds - 1
    assert len(ledger.pending()) == 3
    ledger.approve(early.id), ledger.approve(late.id)
    clock.now += 1
    assert not ledger.pending()
    with pytest.raises(Refused, match="lapsed"):
        ledger.approve(unanswered.id)
    clock.now += seconds - 2
    assert len(ledger.pending(approved=True)) == 2
    assert run.authorize("pay", {"n": 0})
    clock.now += 1
    assert run.authorize("pay", {"n": 1}).verdict == "ask"


@pytest.mark.parametrize("wait", ["31d", "0s", 15, "soon"])
def test_a_wait_must_be_a_duration_within_the_limit(start, wait):
    with pytest.raises(PlanError):
        start(wait=wait)


def test_a_withdrawn_approval_waits_again_and_keeps_the_other_votes(ledger, start):
    run = start(ask=PAY, approvers=NAMED, quorum=2)
    asked = run.authorize("pay").id
    with pytest.raises(Refused, match="has not approved"):
        ledger.withdraw_approval(asked, approver=DANA)
    ledger.approve(asked, approver=DANA), ledger.approve(asked, approver=ELI)
    assert [item.id for item in ledger.pending(approved=True)] == [asked]
    assert [ledger.withdraw_approval(asked, approver=DANA).repeated for _ in range(2)] == [False, True]
    assert (run.authorize("pay").id, ledger.pending()[0].approvals, ledger.pending(approved=True)) == (asked, 1, [])
    assert not ledger.approve(asked, approver=DANA).repeated
    assert run.authorize("pay")
    with pytest.raises(Refused, match="has been used"):
        ledger.withdraw_approval(asked, approver=DANA)


@pytest.mark.parametrize("verb", ["approve", "reject"])
def test_the_same_answer_is_logged_once_even_in_a_race(ledger, start, verb, monkeypatch):
    run, together, submit = start(ask=PAY), Barrier(4), ledger._backend.submit
    asked = run.authorize("pay").id
    with monkeypatch.context() as patch, ThreadPoolExecutor(4) as pool:
        patch.setattr(ledger._backend, "submit", lambda answer: (together.wait(30), submit(answer))[1])
        given = list(pool.map(getattr(ledger, verb), [asked] * 4))
    assert sorted(answer.repeated for answer in given) == [False, True, True, True]
    run.authorize("pay")
    late = getattr(ledger, verb)(asked)
    assert late.sentence.startswith(f"Already {late.answer} by did:key:")
    assert ({answer.id for answer in given}, logged(ledger, "approval")) == ({late.id}, 1)


def test_a_grant_and_a_revocation_are_logged_once(ledger, start):
    run = start()
    refused, request = run.authorize("pay"), run.request({"allow": {"call": ["mail"]}})
    assert [ledger.grant(refused.id) for _ in range(2)] == [("allow call: pay {}",), ()]
    assert [ledger.approve(request.id).repeated for _ in range(2)] == [False, True]
    ledger.revoke(run.id), ledger.revoke(run.id)
    assert (logged(ledger, "reanchor"), logged(ledger, "revocation")) == (2, 1)


def test_under_rules_version_1_the_person_is_named_where_erasure_reaches(ledger, start, monkeypatch):
    monkeypatch.setattr("planchain._api.starting.RULES_VERSION", 1)
    asked = (run := start(ask=PAY)).authorize("pay")
    assert ledger.approve(asked.id, by="Okafor", why="It broke").why == "Answered by Okafor. It broke"
    ledger.erase(run.id)
    assert b"Okafor" not in b"".join(ledger._backend.export())


def test_an_answer_inside_a_runtime_names_its_person_until_erased(ledger, start, monkeypatch):
    gate = Gate(run := start(ask=PAY), "test")
    yes, no = (gate.ask("pay", {"n": n}, call_id=f"c{n}").decision.id for n in range(2))
    monkeypatch.setenv("PLANCHAIN_ANSWERED_BY", "Eli")
    assert gate.resume("pay", {"n": 0}, call_id="c0", via="a test")
    with answered_by("Kim", why="Too much"):
        assert 'Their reason: "Too much".' in gate.reject("pay", call_id="c1", via="a test")

    def people():
        return [answers_to(ledger._backend, ledger._backend.find(asked))[0].by for asked in (yes, no)]

    assert people() == ["Eli", "Kim"]
    ledger.erase(run.id)
    assert people() == [None, None]
