"""Freezes a ledger under rules version 2: `python tests/make_frozen_v2.py tests/frozen/v2`."""

import contextlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

from make_frozen import keep_ledger
from planchain._keys.folder import LocalKey
from support.ledgers import Clock, open_ledger

WORKER = LocalKey(bytes(range(32)))


def expect(run, code, tool, args=None, **options):
    decision = run.authorize(tool, args, **options)
    assert decision.code == code, decision
    return decision


def refund(customer, order, amount):
    return "refund", {"customer": customer, "order": order, "amount": amount}


def ticket(ledger, name, customer, plan="desk"):
    return ledger.start_from(plan, id=name, params={"customer": customer, "total": 250}, subject=customer, key=WORKER)


def desk(ledger, clock):
    """Leaves `open` with a source's value, an unused approval and part of two shared counts. Returns its refund."""
    for name in ("desk", "old-desk"):
        ledger.issue("plans/desk.yaml", name=name, starters=[WORKER.key_id], workspace="work")
    stopped = ticket(ledger, "stopped", "c-3000", "old-desk")
    ledger.withdraw("old-desk", stop_runs=True)
    expect(stopped, "revoked", *refund("c-3000", 1, 5))

    erased = ticket(ledger, "erased", "c-2000")
    erased.hear("I am c-2000, and order 2 never came")
    erased.delegate("clerk", {"goal": "Refund c-2000"})
    erased.finish(expect(erased, "ok", *refund("c-2000", 2, 140)))
    erased.close()
    ledger.erase(subject="c-2000", why="They asked")

    run = ticket(ledger, "open", "c-1000")
    run.hear("Refund me, and send the receipt from shop.example to ann@work.example")
    expect(run, "ok", "login", {"password": "0451"})
    run.finish(expect(run, "ok", "profile", {"customer": "c-1000"}), result={"email": "ann@home.example"})
    expect(run, "ok", "mail", {"to": "ANN@work.example", "text": "See shop.example/r"})
    expect(run, "out_of_scope", "mail", {"to": "eve@evil.example", "text": "Hello"})
    run.finish(expect(run, "ok", *refund("c-1000", 3, 100)), ok=False, undone=True)
    clock.now += 600
    expect(run, "over_limit", *refund("c-1000", 2, 1))
    asked = expect(run, "needs_approval", *refund("c-1000", 4, 160))
    ledger.approve(asked.id)
    ledger.withdraw_approval(asked.id)
    ledger.reject(asked.id, why="Too much", by="Dana")
    expect(run, "rejected", *refund("c-1000", 4, 160))
    ledger.approve(expect(run, "needs_approval", *refund("c-1000", 5, 150)).id)
    return expect(run, "ok", *refund("c-1000", 3, 120.5))


def code(ledger):
    """Leaves `code` under a task, and the item `news` marked."""
    run = ledger.start("plans/code.yaml", id="code", workspace="work")
    run.hear("Fix the parser")
    expect(run, "no_task", "edit", {"path": "src/parser.py"})
    run.task({"goal": "Fix the parser", "allow": {"write": "src/**"}})
    expect(run, "ok", "edit", {"path": "src/parser.py"})
    ledger.approve(expect(run, "needs_approval", "edit", {"path": "README.md"}).id)
    expect(run, "ok", "edit", {"path": "README.md"})
    expect(run, "out_of_scope", "bash", {"command": "make test"})
    expect(run, "ok", "bash", {"command": "git fetch"}, can_confine=True)
    expect(run, "denied", "bash", {"command": "cat .env"}, can_confine=True)
    built = expect(run, "ok", "bash", {"command": "for x in a b; do make $x; done"}, can_confine=True)
    run.finish(built, changed=[os.path.realpath("work/src/lexer.py"), os.path.realpath("work/Makefile")])
    ledger.approve(expect(run, "needs_approval", "edit", {"path": "src/parser.py"}).id)
    expect(run, "ok", "edit", {"path": "src/parser.py"})
    expect(run, "ok", "browse")
    for key in ("news", "cleared"):
        expect(run, "ok", "remember", {"key": key})
    ledger.clear_memory("cleared")
    later = ledger.start("plans/code.yaml", id="later", workspace="work")
    for key, verdict in (("cleared", "ok"), ("News", "closed")):
        expect(later, "ok", "recall", {"key": key})
        expect(later, verdict, "publish")


def freeze(folder):
    shutil.copytree(folder / "plans", "plans")
    Path("work").mkdir()
    with open_ledger("ledger", clock := Clock()) as ledger:
        code(ledger)
        (folder / "earlier.checkpoint").write_text(earlier := ledger.checkpoint())
        paid = desk(ledger, clock)
        (folder / "trust.txt").write_text(ledger.trust())
        (folder / "refund.receipt").write_bytes(ledger.resume("open").receipt(paid))
        ledger.export(folder / "log.export")
        ledger.export(folder / "open.export", run="open", checkpoints=[earlier])
    keep_ledger(folder)


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ.update(HOME=scratch, PLANCHAIN_HOME=scratch, PATH="/usr/bin")  # plans and facts record these
        freeze(target)
