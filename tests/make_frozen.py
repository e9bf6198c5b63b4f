"""Freezes a real ledger: `python tests/make_frozen.py FOLDER`, where FOLDER/plans has the plan files."""

import contextlib
import os
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path

from planchain import Refused
from support.ledgers import Clock, open_ledger
from support.witnesses import ThreadWitness, cli

REFUND = {"order": 1, "amount": 12.5, "reason": "late"}
APPROVED, WAITING = ({"order": order, "amount": 100, "reason": "lost"} for order in (3, 4))


def allowed(run, tool, args, **options):
    decision = run.authorize(tool, args, **options)
    assert decision, decision.message
    run.finish(decision, result="done")
    return decision


def before_the_rotations(ledger):
    past = ledger.start("plans/shop.yaml", id="past", workspace="work", why="An earlier shift")
    allowed(past, "verify", {"customer": 1, "pin": "0451"})
    allowed(past, "refund", REFUND)
    past.close("done")
    ledger.erase("past", why="The customer asked")

    shop = ledger.start("plans/shop.yaml", id="shop", workspace="work", context={"task_class": "refunds"})
    seen = allowed(shop, "open_page", {"url": "https://eu.shop.example/orders/1"})
    allowed(shop, "verify", {"customer": 2, "pin": "0451"})
    allowed(shop, "edit_file", {"path": "notes/a.md", "text": "long " * 210})
    allowed(shop, "bash", {"command": "git status > notes/status"})
    assert shop.authorize("read_file", {"path": ".env"}, evidence=[seen, "https://shop.example/help"]).code == "denied"
    shop.refine("plans/narrower.yaml", why="Nothing more to look up")
    with contextlib.suppress(Refused):
        shop.refine({"allow": {"write": "**"}})
    shop.delegate("clerk", "plans/clerk.json")
    shop.delegate("intern")
    shop.spend(tokens=9000, usd=0.25, context={"model": "scripted"})


def after_the_rotations(ledger):
    """Leaves an unused approval, a waiting call and a spent `once_per` value. Returns an allowed refund."""
    shop = ledger.resume("shop")
    ledger.revoke("shop/intern", why="Not needed")
    ledger.approve(shop.request({"allow": {"call": {"close_ticket": "any"}}}, why="To finish the job").id)
    ledger.reject(shop.authorize("mail", {"to": ["a@other.example"], "text": "Hello"}).id)
    ledger.approve(shop.authorize("refund", APPROVED).id)
    assert shop.authorize("refund", WAITING).verdict == "ask"
    return allowed(ledger.resume("shop/clerk"), "refund", REFUND)


def freeze(folder):
    shutil.copytree(folder / "plans", "plans")
    Path("work").mkdir()
    with open_ledger("ledger", Clock()) as ledger:
        before_the_rotations(ledger)
        (folder / "earlier.checkpoint").write_text(earlier := ledger.checkpoint())
    for key in ("log", "owner"):
        cli("keys", "rotate", key, "--ledger", "ledger")
    with open_ledger("ledger", Clock()) as ledger:
        refund = after_the_rotations(ledger)
        with ThreadWitness(Path("witness.example"), ledger.trust(), clock=Clock()) as witness:
            witness.serve("ledger")
            cli("witness", "quorum", 1, "--db", "ledger")
            (folder / "trust.txt").write_text(ledger.trust().replace(witness.url, "https://witness.example"))
            (folder / "refund.receipt").write_bytes(ledger.resume("shop/clerk").receipt(refund))
            ledger.export(folder / "log.export")
            ledger.export(folder / "shop.export", run="shop", checkpoints=[earlier])
        cli("witness", "remove", witness.key, "--db", "ledger")
    keep_ledger(folder)


def keep_ledger(folder):
    shutil.rmtree(folder / "ledger", ignore_errors=True)
    shutil.copytree("ledger/keys", folder / "ledger/keys", ignore=shutil.ignore_patterns("*.lock"))
    with contextlib.closing(sqlite3.connect("ledger/ledger.db")) as database:
        database.execute("VACUUM INTO ?", (str(folder / "ledger/ledger.db"),))


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ.update(HOME=scratch, PLANCHAIN_HOME=scratch)  # plans record the home folder
        freeze(target)
