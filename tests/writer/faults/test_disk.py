"""A disk that is full or read-only."""

import ctypes
import os
import re
import resource
import signal

import pytest

from planchain import Denied, Ledger
from support.faults import PLAN, Child, assert_recovers, traced


def try_everything(folder, witness):
    with witness.step(), Ledger(folder) as ledger:
        agent = ledger.resume("shop")
        witness.call(agent, amount=10)
        for change in (lambda: ledger.start(PLAN), lambda: agent.delegate("helper")):
            with witness.step():
                witness.note("done", bool(change()))


def assert_refused(witness, cause):
    assert witness["error"] and not witness["allow"] and not witness["done"]
    assert [error for error in witness["error"] if not re.search(cause, error)] == []


@pytest.mark.parametrize("in_use", [False, True])
@pytest.mark.parametrize(
    ("errno", "cause"),
    [("ENOSPC", "disk is full|No space left"), ("EDQUOT", "quota"), ("EROFS", "(?i)read-?only file system")],
)
def test_when_no_write_succeeds_nothing_is_allowed(folder, earlier, errno, cause, in_use):
    with Ledger(folder) as holder:
        if not in_use:
            holder.close()
        else:  # another process keeps the write-ahead log in being
            waiting = Child(lambda _: holder.resume("shop").check("note") and signal.sigwait([signal.SIGUSR1])).go()
        witness, _ = traced(lambda witness: try_everything(folder, witness), f"write,pwrite64:error={errno}")
        if in_use:
            waiting.go().end()
    assert_refused(witness, cause)
    assert_recovers(folder, earlier, witness)


def test_a_writer_that_fills_the_disk_goes_on_once_there_is_room(folder, earlier):
    def fill(witness):
        with Ledger(folder, durability="process") as ledger:
            agent, limits = ledger.resume("shop"), resource.getrlimit(resource.RLIMIT_FSIZE)
            note = agent.guard(name="note")(lambda text: witness.note("ran", text[:8]))
            resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, limits[1]))
            while witness.call(agent, "note", text=os.urandom(200).hex()):
                pass
            with pytest.raises(Denied):
                note("x" * 50_000)
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            note("has room")

    witness = Child(fill).go().end()
    assert witness["allow"] and witness["ran"] == ["has room"]
    assert re.search("disk is full|File too large", witness["error"][0])
    assert assert_recovers(folder, earlier, witness).calls["allow"] == len(witness["allow"]) + 3


@pytest.mark.parametrize("closed", ["everything", "the folder", "the database"])
def test_a_ledger_that_may_not_be_written_allows_nothing_until_it_may(folder, earlier, closed):
    def work(witness):
        if os.geteuid() == 0:
            drop_capabilities()
        with Ledger(folder) as ledger:
            agent = ledger.resume("shop")
            ledger._backend.store.disconnect()  # as after a fork; an open file would stay writable
            for path in paths[closed]:
                path.chmod(path.stat().st_mode & ~0o222)
            witness.call(agent, amount=10)
            with witness.step(), Ledger(folder) as another:
                witness.note("done", another.start(PLAN).id)
            for path in (folder, *folder.rglob("*")):
                path.chmod(path.stat().st_mode | 0o200)
            witness.note("after", agent.authorize("note").message)

    paths = {"everything": [folder, *folder.rglob("*")], "the folder": [folder], "the database": [folder / "ledger.db"]}
    witness = Child(work).go().end()
    assert_refused(witness, "Permission denied|readonly database")
    assert witness["after"] == ["Allowed."]
    assert_recovers(folder, earlier, witness)


def drop_capabilities():
    """Root is then bound by the modes of its own files, as any user is."""
    header, nothing = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(header, nothing) == 0
