import asyncio
import inspect
import subprocess
import threading
from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from planchain import ApprovalNeeded, Denied, PlanError

ORDERED = {
    "allow": {"call": {"test": "any", "ship": "any"}},
    "steps": {"test": {"call": {"test": "any"}}, "ship": {"call": {"ship": "any"}, "after": "test"}},
}


def test_arguments_are_bound_by_name_and_a_refused_tool_never_runs(start):
    run, paid = start(allow={"call": {"refund": {"order": "any", "amount": {"max": 50}}}}), []

    @run.guard
    def refund(order, amount):
        """Pay back."""
        paid.append(amount)
        return "paid"

    assert refund(7, 50) == refund(amount=1, order=7) == "paid"
    with pytest.raises(Denied, match="Nothing was executed") as refusal:
        refund(7, 51)
    assert (paid, refusal.value.code, refund.__doc__) == ([50, 1], "out_of_scope", "Pay back.")


def test_defaults_and_keyword_arguments_are_judged(start):
    run = start(allow={"call": {"drop": "any"}}, deny={"call": {"drop": {"force": True}}})

    @run.guard
    def drop(table, force=True): ...

    @run.guard(name="drop")
    def anything(**options): ...

    drop("a", force=False)
    for call in (lambda: drop("a"), lambda: anything(force=True)):
        with pytest.raises(Denied):
            call()


def test_a_keyword_cannot_mask_a_positional_argument(start):
    @start(allow={"call": {"pay": {"amount": 1}}}).guard
    def pay(amount, /, **options):
        pytest.fail("ran")

    with pytest.raises(TypeError, match="two values"):
        pay(1000, amount=1)


def test_methods_and_typed_arguments(start):
    run = start(allow={"call": {"save": {"path": "a.txt", "options": {"fields": {"mode": "safe"}}}}})

    class Options(BaseModel):
        mode: str

    class Tools:
        @run.guard
        def save(self, path, options):
            return options.mode

    assert Tools().save(Path("a.txt"), Options(mode="safe")) == "safe"
    with pytest.raises(Denied):
        Tools().save(Path("a.txt"), Options(mode="fast"))


def test_only_success_completes_a_step(start):
    run = start(**ORDERED)

    @run.guard
    def test(outcome):
        return subprocess.CompletedProcess([], outcome) if isinstance(outcome, int) else 1 / 0

    with pytest.raises(ZeroDivisionError):
        test("raise")
    test(1)
    run.guard(name="test", succeeded=lambda text: "passed" in text)(lambda: "failed")()
    assert run.check("ship").code == "out_of_order"
    test(0)
    assert run.check("ship")


def test_lazy_results_succeed_only_once_they_have_run(start):
    async def work():
        return 1

    def lines():
        yield 1

    async def stream():
        yield 1

    async def drain(items):
        return [item async for item in items]

    for tool, complete in ((lambda: work(), asyncio.run), (lines, list), (stream, lambda s: asyncio.run(drain(s)))):
        run = start(**ORDERED)
        result = run.guard(name="test")(tool)()
        assert run.check("ship").code == "out_of_order"
        assert complete(result) in (1, [1])
        assert run.check("ship")


def test_async_tools(start):
    @start(allow={"call": {"get": {"key": "a"}}}).guard
    async def get(key):
        return key

    assert inspect.iscoroutinefunction(get)
    assert asyncio.run(get("a")) == "a"
    with pytest.raises(Denied):
        asyncio.run(get("b"))


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("answer", ["approve", "reject", None])
def test_a_guard_can_wait_for_the_answer(ledger, start, asynchronous, answer):
    timers = []

    def answer_soon(pending):
        timers.append(threading.Timer(0.05, getattr(ledger, answer), [pending.id]))
        timers[-1].start()

    ledger._session = ledger._session._replace(on_pending=answer and answer_soon)

    async def later():
        return "ran"

    run = start(ask={"call": {"push": "any"}})
    push = run.guard(name="push", wait=60 if answer else 0.2)(later if asynchronous else lambda: "ran")
    call = (lambda: asyncio.run(push())) if asynchronous else push
    if answer == "approve":
        assert call() == "ran"
    else:
        with pytest.raises(Denied if answer else ApprovalNeeded):
            call()
    for timer in timers:
        timer.join()


def test_a_result_survives_a_ledger_that_fails_after_the_call(tmp_path):
    from support.ledgers import open_ledger

    ledger = open_ledger(tmp_path / "own")

    @ledger.start({"goal": "Test", "allow": {"call": {"work": "any"}}}).guard
    def work():
        ledger.close()
        return "kept"

    with pytest.warns(UserWarning, match="outcome of work was not logged"):
        assert work() == "kept"
    with pytest.raises(Denied, match="has been closed"):
        work()


def test_a_plain_argument_named_cls_is_judged(start):
    @start(allow={"call": "book"}, deny={"call": {"book": {"cls": "first"}}}).guard
    def book(cls, seat=None):
        return cls

    assert book("economy") == "economy"
    with pytest.raises(Denied):
        book("first")


@pytest.mark.parametrize("asynchronous", [False, True])
def test_arguments_that_change_while_they_are_judged_do_not_run(start, monkeypatch, asynchronous):
    run, to, sent = start(allow={"call": {"send": {"to": {"each": "a"}}}}), ["a"], []
    authorize = run.authorize

    def meanwhile(*call):
        decision = authorize(*call)
        to.append("stranger")
        return decision

    async def later(to):
        sent.extend(to)

    send = run.guard(name="send")(later if asynchronous else lambda to: sent.extend(to))
    monkeypatch.setattr(run, "authorize", meanwhile)
    with pytest.raises(Denied, match="changed while"):
        asyncio.run(send(to)) if asynchronous else send(to)
    assert sent == []


@pytest.mark.parametrize("started", [Future(), SimpleNamespace(returncode=None)])
def test_work_that_has_only_begun_completes_no_step(start, started):
    run = start(**ORDERED)
    run.guard(name="test")(lambda: started)()
    assert run.check("ship").code == "out_of_order"


def test_a_call_cancelled_while_it_is_judged_still_reports_its_end(start, monkeypatch):
    steps = {**ORDERED["steps"], "edit": {"call": "edit"}, "test": {"call": "test", "reset_by": "edit"}}
    run = start(allow={"call": ["edit", "test", "ship"]}, steps=steps)
    authorize, judging, cancelled = run.authorize, threading.Event(), threading.Event()

    def slowly(*call):
        judging.set()
        cancelled.wait(30)
        return authorize(*call)

    @run.guard
    async def edit():
        pytest.fail("ran")

    async def cancel():
        task = asyncio.create_task(edit())
        await asyncio.to_thread(judging.wait, 30)
        task.cancel()
        cancelled.set()
        with pytest.raises(asyncio.CancelledError):
            await task

    monkeypatch.setattr(run, "authorize", slowly)
    asyncio.run(cancel())
    run.finish(authorize("test"))
    assert run.check("ship")


def test_a_restriction_on_an_argument_that_the_function_lacks_is_refused(start):
    run = start(allow={"call": "refund"}, ask={"call": {"refund": {"total": {"min": 100}}}})
    with pytest.raises(PlanError, match="`refund` has no argument `total`"):
        run.guard(name="refund")(lambda amount: amount)
    assert run.guard(name="refund")(lambda **any_at_all: "ran")(total=1) == "ran"


def test_a_restricted_argument_cannot_pass_a_decorator_without_its_name(start):
    run = start(allow={"call": "refund"}, deny={"call": {"refund": {"total": {"min": 100}}}})
    refund = run.guard(name="refund")(lambda *args, **kwargs: "ran")
    assert refund(total=1) == refund("order", total=1) == "ran"
    with pytest.raises(PlanError, match="`refund` has no argument `total`"):
        refund("order", 900)
