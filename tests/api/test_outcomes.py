"""An allowed call gets its outcome, whatever happens to its task or to the ledger meanwhile."""

import asyncio
import contextlib
import subprocess
import sys
import threading
import time

import pytest

from planchain import AsyncRun, Ledger, LedgerError
from planchain._api import outbox
from planchain._runtimes.gate import Gate
from planchain._writer.stores import Query
from planchain_verifier.log import open_record

PLAN = {
    "allow": {"call": ["edit", "test", "ship"]},
    "steps": {
        "edit": {"call": ["edit"]},
        "test": {"call": ["test"], "reset_by": "edit"},
        "ship": {"call": ["ship"], "after": "test"},
    },
}


def records(ledger, kind):
    return [open_record(row.envelope).record for row in ledger._backend.rows(Query(kinds=(kind,)))]


def outcomes(ledger):
    return [outcome.ok for outcome in records(ledger, "outcome")]


def can_ship(run):
    run.guard(name="test")(lambda: None)()
    return bool(run.check("ship"))


@pytest.fixture
def away(ledger, monkeypatch):
    """Within it the ledger takes no record or, if `answer_lost`, takes it and fails to say so."""

    @contextlib.contextmanager
    def away(answer_lost=False):
        submit = ledger._backend.submit

        def failing(submission):
            if answer_lost:
                submit(submission)
            raise LedgerError("away")

        with monkeypatch.context() as patch:
            patch.setattr(ledger._backend, "submit", failing)
            yield

    return away


def test_a_tool_that_anyio_cancels_has_failed(ledger, start):
    anyio = pytest.importorskip("anyio", reason="needs anyio")
    run = start(**PLAN)

    @run.guard
    async def edit(scope=None):
        scopes[0].cancel()
        await anyio.sleep_forever()

    async def main():
        with anyio.CancelScope() as scope:
            scopes.append(scope)
            await edit()
        assert outcomes(ledger) == [False]

    scopes = []
    anyio.run(main)
    assert can_ship(run)


@pytest.mark.parametrize("way", ["guard", "authorize"])
@pytest.mark.parametrize("library", ["asyncio", "anyio"])
def test_a_call_that_is_cancelled_while_it_is_judged_has_failed(ledger, start, monkeypatch, way, library):
    anyio = pytest.importorskip("anyio", reason="needs anyio")
    run, submit = start(**PLAN), ledger._backend.submit
    judging, cancelled = threading.Event(), threading.Event()

    def slow(submission):
        judging.set()
        assert cancelled.wait(30)
        return submit(submission)

    async def edit():
        raise AssertionError("it ran")

    call = run.guard(edit) if way == "guard" else lambda: AsyncRun(run).authorize("edit")

    async def main():
        async def scoped():
            with scope:
                await call()

        scope = anyio.CancelScope()
        task = asyncio.create_task(scoped())
        await asyncio.to_thread(judging.wait, 30)
        (scope if library == "anyio" else task).cancel()
        await asyncio.sleep(0)
        cancelled.set()
        await asyncio.wait([task])
        assert outcomes(ledger) == [False]

    monkeypatch.setattr(ledger._backend, "submit", slow)
    asyncio.run(main())
    assert can_ship(run)


def test_an_outcome_reaches_the_ledger_before_the_next_decision(ledger, start, away, monkeypatch):
    monkeypatch.setattr(outbox.Outbox, "_retry", lambda _: None)
    run = start(**PLAN)
    with contextlib.ExitStack() as stack:
        run.guard(name="edit")(lambda: stack.enter_context(away()))()
    assert outcomes(ledger) == []
    assert can_ship(run)


def test_an_outcome_reaches_the_ledger_though_no_call_follows(ledger, start, away):
    with contextlib.ExitStack() as stack:
        start(**PLAN).guard(name="edit")(lambda: stack.enter_context(away()))()
    deadline = time.monotonic() + 30
    while not outcomes(ledger) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert outcomes(ledger) == [True]


@pytest.mark.parametrize("answer_lost", [False, True])
def test_model_use_is_counted_once(ledger, start, away, answer_lost):
    gate = Gate(start(**PLAN, budget={"tokens": 10}), "test")
    with away(answer_lost):
        gate.spend("model", 10)
    assert gate.ask("edit", {}).decision.code == "over_limit"
    assert [usage.tokens for usage in records(ledger, "usage")] == [10]


def test_closing_names_what_could_not_be_delivered(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "CLOSING_SECONDS", 0)
    ledger = Ledger(tmp_path / "own")
    ledger.start({"goal": "Test", **PLAN}).guard(name="edit")(lambda: ledger._backend.close())()
    with pytest.warns(UserWarning, match="the outcome of edit was not logged"):
        ledger.close()


EXITING = """
import sys, planchain
ledger = planchain.Ledger(sys.argv[1])

def away(submission):
    del ledger._backend.submit
    raise planchain.LedgerError("away")

@ledger.start({"goal": "Test", "allow": {"call": ["edit"]}}).guard
def edit():
    ledger._backend.submit = away

edit()
"""


def test_a_program_delivers_its_outcomes_before_it_exits(tmp_path):
    subprocess.run([sys.executable, "-c", EXITING, tmp_path / "own"], check=True)
    with Ledger(tmp_path / "own") as ledger:
        assert outcomes(ledger) == [True]
