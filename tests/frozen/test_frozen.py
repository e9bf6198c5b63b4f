"""What version 1 wrote, this version opens. A failure here means that users' files would break: never freeze anew."""

import shutil
from pathlib import Path

import pytest

from planchain_verifier import Trust, audit, check_receipt
from support.forge import entries_of
from support.ledgers import Clock, open_ledger
from support.witnesses import cli

V1 = Path(__file__).parent / "v1"
TRUST = Trust.parse((V1 / "trust.txt").read_text())
EARLIER = (V1 / "earlier.checkpoint").read_text()


def refund(order, amount, reason="lost"):
    return "refund", {"order": order, "amount": amount, "reason": reason}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(V1 / "ledger", tmp_path / "ledger")


def test_its_export_has_every_kind_of_record_and_verifies():
    export = (V1 / "log.export").read_bytes()
    assert len({entry.signed.record.kind for entry in entries_of(export)}) == 12
    result = audit(export, TRUST, checkpoints=[EARLIER])
    assert (result.entries, result.calls) == (32, {"allow": 7, "ask": 3, "deny": 1})
    assert (result.witnesses, list(result.unchecked)) == (("witness.example",), ["erased", "effects"])


def test_one_runs_export_verifies():
    result = audit((V1 / "shop.export").read_bytes(), TRUST, checkpoints=[EARLIER])
    assert (result.run, result.entries) == ("shop", 25)


def test_its_receipt_holds(folder):
    action = check_receipt((V1 / "refund.receipt").read_bytes(), refund(1, 12.5, "late"), TRUST, Clock().now)
    assert "shop/clerk" in cli("explain", action, "--ledger", folder)


def test_its_plan_files_mean_what_they_did():
    cli("test", V1 / "plans/shop.yaml")
    for child in ("narrower.yaml", "clerk.json"):
        cli("diff", V1 / "plans/shop.yaml", V1 / "plans" / child, "--refinement")


def test_its_ledger_goes_on_where_it_stopped(folder, tmp_path):
    with open_ledger(folder, clock := Clock()) as ledger:
        clock.now += 60
        shop, clerk = ledger.resume("shop"), ledger.resume("shop/clerk")
        assert shop.authorize(*refund(3, 100))  # approved back then
        (waiting,) = ledger.pending()
        ledger.approve(waiting.id)
        assert shop.authorize(*refund(4, 100))
        assert shop.authorize(*refund(5, 50))
        decisions = [
            shop.authorize(*refund(6, 37.51)),
            shop.authorize(*refund(6, 37.5)),
            clerk.authorize(*refund("1", 0)),
            clerk.authorize(*refund(7, 21)),
            shop.authorize("mail", {"to": ["a@other.example"], "text": "Hello"}),
            shop.authorize("close_ticket"),
            shop.authorize("edit_file", {"path": "notes/b.md"}),
            shop.authorize("edit_file", {"path": "notes/b.txt"}),
            shop.authorize("bash", {"command": "git push"}),
            ledger.resume("shop/intern").authorize("close_ticket"),
            ledger.resume("past").authorize("read_file", {"path": "a"}),
        ]
        assert " ".join(decision.code for decision in decisions) == (
            "over_limit ok over_limit out_of_scope rejected ok ok out_of_scope denied revoked revoked"
        )
        shop.spend(tokens=1000)
        assert shop.authorize("close_ticket").code == "over_limit"
        assert ledger.start(V1 / "plans/shop.yaml", workspace=V1).authorize("read_file", {"path": "a"})
        ledger.export(tmp_path / "export")
    frozen = audit((V1 / "log.export").read_bytes(), TRUST).checkpoint
    unwitnessed = Trust.parse(TRUST.text().replace("quorum 1", "quorum 0"))
    assert audit((tmp_path / "export").read_bytes(), unwitnessed, checkpoints=[EARLIER, frozen]).entries == 51
