"""An auditor's question."""

import csv
import datetime
import json
import os
import shutil
import subprocess

import pytest
from typer.testing import CliRunner

from planchain._cli import build_app
from planchain._keys.folder import LocalKey
from planchain._views.history.times import read_time
from support.commands import run as planchain
from support.ledgers import CLI, Clock, open_ledger

DANA, ELI = LocalKey(), LocalKey()
PLAN = {
    "goal": "Support",
    "owner": "Ada",
    "approvers": {"Dana": DANA.key_id, "=Eli": ELI.key_id},
    "wait": "3d",
    "allow": {"call": {"refund": {"amount": {"max": 100}, "note": "any"}, "look": "any"}},
    "ask": {"call": {"refund": {"amount": {"min": 100.01, "max": 500}}}},
}
OVER_100 = ("calls", "refund", "--where", "amount > 100")


def local(*day):
    return datetime.datetime(*day).timestamp()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, clock = tmp_path_factory.mktemp("calls"), Clock()
    clock.now = local(2020, 1, 31, 12)
    with open_ledger(folder / "ledger", clock) as ledger:
        run = ledger.start(PLAN, id="shop")

        def refund(amount, **more):
            return run.authorize("refund", {"amount": amount, **more})

        ledger.approve(refund(101).id, approver=DANA)
        refund(101)
        ledger.approve(early := refund(200).id, approver=DANA)
        ledger.withdraw_approval(early, approver=DANA)
        ledger.approve(early, approver=ELI, why="It broke", by="Kim")
        clock.now = local(2020, 2, 1, 12)
        run.finish(refund(200), ok=False)
        refund(100, note='=cmd|" /C calc"!A0;@SUM(1)\n\x1b[2J'), refund(-5), refund(300), run.authorize("look")
        ledger.grant(refund(900).id)
        refund(900)
        (gone := ledger.start(PLAN)).authorize("look")
        ledger.erase(gone.id)
        ledger.start({"goal": "Loose", "allow": {"call": ["refund"]}}).authorize("refund", {"amount": "150"})
        ledger.export(folder / "export")
        (folder / "trust").write_text(ledger.trust())
    return folder


def found(*words):
    result = CliRunner().invoke(build_app(), [*map(str, words), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("source", ["ledger", "export"])
def test_every_refund_over_100_in_a_month_and_who_approved_it(folder, source):
    calls = found(*OVER_100, "--during", "February 2020", f"--{source}", folder / source)
    assert [
        (
            call["args"]["amount"],
            call["certain"],
            call["outcome"],
            [(it["name"], it["kind"]) for it in call["approved_by"]],
        )
        for call in calls
    ] == [
        (200, True, "failed", [("=Eli", "approval")]),
        (900, True, None, [("Ada", "reanchor")]),
        ("150", False, None, []),
    ]


def test_the_table_names_people_and_says_what_it_could_not_search(folder):
    table = planchain(*OVER_100, "--ledger", folder / "ledger")
    for said in (f"Dana ({DANA.key_id[:22]}", ") for Kim", "by a grant", "? refund", "1 erased call of this period"):
        assert said in table


@pytest.mark.parametrize(
    ("conditions", "amounts"),
    [
        (["amount>=100", "amount<200"], [101, 100]),
        (["amount = 200"], [200]),
        (["amount != [200, 900]", "amount <= 100"], [100, -5]),
        (["note={regex: '=cmd(.|\\n)*'}"], [100]),
    ],
)
def test_conditions(folder, conditions, amounts):
    options = [word for condition in conditions for word in ("--where", condition)]
    assert [
        it["args"]["amount"] for it in found("calls", *options, "--run", "shop", "--ledger", folder / "ledger")
    ] == amounts


@pytest.mark.parametrize(
    ("condition", "orders"),
    [("order = 1041", [1041, "1041"]), ("order = c-7", ["C-7 ", "c-7"]), ("order = '7'", [])],
)
def test_one_value_finds_its_other_spellings_and_nothing_else(tmp_path, condition, orders):
    with open_ledger(tmp_path / "ledger", Clock()) as ledger:
        run = ledger.start({"goal": "Look", "allow": {"call": ["look"]}})
        for order in (1041, "1041", "1042", "C-7 ", "c-7", 8):
            run.authorize("look", {"order": order})
    listed = found("calls", "--where", condition, "--ledger", tmp_path / "ledger")
    assert [it["args"]["order"] for it in listed] == orders


def test_a_slip_in_an_arguments_name_is_named(folder):
    assert "'amuont'" in planchain("calls", "--where", "amuont > 100", "--ledger", folder / "ledger")


@pytest.mark.parametrize(
    "condition",
    ["amount", "> 5", "a = 1 or a = 2", "a => 1", "amount > lots", "to={from: user}", "a={param: b}", "a={"],
)
def test_a_bad_condition_is_bad_input(folder, condition):
    assert "error" in planchain("calls", "--where", condition, "--ledger", folder / "ledger", status=2)


def test_no_cell_of_the_csv_is_a_formula(folder):
    options = ("--csv", "--verdict", "any", "--run", "shop", "--ledger", folder / "ledger")
    text = planchain("calls", "--where", "amount<1000", *options) + planchain("calls", "--where", "note=any", *options)
    rows = list(csv.reader(text.splitlines(), quoting=csv.QUOTE_NONNUMERIC))
    cells = [part for row in rows for cell in row if isinstance(cell, str) for part in cell.split(";")]
    assert not [cell for cell in cells if cell.lstrip(' "').startswith(tuple("=+-@")) or not cell.isprintable()]
    assert "'=cmd|" in rows[-1][4]
    assert -5 in [row[4] for row in rows]


def test_last_month_is_the_calendars():
    now = int(local(2030, 1, 15) * 1000)
    assert [read_time("Last  Month", now, end=end) / 1000 for end in (False, True)] == [
        local(2029, 12, 1),
        local(2030, 1, 1),
    ]


@pytest.mark.parametrize("source", ["ledger", "export"])
def test_log_takes_a_run_and_names_who_answered(folder, source):
    place = (f"--{source}", folder / source)
    text = planchain("log", "shop", *place)
    assert text == planchain("log", "--run", "shop", *place)
    assert "Loose" not in text
    assert f"by Dana ({DANA.key_id[:22]}" in text
    assert "there is no run" in planchain("log", "shoq", *place, status=2)


@pytest.mark.parametrize("command", [("log",), ("explain", "--entry", 1), ("report", "--run", "shop"), ("calls",)])
def test_a_checkpoint_shows_a_log_that_was_rolled_back(folder, tmp_path, command):
    shutil.copytree(folder / "ledger", tmp_path / "ledger")
    with open_ledger(tmp_path / "ledger") as ledger:
        (earlier := tmp_path / "earlier").write_text(ledger.checkpoint())
        ledger.start(PLAN)
        (later := tmp_path / "later").write_text(ledger.checkpoint())
    export = ("--export", folder / "export", "--trust", folder / "trust")
    assert "Audit passed" in planchain(*command, *export, "--checkpoint", earlier)
    assert "Audit passed" in planchain(*command, "--ledger", tmp_path / "ledger", "--checkpoint", earlier)
    assert "checkpoint" in planchain(*command, *export, "--checkpoint", later, status=1)
    assert "needs --trust" in planchain(*command, *export[:2], "--checkpoint", later, status=2)


def test_a_reader_that_stops_early_causes_no_traceback(folder):
    reading, writing = os.pipe()
    os.close(reading)
    ended = subprocess.run(
        [CLI, "calls", "--json", "--ledger", folder / "ledger"], stdout=writing, stderr=subprocess.PIPE
    )
    os.close(writing)
    assert ended.stderr == b""
