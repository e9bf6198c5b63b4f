"""After a subject is erased, nothing in the store or a new export names them."""

import contextlib
import time

import pytest

from planchain import Ledger, PlanchainError, PlanError, Refused
from planchain._runtimes.gate import Gate
from planchain_verifier.rules import item_digest
from support.commands import run as command
from support.ledgers import Clock, audited, open_ledger
from support.postgres import files_with
from support.servers import ThreadServer

PLAN = {
    "params": {"email": "text", "account": "number"},
    "expires": "1h",
    "tools": {"load": {"read": "path"}},
    "allow": {"read": "files/**", "call": {"mail": {"to": {"param": "email"}}, "pay": "any"}},
    "ask": {"call": {"pay": {"amount": {"min": 100}}}},
    "steps": {"pay": {"call": "pay", "once_per": "account"}},
}
GONE, KEPT = ("cust-1041", "zoe.q@home.example", 88_123_451), ("cust-2077", "max.w@home.example", 77_987_651)


def start(ledger, subject, email, account, **options):
    plan = PLAN | {"goal": f"Help {email.upper()}", "deny": {"read": f"files/{subject}/locked/**"}}
    return ledger.start(plan, params={"email": email, "account": account}, subject=subject, **options)


def work(ledger, subject, email, account):
    """Spells them out wherever a run can."""
    run = start(ledger, subject, email, account, why=f"{subject} wrote", context={"trace": f"t-{subject}"})
    run.hear(f"I am {email}")
    run.finish(run.authorize("mail", {"to": email}, why=subject, context={subject: email}), result=email)
    assert email in run.authorize("mail", {"to": "boss@shop.example"}).message
    assert run.authorize("load", {"path": f"files/{subject}/locked/card"}).code == "denied"
    narrow = {"read": f"files/{subject}/**", "call": {"mail": {"to": email}, "pay": {"account": account}}}
    child = run.delegate(f"for-{subject}", {"goal": f"Pay account {account} of {subject}", "allow": narrow})
    assert child.authorize("load", {"path": f"files/{subject}/a"}) and not child.authorize("load", {"path": "files/b"})
    assert subject in child.brief() and child.authorize("pay", {"account": account})
    ledger.grant(run.authorize("ship", {"to": f"{email}, by hand"}).id)
    assert run.authorize("ship", {"to": f"{email}, by hand"})
    run.request({"allow": {"read": f"old/{account}.csv"}}, why=email)
    run.task({"goal": f"Pay {email}", "allow": {"call": ["pay"]}})
    assert run.authorize("pay", {"account": 1, "amount": 500, "note": email}).verdict == "ask"
    run.spend(tokens=1, context={"user": email})
    run.revoke(f"for-{subject}", why=email)
    return run


def spellings(subject, email, account):
    return subject, email, email.upper(), str(account)


@pytest.mark.parametrize("served", [False, True], ids=["directly", "through a server"])
def test_nothing_names_them_and_the_others_stay(location, served):
    with ThreadServer(location) if served else contextlib.nullcontext() as server:
        place = server.url if served else location
        with Ledger(place) as ledger:
            closed, other, left_open = work(ledger, *GONE), work(ledger, *KEPT), work(ledger, *GONE)
            closed.close(f"Refunded {GONE[1]}")
            assert files_with(GONE[1], location)
            with pytest.warns(UserWarning, match=f"{left_open.id} is still open"):
                told = command("erase", "--subject", " CUST-1041", "--why", f"{GONE[1]} asked", "--ledger", place)
            assert "in 2 runs" in told and "guess" in told
            export = b"".join(ledger._backend.export())
            assert not any(files_with(text, location) or text.encode() in export for text in spellings(*GONE))
            assert b"\x1a" + GONE[2].to_bytes(4) not in export and b"\x1a" + KEPT[2].to_bytes(4) in export
            assert {pending.agent for pending in ledger.pending()} == {other.id} and KEPT[1].encode() in export
            other.hear("Go on")
            assert other.authorize("mail", {"to": KEPT[1]}) and not left_open.authorize("mail", {"to": GONE[1]})
            left_open.close(GONE[1])
            assert ledger.erase(subject=GONE[0], why=f"{GONE[1]} asked")
            assert left_open.authorize("mail", {"to": GONE[1]}).code == "revoked"
            with pytest.raises(Refused, match="has been erased"):
                left_open.hear(GONE[1])
            assert not files_with(GONE[1], location)
            assert "no run has that subject" in command("erase", "--subject", GONE[0], "--ledger", place)
            assert {"erased", "params"} <= audited(ledger).unchecked.keys()
            for run in (closed, other):
                command("show", run.id, "--ledger", place)


def test_a_run_is_found_after_its_subject_was_erased_by_age_and_ends_once_its_time_is_up(tmp_path):
    with open_ledger(tmp_path, clock := Clock()) as ledger:
        run = start(ledger, *GONE)
        clock.now += 100
        run.hear(GONE[1])
        ledger.erase(older_than=50)
        clock.now += 3600
        assert ledger.erase(subject=GONE[0]) == 1 and not files_with(GONE[1], str(tmp_path))
        assert ledger._backend.inspect(run.id, lambda state: state.key) is None and audited(ledger)


def test_a_call_that_is_tried_during_the_erasure_goes_too(tmp_path, monkeypatch):
    with open_ledger(tmp_path) as ledger:
        run, submit = start(ledger, *GONE), ledger._backend.submit
        ledger.revoke(run.id)

        def overtaken(submission):
            if submission.signed.record.kind == "erasure":
                run.authorize("mail", {"to": GONE[1]})
            return submit(submission)

        monkeypatch.setattr(ledger._backend, "submit", overtaken)
        assert ledger.erase(subject=GONE[0]) == 2 and not files_with(GONE[1], str(tmp_path)) and audited(ledger)


def test_what_no_reference_can_stand_for_is_refused_before_it_is_logged(tmp_path):
    with open_ledger(tmp_path / "ledger", time.time) as ledger:
        (folder := tmp_path / GONE[0]).mkdir()
        for options in ({"id": "ticket-CUST-1041"}, {"id": GONE[1]}, {"id": f"a{GONE[2]}"}, {"workspace": folder}):
            with pytest.raises(PlanError, match="spells out"):
                start(ledger, *GONE, **options)
        run = start(ledger, *GONE)
        with pytest.raises(PlanError, match="spells out"):
            run.refine({"steps": {GONE[0]: {"call": "pay", "max_calls": 1}}})
        run = start(ledger, None, *GONE[1:])  # with a subject, these would be kept in the detail
        for child in (
            {"deny": {"call": {"mail": {"to": GONE[1].title()}}}},
            {"deny": {"call": {"mail": {"to": {"regex": r"zoe\.q@home\.example"}}}}},
            {"deny": {"read": "files/zoe.q%40home.example/**"}},
        ):
            with pytest.raises(PlanError, match="spells out"):
                run.refine(child)
        with pytest.raises(PlanchainError, match="either"):
            ledger.erase(run.id, subject=GONE[0])
        assert audited(ledger).entries == 2


def test_a_value_that_the_plan_uses_as_a_word_stops_nothing(tmp_path):
    with open_ledger(tmp_path) as ledger:
        run = start(ledger, "mail", "Files", 5)
        for _ in range(2):  # the second finds the delegate that the first made
            clerk = Gate(run, "test").delegate("mail-clerk").run
            assert clerk.id != run.id and clerk.authorize("load", {"path": "files/a"})


def test_a_subjects_memory_keys_leave_no_digest_and_their_marks_outlast_erasure(tmp_path):
    plan = {
        "goal": "Remember",
        "tools": {"remember": {"stores": "key"}, "recall": {"loads": "key"}},
        "allow": {"call": ["browse", "remember", "recall", "mail"]},
        "steps": {"web": {"call": "browse"}, "out": {"call": "mail", "until": "web"}},
    }
    with open_ledger(tmp_path) as ledger:
        run, later = ledger.start(plan, subject=GONE[0]), ledger.start(plan)
        assert run.authorize("browse") and run.authorize("remember", {"key": GONE[1]})
        run.close()
        ledger.erase(subject=GONE[0])
        assert item_digest(later._lineage(), GONE[1]) not in b"".join(ledger._backend.export())
        assert later.authorize("recall", {"key": GONE[1]}) and later.authorize("mail").code == "closed"
        assert audited(ledger)


def test_a_shared_limit_keeps_its_count(tmp_path):
    daily = {"call": "refund", "max_total": {"amount": 300}, "per": "customer", "window": "24h", "shared": "refunds"}
    plan = {"goal": "Refund", "allow": {"call": "refund"}, "steps": {"daily": daily}}
    with open_ledger(tmp_path) as ledger:
        for code in ("ok", "over_limit"):
            run = ledger.start(plan, subject=GONE[0])
            assert run.authorize("refund", {"customer": GONE[0], "amount": 200}).code == code
            run.close()
            assert ledger.erase(subject=GONE[0]) and not files_with(GONE[0], str(tmp_path)) and audited(ledger)
