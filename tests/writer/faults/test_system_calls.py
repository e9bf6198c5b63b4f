"""A writer is killed, or sees an error, at each system call that touches its ledger. strace finds the calls."""

import os
import re

import pytest

from planchain import Ledger
from support.commands import run
from support.faults import PLAN, assert_recovers, assert_sound, at_each_call, changes_a_file, traced
from support.ledgers import open_ledger

# SQLite keeps the errno to itself. For a fault that is over when we look, its own words are all that there is;
# it calls a page that cannot be read malformed.
CAUSE = re.compile(r"/faulty.*: .*(Input/output error|No space left|disk is full|image is malformed|\(SQLITE_\w+\))")


def kill(call):
    return "signal=KILL"


def spend(folder, witness):
    with witness.step(), Ledger(folder) as ledger:
        witness.call(ledger.resume("shop"), amount=40)
        witness.note("checkpoint", ledger.checkpoint())


def spend_despite_errors(folder, witness):
    """Only one of the two fits the total, whichever of them was logged."""
    with witness.step(), Ledger(folder) as ledger:
        agent = ledger.resume("shop")
        witness.call(agent, amount=40)
        with witness.step():
            witness.note("checkpoint", ledger.checkpoint())
        witness.call(agent, amount=40)


def begin(folder, witness):
    with witness.step(), Ledger(folder) as ledger:
        witness.call(ledger.start(PLAN, id="first"), amount=40)


def test_a_kill_at_any_call_loses_nothing_acknowledged(folder, earlier):
    seen = set()
    for faulty, witness, call in at_each_call(folder, spend, kill):
        calls = assert_recovers(faulty, earlier, witness, note=call).calls
        seen.add((len(witness["allow"]), calls["allow"] - 2))
    assert seen == {(0, 0), (0, 1), (1, 1)}  # not logged; logged but not heard; both


def test_an_error_at_any_call_allows_nothing_unlogged(folder, earlier):
    def can_fail(call):
        return "F_UNLCK" not in call.line  # SQLite then denies, but only after ten seconds of trying

    errors, unnamed = 0, []
    for faulty, witness, call in at_each_call(folder, spend_despite_errors, lambda _: "error=EIO", can_fail):
        assert len(witness["allow"]) <= 1, call
        assert_recovers(faulty, earlier, witness, note=call)
        errors += len(witness["error"])
        unnamed += [f"{call.line}: {error}" for error in witness["error"] if not CAUSE.search(error)]
    assert errors and not unnamed, "\n".join(unnamed)


@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
def test_a_first_use_that_is_cut_short_leaves_a_folder_that_works(folder, fault):
    folder.mkdir()
    unnamed = []
    for faulty, witness, call in at_each_call(folder, begin, lambda _: fault, changes_a_file):
        with open_ledger(faulty) as ledger:
            assert ledger.start(PLAN).authorize("note"), call
            assert_sound(ledger, witness)
        unnamed += [f"{call.line}: {error}" for error in witness["error"] if not CAUSE.search(error)]
    assert not unnamed, "\n".join(unnamed)


@pytest.mark.parametrize("name", ["owner", "log"])
def test_a_rotation_that_is_killed_leaves_a_working_ledger_and_can_be_finished(folder, earlier, name):
    def rotate(folder, witness):
        run("keys", "rotate", name, "--ledger", folder)

    def a_step(call):
        return "sync" in call.name or ("ledger.db" not in call.line and changes_a_file(call))

    old = run("keys", "list", "--ledger", folder, "--json")[name]
    for faulty, _, call in at_each_call(folder, rotate, kill, a_step):
        with open_ledger(faulty) as ledger:
            ledger.resume("shop").delegate("helper")
            ledger.revoke("shop/helper")
            note = ledger.checkpoint()
            rotate(faulty, None)
            assert f"distrust {old} from" in ledger.trust(), call
            ledger.revoke("shop")
            assert_sound(ledger, earlier, {"allow": [], "deny": [], "checkpoint": [note]})
        assert not os.listdir(faulty / "keys/rotating"), call


@pytest.mark.parametrize(("durability", "synced"), [("full", ["call", "checkpoint"]), ("process", ["checkpoint"])])
def test_what_must_outlast_a_power_cut_is_synced_before_it_is_told(folder, earlier, durability, synced):
    def work(witness):
        with Ledger(folder, durability=durability) as ledger:
            witness.call(ledger.resume("shop"), amount=40)
            os.access("told call", os.F_OK)
            ledger.checkpoint()
            os.access("told checkpoint", os.F_OK)

    unsynced, told = set(), []
    for call in traced(work)[1]:
        file = re.match(r"\w+\(\d+<(.*ledger\.db(-wal)?)>", call.line)
        if file and "write" in call.name:
            unsynced.add(file[1])
        elif file and "sync" in call.name:
            unsynced.discard(file[1])
        elif (mark := re.search(r'"told (\w+)"', call.line)) and not unsynced:
            told.append(mark[1])
    assert told == synced
