"""Each line of docs/limits.md: what is at a limit passes, and one more is refused as the page says."""

import fcntl
import json
from decimal import Decimal
from pathlib import Path

import pytest

from planchain import PlanError, Refused
from planchain._plans import inherit
from planchain._writer import drafts
from planchain._writer.stores import sqlite
from planchain_schemas import limits
from planchain_schemas.details import Detail
from planchain_verifier.auditing import _receipts
from planchain_verifier.log import MAX_EXTENSIONS, MAX_NOTE_BYTES, MAX_SIGNATURES, unsafe_reopen
from support.ledgers import audited, open_ledger

PAGE = (Path(__file__).parents[1] / "docs" / "limits.md").read_text(encoding="utf-8")
ANYTHING = {"goal": "Anything", "allow": {"call": {"*": "any"}}}
STEPS = {
    "sum": {"call": {"add": "any"}, "max_total": {"x": int("9" * 100)}},
    "once": {"call": {"each": "any"}, "once_per": "x"},
}


@pytest.fixture
def ledger(tmp_path):
    with open_ledger(tmp_path / "ledger") as opened:
        yield opened


def nested(levels):
    return [nested(levels - 1)] if levels else 1


def call(tool="a", context=None, **args):
    return {"tool": tool, "args": args, "context": context}


CALLS = {
    "32 MiB": (32 * 2**20 - 64, 32 * 2**20 + 1, lambda n: call(x="x" * n), "too_large"),
    "1,000,000 values": (10**6, 10**6 + 1, lambda n: call(x=[0] * (n - 1)), "too_large"),
    "64 levels": (64, 65, lambda n: call(x=nested(n)), "too_large"),
    "400 digits": (400, 401, lambda n: call(x=int("7" * n)), "too_large"),
    "100 digits on either side": (100, 101, lambda n: call("add", x=int("7" * n)), "unreadable"),
    "either side of the point": (100, 101, lambda n: call("add", x=Decimal("0." + "7" * n)), "unreadable"),
    "`once_per` | 1,024": (1024, 1025, lambda n: call("each", x=[f"{n}-{i}" for i in range(n)]), "unreadable"),
    "name | 1,024 characters": (1024, 1025, lambda n: call("a" * n), "too_large"),
    "label | 128 characters": (128, 129, lambda n: call(context={"a" * n: 1}), "too_large"),
    "32 labels": (32, 33, lambda n: call(context={f"{i:0128}": "x" * 1024 for i in range(n)}), "too_large"),
    "60 KiB": (19, 20, lambda n: call(context={str(i): "語" * 1024 for i in range(n)}), "too_large"),
}


@pytest.mark.parametrize("line", CALLS)
def test_a_call(ledger, line):
    (most, too_many, make, code), run = CALLS[line], ledger.start(ANYTHING | {"steps": STEPS})
    assert line in PAGE
    assert [run.authorize(**make(size)).code for size in (most, too_many)] == ["ok", code]
    assert audited(ledger).calls == {"allow": 1, "ask": 0, "deny": 1}


def test_other_records_are_refused_as_too_large(ledger):
    run = ledger.start(ANYTHING, id="r" * 128)
    assert run.delegate("d" * 128).authorize("a")
    for attempt in (
        lambda: ledger.start(ANYTHING, id="r" * 129),
        lambda: run.delegate("d" * 129),
        lambda: run.refine({"allow": "inherit"}, context=dict.fromkeys(map(str, range(33)), 1)),
        lambda: run.spend(usd=Decimal("7" * 101)),
        lambda: ledger.start({"goal": "Full", "allow": {"call": {"a": {"x": "a" * 65_400}}}}),
    ):
        with pytest.raises(Refused) as refusal:
            attempt()
        assert refusal.value.code == "too_large"


def test_reasons_and_labels_are_cut(ledger):
    row = ledger._backend.find(ledger.start(ANYTHING).authorize("a", why="é" * 70_000, context={"a": "é" * 2000}).id)
    assert len(Detail.from_bytes(row.detail).why) == 65_536
    assert len(unsafe_reopen(row.envelope).record.context["a"]) == 1024


def test_a_lineage_and_its_questions(ledger):
    run = ledger.start({"goal": "Ask", "ask": {"call": {"a": "any"}}})
    assert [run.authorize("a", {"n": n}).code for n in range(65)] == ["needs_approval"] * 64 + ["over_limit"]
    run = ledger.start(ANYTHING)
    for _ in range(255):
        run.refine({"allow": "inherit"})
    with pytest.raises(Refused, match="256 records") as refusal:
        run.refine({"allow": "inherit"})
    assert refusal.value.code == "too_large" and run.authorize("a")


def constraint(value):
    return {"goal": "Match", "allow": {"call": {"a": {"x": value}}}}


def reading(*patterns):
    return {"goal": "Read", "tools": {"open": {"read": "path"}}, "allow": {"read": list(patterns)}}


PLANS = {
    "about 1,700": (1700, 1800, lambda n: reading(*(f"src/package_{i:05}/**" for i in range(n))), "would fit"),
    "A regex": (8192, 8193, lambda n: constraint({"regex": "a" * n}), "8,192"),
    "wildcards, may have 8,192": (8192, 8193, lambda n: constraint({"glob": "a" * (n - 1) + "*"}), "8,192"),
    "16 levels": (16, 17, lambda n: constraint({"glob": "{a," * n + "b" + "}" * n}), "16 deep"),
    "256 spellings": (256, 257, lambda n: reading(f"{{{','.join(f'a/{i}' for i in range(n))}}}"), "too many"),
    "32,768 characters": (4000, 4200, lambda n: reading("{a/a,b/b}" * 3 + "c" * n + "*"), "too many|32,768"),
}


@pytest.mark.parametrize("line", PLANS)
def test_a_plan(ledger, line):
    most, too_many, make, cause = PLANS[line]
    assert line in PAGE and ledger.start(make(most))
    with pytest.raises(PlanError, match=cause):
        ledger.start(make(too_many))


def test_a_plan_file(ledger, tmp_path):
    def start(text):
        (tmp_path / "plan.yaml").write_text(text)
        return ledger.start(tmp_path / "plan.yaml")

    assert start(f"{json.dumps(ANYTHING)}\n#".ljust(2**20, "#"))
    with pytest.raises(PlanError, match="1 MiB"):
        start(f"{json.dumps(ANYTHING)}\n#".ljust(2**20 + 1, "#"))
    with pytest.raises(PlanError, match="80 levels"):
        ledger.start(constraint({"equals": nested(81)}))
    with pytest.raises(PlanError, match="50,000 values"):
        ledger.start(constraint({"equals": [0] * 50_000}))


@pytest.mark.parametrize(
    "stated",
    [
        f"effects | {limits.MAX_DETAIL_BYTES // 2**20} MiB",
        f"{limits.MAX_ENVELOPE_BYTES:,} bytes",
        f"waits {sqlite.LOCK_TIMEOUT:.0f} seconds",
        f"{inherit.MAX_SECONDS} seconds of processor time",
        f"{MAX_NOTE_BYTES // 1024} KiB, {MAX_SIGNATURES} signatures",
        f"extends | {MAX_EXTENSIONS:,}",
        f"receipt | {_receipts.MAX_RECEIPT_ENTRIES:,}",
    ],
)
def test_the_page_gives_the_limits_that_are_too_slow_to_reach(stated):
    assert stated in PAGE


def test_those_limits_hold_when_lowered(ledger, monkeypatch):
    run = ledger.start(ANYTHING)
    allowed = run.delegate("worker").authorize("a")
    monkeypatch.setattr(_receipts, "MAX_RECEIPT_ENTRIES", 1)
    with pytest.raises(Refused, match="room for 1 plans"):
        run.receipt(allowed)
    monkeypatch.setattr(drafts, "MAX_DETAIL_BYTES", 500)
    assert run.authorize("a", {"x": "x" * 600}).code == "too_large"
    monkeypatch.setattr(sqlite, "LOCK_TIMEOUT", 0)
    with (ledger._folder / "ledger.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert run.authorize("a").code == "unavailable"
