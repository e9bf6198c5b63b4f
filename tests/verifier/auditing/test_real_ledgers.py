"""Checkpoints, one run's export and receipts, from a real ledger and through the command line."""

import asyncio
import time
from pathlib import Path

import pytest

from planchain import AsyncLedger, Ledger, LedgerError, PlanchainError, Refused
from planchain._writer.stores.sql import SqlStore
from planchain_verifier import Trust, check_receipt
from planchain_verifier.auditing._receipts import Receipt
from planchain_verifier.log import Export
from planchain_verifier.log._export import ENTRY, MAGIC, frame, pack_entry
from support.invalid import invalid
from support.ledgers import open_ledger
from support.servers import PLAN
from support.witnesses import cli

everywhere = pytest.mark.parametrize("kept", ["folder", "postgresql", "http"], indirect=True)
REFUND = ("refund", {"amount": 20})


def verified(*more, export="log", status=0):
    return cli("verify", export, "--trust", "trust", *more, "--json", status=status)


@pytest.fixture
def run(ledger):
    run = ledger.start(PLAN, id="shop")
    Path("trust").write_text(ledger.trust())
    return run


@pytest.mark.parametrize(("calls", "code"), [(0, "rolled_back"), (3, "forked")])
def test_a_restored_backup(run, location, calls, code):
    cli("backup", "backup", "--all-keys", "--db", location)
    run.authorize(*REFUND), run.authorize(*REFUND)
    Path("monday").write_text(cli("checkpoint", "--ledger", location))
    cli("restore", "backup", "--db", "restored")
    for _ in range(calls):
        cli("authorize", "shop", "note", "{}", "--ledger", "restored")
    cli("export", "log", "--ledger", "restored")
    assert "rollback" in verified()["unchecked"]
    assert verified("--checkpoint", "monday", status=1)["code"] == code
    one_run = ("export", "log", "--run", "shop", "--checkpoint", "monday", "--ledger", "restored", "--json")
    if calls:
        cli(*one_run)
    assert (verified("--checkpoint", "monday", status=1) if calls else cli(*one_run, status=1))["code"] == code


@everywhere
def test_one_runs_export_shows_nothing_of_the_others(ledger, run, location):
    other = ledger.start(PLAN | {"goal": "A confidential matter"}, id="shop-2")
    notes = []
    for amount in range(3):
        other.authorize("note", {"text": "confidential"})
        run.delegate(f"helper-{amount}").authorize("refund", {"amount": amount})
        Path(f"day-{amount}").write_text(ledger.checkpoint().replace("\n", "\r\n"))
        notes += ["--checkpoint", f"day-{amount}"]
    run.close()
    cli("export", "log", "--run", "shop", "--ledger", location)
    assert not any(word in Path("log").read_bytes() for word in (b"confidential", b"shop-2"))
    result = verified()
    assert (result["run"], result["entries"], result["size"], result["calls"]["allow"]) == ("shop", 8, 12, 3)
    assert "open_run" not in result["unchecked"]
    assert verified(*notes, status=1)["code"] == "no_consistency_proof"
    cli("export", "log", "--run", "shop", *notes, "--ledger", location)
    assert "rollback" not in verified(*notes)["unchecked"]


@everywhere
def test_an_action_hidden_from_one_runs_export(ledger, run):
    for amount in (1, 999, 2):
        run.authorize("refund", {"amount": amount})
    run.close()
    ledger.export("log", run="shop")
    whole = Path("log").read_bytes()
    with open("log", "rb") as file:
        frames = [frame(ENTRY, pack_entry(*entry)) for entry in Export(file).entries()]
    Path("log").write_bytes(whole.replace(frames[2], b""))
    failure = verified(status=1)
    assert (failure["code"], failure["entry"]) == ("missing_entry", 3)
    Path("log").write_bytes(whole.replace(b"".join(frames[2:]), b""))
    assert "open_run" in verified()["unchecked"]


@everywhere
def test_a_run_that_cannot_be_exported_leaves_the_file_as_it_was(ledger, run, tmp_path):
    run.delegate("helper")
    Path("log").write_bytes(MAGIC)
    for name, cause in [("nobody", "no run 'nobody'"), ("shop/helper", "name shop"), ("", "cannot name a run")]:
        with pytest.raises(PlanchainError, match=cause):
            ledger.export("log", run=name)
    with open_ledger(tmp_path / "another") as another:
        for note, cause in [(another.checkpoint(), "is of the log"), ("yesterday", "is not text, a blank line")]:
            with pytest.raises(PlanchainError, match=cause):
                ledger.export("log", run="shop", checkpoints=[note])
    assert Path("log").read_bytes() == MAGIC


def test_nothing_is_written_over_the_ledger_or_its_keys(run, location):
    action = run.authorize(*REFUND).id
    for name in ("ledger.db", "ledger.db-wal", "keys/owner.pem"):
        for words in (["export"], ["prove", action, "-o"]):
            cause = "private key" if name.endswith(".pem") else "part of the ledger"
            assert cause in cli(*words, f"../ledger/{name}", "--ledger", location, status=2)


def test_only_an_erasure_in_the_run_spoils_its_export(ledger, run):
    ledger.start(PLAN, id="other").authorize(*REFUND)
    run.authorize(*REFUND)
    spared, spoiled = (ledger._backend.export(name) for name in ("shop", "other"))
    next(spared), next(spoiled)
    ledger.erase("other")
    assert list(spared)
    with pytest.raises(LedgerError, match="export it again"):
        list(spoiled)


def test_the_async_ledger_erases_and_exports_one_run(run, location):
    async def main():
        async with AsyncLedger(location) as ledger:
            assert await ledger.erase("shop") == 1
            await ledger.export("log", run="shop")

    run.authorize(*REFUND)
    asyncio.run(main())
    assert "erased" in verified()["unchecked"]


@everywhere
def test_a_receipt_used_for_other_arguments(ledger, run, location):
    decision, trust = run.authorize(*REFUND), Trust.parse(ledger.trust())
    receipt = Path(cli("prove", decision.id[:8], "--ledger", location, "--json")["file"]).read_bytes()
    assert check_receipt(receipt, REFUND, trust, time.time()) == decision.id
    with invalid("wrong_call", cause="amount"):
        check_receipt(receipt, ("refund", {"amount": 21}), trust, time.time())
    with invalid("stale", 1):
        check_receipt(receipt, REFUND, trust, time.time() + 61)


@everywhere
def test_a_receipt_has_its_whole_lineage_and_no_more(ledger, run):
    ledger.approve(run.request({"allow": {"call": {"wire": "any"}}}).id)
    helper = run.delegate("helper")
    run.delegate("sibling").refine({"allow": {}})
    run.refine({"allow": {"call": {"note": "any"}}, "keep": ["helper"]})
    ledger.approve(helper.request({"allow": {"call": {"post": "any"}}}).id)
    with pytest.raises(Refused):
        helper.refine({"allow": {"call": {"anything": "any"}}})
    decisions = {tool: helper.authorize(tool) for tool in ("wire", "post")}
    helper.refine({"allow": {}})
    for tool, decision in decisions.items():
        receipt = helper.receipt(decision)
        assert check_receipt(receipt, (tool, {}), Trust.parse(ledger.trust()), time.time()) == decision.id
        assert len(Receipt.from_bytes(receipt).lineage) == 5
        assert b"sibling" not in receipt


def test_what_has_no_receipt(ledger, run, location):
    def refusal(record_id, *more, status=1):
        return cli("prove", record_id, *more, "--ledger", location, "--json", status=status)

    allowed = run.authorize(*REFUND)
    assert [refusal(run.authorize("refund", {"amount": n}).id)["code"] for n in (60, 600)] == ["not_allowed"] * 2
    assert refusal(run._lineage().agent.first.hex())["code"] == "wrong_call"
    assert "no record has" in refusal("0" * 12, status=2)["error"]
    assert "cannot write absent/file" in refusal(allowed.id, "-o", "absent/file", status=2)["error"]
    ledger.erase("shop")
    assert refusal(allowed.id)["code"] == "missing_detail"
    assert not list(Path().glob("*.receipt"))


def test_a_receipt_reads_no_more_of_a_long_run_than_its_proofs(run, location, monkeypatch):
    for _ in range(200):
        decision = run.authorize("note")
    rows = SqlStore.rows
    monkeypatch.setattr(
        SqlStore, "rows", lambda store, query, limit: rows(store, query, 1) if limit == 1 else pytest.fail("a scan")
    )
    with Ledger(location) as fresh:
        assert len(fresh.resume("shop").receipt(decision)) < 4096
