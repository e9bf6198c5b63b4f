"""What release 0.2.0 wrote, under rules version 2, this version opens. Never freeze anew to mend a failure here."""

import shutil
from pathlib import Path

import pytest

from make_frozen_v2 import expect, refund, ticket
from planchain import Refused
from planchain_verifier import Trust, check_receipt
from support.audits import audit
from support.ledgers import Clock, open_ledger
from support.witnesses import cli

V2 = Path(__file__).parent / "v2"
TRUST = Trust.parse((V2 / "trust.txt").read_text())
EARLIER = (V2 / "earlier.checkpoint").read_text()
STOPPED = Clock().now + 600


def test_its_exports_verify():
    whole = audit((V2 / "log.export").read_bytes(), TRUST, checkpoints=[EARLIER])
    assert (whole.runs, whole.calls) == (5, {"allow": 17, "ask": 4, "deny": 8})
    one = audit((V2 / "open.export").read_bytes(), TRUST, checkpoints=[EARLIER])
    assert (one.run, one.calls) == ("open", {"allow": 5, "ask": 2, "deny": 3})


def test_its_receipt_holds():
    assert check_receipt((V2 / "refund.receipt").read_bytes(), refund("c-1000", 3, 120.5), TRUST, STOPPED)


@pytest.mark.parametrize("plan", ["code.yaml", "desk.yaml"])
def test_its_plan_files_mean_what_they_did(plan):
    cli("test", V2 / "plans" / plan)


def test_its_ledger_goes_on_where_it_stopped(tmp_path):
    folder = shutil.copytree(V2 / "ledger", tmp_path / "ledger")
    cli("doctor", "--ledger", folder)
    with open_ledger(folder, clock := Clock()) as ledger:
        clock.now = STOPPED + 2 * 3600
        run, code = ledger.resume("open"), ledger.resume("code")
        expect(run, "ok", *refund("c-1000", 5, 150))  # approved back then
        expect(run, "over_limit", *refund("c-1000", 6, 29.51))
        expect(run, "ok", *refund("c-1000", 6, 29.5))
        expect(run, "ok", "mail", {"to": "ann@home.example", "text": "From shop.example"})
        again = ticket(ledger, "again", "c-2000")
        expect(again, "over_limit", *refund("c-2000", 2, 1))
        expect(again, "ok", *refund("c-2000", 7, 100))
        expect(again, "over_limit", *refund("c-2000", 8, 61))
        with pytest.raises(Refused, match="withdrawn"):
            ticket(ledger, "late", "c-4000", "old-desk")
        expect(code, "ok", "edit", {"path": "README.md"})
        expect(code, "needs_approval", "edit", {"path": "setup.py"})
        fresh = ledger.start(V2 / "plans/code.yaml", workspace=V2)
        expect(fresh, "ok", "recall", {"key": "news"})
        expect(fresh, "closed", "publish")
        ledger.export(tmp_path / "export")
    frozen = audit((V2 / "log.export").read_bytes(), TRUST).checkpoint
    assert audit((tmp_path / "export").read_bytes(), TRUST, checkpoints=[frozen]).runs == 7
