"""Forked children whose system calls strace counts, fails or dies in, and what must hold of a ledger afterwards."""

import contextlib
import ctypes
import gc
import json
import mmap
import os
import re
import shutil
import signal
import subprocess
import tempfile
import traceback
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest

from planchain import PlanchainError
from planchain._admin.doctor import examine
from planchain._writer.stores import Query
from planchain_verifier import Trust, audit
from support.ledgers import open_ledger

PLAN = {
    "goal": "Refund",
    "allow": {"call": {"refund": {"amount": {"min": 0, "max": 50}}, "note": "any"}},
    "steps": {"refunds": {"call": {"refund": "any"}, "max_total": {"amount": 100}}},
}
_PR_SET_PTRACER = 0x59616D61


class Call(NamedTuple):
    name: str
    nth: int  # among the child's calls of that name
    line: str


class Witness:
    """What a child has been told. It is shared memory, so it outlasts a kill and takes no system call."""

    def __init__(self):
        self._memory = mmap.mmap(-1, 2**18)

    def note(self, kind, value):
        self._memory.write(json.dumps([kind, value]).encode() + b"\n")

    def __getitem__(self, kind):
        notes = map(json.loads, self._memory[: self._memory.find(b"\0", 0)].splitlines())
        return [value for noted, value in notes if noted == kind]

    @contextlib.contextmanager
    def step(self):
        """Any other error than ours would be a traceback for the user, and fails the test."""
        try:
            yield
        except PlanchainError as error:
            self.note("error", str(error))

    def call(self, agent, tool="refund", **args):
        decision = agent.authorize(tool, args)
        self.note(*(("error", decision.message) if decision.code == "unavailable" else (decision.verdict, decision.id)))
        return decision


class Child:
    """A fork of this process, which runs `work(witness)` once `go` is called."""

    def __init__(self, work):
        self.witness, (waiting, ready) = Witness(), os.pipe()
        # Before the fork, since a library may start a thread in the child, which the signal would then kill.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        if not (pid := os.fork()):
            try:
                gc.disable()  # a collection would copy every page of the parent
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(120)
                if prctl := getattr(ctypes.CDLL(None), "prctl", None):  # Yama lets strace attach only by consent
                    prctl(_PR_SET_PTRACER, ctypes.c_ulong(os.getppid()), 0, 0, 0)
                os.write(ready, b".")
                signal.sigwait([signal.SIGUSR1])
                work(self.witness)
            except BaseException:
                self.witness.note("traceback", traceback.format_exc())
            finally:
                os._exit(0)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self.pid = pid
        os.close(ready)
        os.read(waiting, 1)
        os.close(waiting)

    def go(self):
        os.kill(self.pid, signal.SIGUSR1)
        return self

    def end(self, status=0):
        found = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        assert not self.witness["traceback"], self.witness["traceback"][0]
        assert found == status, f"the child ended with {found}"
        return self.witness


def traced(work, *injections, status=0):
    """Run `work` in a child under strace. Returns its witness, and its calls that concern files."""
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    child = Child(work)
    # Stopping at fewer calls is quicker.
    names = ",".join(rule.partition(":")[0] for rule in injections) or "%file,%desc"
    with tempfile.NamedTemporaryFile("r") as trace:
        command = ["strace", "-y", "-s0", "-o", trace.name, f"-p{child.pid}", f"-etrace={names}", "-esignal=none"]
        options = [f"-einject={rule}" for rule in injections]
        with subprocess.Popen([*command, *options], stderr=subprocess.PIPE, text=True) as strace:
            if "attached" not in (said := strace.stderr.readline()):
                os.kill(child.pid, signal.SIGKILL)
                child.end(-signal.SIGKILL)
                pytest.skip(f"needs strace to be allowed to attach to a child: {said}")
            witness = child.go().end(status)
        counts, calls = Counter(), []
        for line in trace:
            if name := re.match(r"(\w+)\(", line):
                counts[name[1]] += 1
                calls.append(Call(name[1], counts[name[1]], line.strip()))
    return witness, calls


def at_each_call(template, work, fault, chosen=lambda call: True):
    """Runs `work(folder, witness)` on a copy of `template` once for each system call that touches the folder.

    `fault(call)` says what strace does there. Yields the folder, the child's witness and the call.
    """
    folder = template.with_name("faulty")

    def attempt(*injections, status=0):
        shutil.rmtree(folder, ignore_errors=True)
        shutil.rmtree(os.environ["XDG_STATE_HOME"], ignore_errors=True)  # it knows the last attempt's rotation
        shutil.copytree(template, folder)
        return traced(lambda witness: work(folder, witness), *injections, status=status)

    shutil.copytree(template, folder, dirs_exist_ok=True)
    work(folder, Witness())  # here, so that no child has anything left to import
    calls = [call for call in attempt()[1] if str(folder) in call.line and chosen(call)]
    assert calls
    for call in calls:
        killed = "KILL" in (action := fault(call))
        witness, made = attempt(f"{call.name}:{action}:when={call.nth}", status=-signal.SIGKILL * killed)
        hit = made[call.nth - 1].line
        assert str(folder) in hit and hit.endswith("?" if killed else "(INJECTED)"), (call, hit)
        yield folder, witness, call


def changes_a_file(call):
    """A kill before any other call leaves the same files as a kill before the next of these."""
    return "O_CREAT" in call.line or re.match("p?write|ftruncate|fallocate|link|unlink|rename|mkdir|rmdir", call.name)


def assert_sound(ledger, *witnesses):
    """Nothing acknowledged is lost, every checkpoint is of one history, and the counters are the log's."""
    logged = {row.id.hex(): row.verdict for row in ledger._backend.rows(Query())}
    for witness in witnesses:
        for verdict in ("allow", "deny"):
            assert [logged.get(told) for told in witness[verdict]] == [verdict] * len(witness[verdict])
    notes = [note for witness in witnesses for note in witness["checkpoint"]]
    result = audit(b"".join(ledger._backend.export()), Trust.parse(ledger.trust()), checkpoints=notes)
    assert examine(ledger._backend.store).problems == []
    return result


def assert_recovers(folder, *witnesses, note=""):
    """The next process needs no repair: it logs a call, and the audit agrees with all that was said before."""
    try:
        with open_ledger(folder) as ledger:
            assert ledger.resume("shop").authorize("note")
            return assert_sound(ledger, *witnesses)
    except BaseException as error:
        error.add_note(f"after the fault at: {note}")
        raise


def shop(folder: Path):
    """A ledger whose run `shop` has spent 30 of its 100. Returns what its writer was told."""
    witness = Witness()
    with open_ledger(folder) as ledger:
        assert witness.call(ledger.start(PLAN, id="shop"), amount=30)
        witness.note("checkpoint", ledger.checkpoint())
    return witness
