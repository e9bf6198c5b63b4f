"""Ledgers for tests, with a clock that the test moves."""

import subprocess
import sys
from pathlib import Path

from planchain import Ledger
from planchain_verifier import Trust, audit

CLI = str(Path(sys.executable).with_name("planchain"))


class Clock:
    def __init__(self):
        self.now = 1_800_000_000.0

    def __call__(self):
        return self.now


def open_ledger(folder, clock=None, **options):
    return Ledger(folder, clock=clock, durability="process", **options)


def audited(ledger):
    return audit(b"".join(ledger._backend.export()), Trust.parse(ledger.trust()))


def planchain(*words, stdin="", **options):
    """Run the real command in a process of its own."""
    return subprocess.run([CLI, *map(str, words)], input=stdin, capture_output=True, text=True, timeout=300, **options)


def exported(ledger, folder, run=None):
    """The audit of `folder/export`, which this writes."""
    ledger.export(folder / "export", run=run)
    return audit((folder / "export").read_bytes(), Trust.parse(ledger.trust()))
