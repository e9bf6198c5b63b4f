"""Version 1's rules are fixed. A failure here means that a rule or a table has changed: never freeze anew."""

import json
import re
import shutil
import subprocess
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from frozen.corpus.make import scenarios
from planchain import Ledger, Refused
from planchain_verifier import Invalid, Trust, audit, check_receipt
from planchain_verifier._versions import V1, V2, VERSIONS
from support.witnesses import cli

CORPUS = Path(__file__).parent / "v1/corpus"
TRUST = Trust.parse((CORPUS / "trust.txt").read_text())
STOPPED = 1_800_024_301  # the clock after the last entry
ENTRIES = 1110
CODES = {
    "plan": "ok",
    "refinement": "ok expired superseded too_large widens",
    "delegation": "ok revoked name_taken too_deep widens unprovable",
    "request": "needs_approval expired superseded too_large over_limit",
    "reanchor": "ok expired superseded rejected",
    "action": "ok needs_approval revoked expired superseded too_large unreadable denied out_of_scope out_of_order"
    " closed over_limit rejected",
    "outcome": "ok superseded",
    "usage": "ok too_large",
    "close": "ok revoked",
    "approval": "ok expired rejected",
    "revocation": "ok",
    "erasure": "ok",
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    with tarfile.open(CORPUS / "corpus.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return folder


@pytest.fixture
def ledger(files, tmp_path):
    folder = shutil.copytree(files / "ledger", tmp_path / "ledger")
    with Ledger(folder, clock=lambda: STOPPED + 60, durability="process") as ledger:
        yield ledger


def audited(files, export):
    return audit(export.read_bytes(), TRUST, checkpoints=[(files / "earlier.checkpoint").read_text()])


def refund(order, amount):
    return "refund", {"order": order, "amount": amount}


def test_the_whole_log_verifies(files):
    result = audited(files, files / "log.export")
    assert (result.entries, result.calls) == (ENTRIES, {"allow": 332, "ask": 34, "deny": 125})
    # A `widens` that can no longer be shown passes the audit, and is counted here.
    assert ": 4." in result.unchecked["unprovable"]


@pytest.mark.parametrize(("run", "entries"), [("approvals", 27), ("erased", 12), ("unicode", 24), ("open", 10)])
def test_one_runs_export_verifies(files, run, entries):
    result = audited(files, files / f"{run}.export")
    assert (result.run, result.entries) == (run, entries)


def test_an_export_made_with_later_unicode_tables_verifies_wherever_python_has_them():
    trust = Trust.parse((CORPUS / "made-on-3.13.trust.txt").read_text())
    export = (CORPUS / "made-on-3.13.export").read_bytes()
    if sys.version_info >= (3, 12):
        assert audit(export, trust).calls == {"allow": 21, "ask": 0, "deny": 2}
    else:  # later digits are known to any Python, so it gets as far as the first later letter in a path
        with pytest.raises(Invalid, match=r"entry 8: .*charges"):
            audit(export, trust)


# The rest change only the cells, which `doctor` checks, and what a runtime may send.
NO_VERDICT = (
    "number",
    "variants",
    "names_open_calls",
    "suspects_secrets",
    *(it for it in vars(V2) if it.startswith("has_")),
)
EMPTY, ANY = re.compile("(?!)"), re.compile(".*")
CHANGES = [
    *(
        (name, table)
        for name in ("subcommand", "subcommand_programs", "command_groups", "launchers")
        for table in (EMPTY, ANY)
    ),
    ("subcommand_programs", re.compile(V1.subcommand_programs.pattern + "|make")),
    ("subcommand_programs", re.compile(V1.subcommand_programs.pattern.replace("|yarn", ""))),
    *((name, value) for name, value in vars(V2).items() if name not in NO_VERDICT and value != vars(V1)[name]),
]


@pytest.mark.parametrize(("name", "value"), CHANGES, ids=[name for name, _ in CHANGES])
def test_it_fails_when_a_value_of_version_1_is_changed(files, monkeypatch, name, value):
    monkeypatch.setitem(VERSIONS, 1, replace(V1, variants=(), **{name: value}))
    with pytest.raises(Invalid, match="rules"):
        audit((files / "log.export").read_bytes(), TRUST)


@pytest.mark.parametrize(
    ("name", "time", "call"),
    [
        ("secret", 1_800_000_000, ("log_in", {"user": "robot", "password": "0451"})),
        ("longest-shown", 1_800_000_000, ("note", {"text": "a" * 1024})),
        ("hidden", 1_800_000_000, ("note", {"text": ["a", {"b": "a" * 1025}]})),
        ("approved", 1_800_007_800, ("pay", {"n": 60})),
        ("delegate", 1_800_022_201, ("b", {})),
        ("refund", STOPPED, refund(1, 12.5)),
    ],
)
def test_a_receipt_holds_for_its_call_alone(files, name, time, call):
    receipt, (tool, args) = (files / f"{name}.receipt").read_bytes(), call
    assert check_receipt(receipt, call, TRUST, time)
    with pytest.raises(Invalid):
        check_receipt(receipt, (tool, dict.fromkeys(args or "a", "other")), TRUST, time)


def test_it_has_every_kind_of_record_and_every_code(files):
    command = [Path(sys.executable).with_name("planchain"), "log", "--export", files / "log.export", "--json"]
    entries = map(json.loads, subprocess.run(command, capture_output=True, check=True).stdout.splitlines())
    found = {(entry["kind"], entry["code"]) for entry in entries}
    assert found == {(kind, code) for kind, codes in CODES.items() for code in codes.split()}


def test_its_stored_state_is_the_one_that_this_version_derives(ledger, tmp_path):
    assert f"{ENTRIES} entries" in cli("doctor", "--db", tmp_path / "ledger")


def test_open_runs_go_on_and_the_ledger_verifies_again(files, ledger, tmp_path):
    run, clerk, other = map(ledger.resume, ("open", "open/clerk", "open-unicode"))
    assert run.authorize(*refund(3, 100))  # approved back then
    question, request = (pending for pending in ledger.pending() if pending.agent == "open")
    ledger.approve(question.id)
    ledger.approve(request.id)
    steps = [
        ("ok", run, refund(4, 100)),
        ("ok", run, ("close_ticket", {})),
        ("over_limit", clerk, refund("1.0", 0)),
        ("out_of_scope", clerk, refund(5, 21)),
        ("ok", run, refund(5, 50)),
        ("over_limit", run, refund(6, 37.51)),
        ("ok", run, refund(6, 37.5)),
        ("over_limit", run, refund(7, 0)),
        ("ok", run, ("bash", {"command": 'git commit "$X"'})),
        ("denied", run, ("bash", {"command": 'make test "$X"'})),
        ("over_limit", other, ("once", {"id": "2"})),
        ("over_limit", other, ("once", {"id": "\U00011f51"})),  # no digit to the Python that recorded it
    ]
    assert [agent.authorize(*call).code for _, agent, call in steps] == [code for code, _, _ in steps]
    run.spend(tokens=100)
    assert run.authorize("close_ticket").code == "over_limit"

    ledger.export(tmp_path / "again")
    frozen = audited(files, files / "open.export").checkpoint
    assert audit((tmp_path / "again").read_bytes(), TRUST, checkpoints=[frozen]).entries == ENTRIES + 17


def test_a_proof_may_take_exactly_the_work_that_it_could(ledger):
    """An audit sees a count of work that rose. It takes an `unprovable` as it is, so it cannot see one that fell."""
    (_, _, at_the_limit), (_, _, one_step_more) = scenarios("work")["work"]["script"]
    run = ledger.resume("work")
    run.delegate("at-the-limit", {"allow": at_the_limit})
    with pytest.raises(Refused) as refusal:
        run.delegate("one-step-more", {"allow": one_step_more})
    assert refusal.value.code == "unprovable"
