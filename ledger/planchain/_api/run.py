"""`Run`: one agent's side of a log."""

import contextlib
import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any, ParamSpec, TypeVar, overload

from planchain._approvals.pending import Pending, describe_pending, describe_question
from planchain._decision import Decision
from planchain._effects.attempts import faulty, observe
from planchain._errors import PlanchainError, PlanError, Refused
from planchain._plans import PlanSource, load_child, load_grant, load_task
from planchain._plans.masks import Masks, masked_fields, masked_terms
from planchain._plans.slips import check_tools
from planchain._writer.backend import Answer, Stale, Submission
from planchain._writer.drafts import (
    Context,
    Evidence,
    accepted,
    check_name,
    draft,
    draft_action,
    labels,
    reasons,
    send,
    send_once,
)
from planchain_schemas.effects import Fault
from planchain_schemas.errors import Malformed, TooLarge
from planchain_schemas.keys import Signer
from planchain_schemas.limits import MAX_HEARD
from planchain_schemas.records import Close, Delegation, Hearing, Record, Refinement, Request, Revocation, Task, Usage
from planchain_schemas.values import Number, number
from planchain_verifier.explain import brief, describe_rule
from planchain_verifier.rules import (
    Attempt,
    Lineage,
    Question,
    State,
    beyond_lineage,
    owner_may_report,
    stopped,
    waiting_question,
)

from .call import Call, warn_on_failure
from .guard import POLL_SECONDS, Guard
from .outcomes import draft_outcome
from .plan_tools import PlanTool, plan_tools
from .session import Session
from .worktrees import made_by_agent

P = ParamSpec("P")
R = TypeVar("R")
Arguments = Mapping[str, Any] | None
Folder = str | os.PathLike[str] | None

_TRIES = 3  # when another handle refines between signing and judging


class _Over(Refused):
    """The agent is stopped, and can sign nothing more."""


class Run:
    """An agent under a plan. Get one from `Ledger.start`, `Ledger.resume` or `Run.delegate`.

    A handle holds no state of its own: it follows its agent's latest record, from any thread or process.
    """

    def __init__(self, session: Session, id: str, key: Signer | None = None) -> None:
        self._session, self._backend, self._id, self._key = session, session.backend, id, key
        if key is not None:
            self._backend.hold(id, key)

    @property
    def id(self) -> str:
        return self._id

    def __repr__(self) -> str:
        return f"<Run {self._id}>"

    def authorize(
        self,
        tool: str,
        args: Arguments = None,
        *,
        why: str | None = None,
        evidence: Evidence | None = None,
        context: Context | None = None,
        directory: Folder = None,
        can_confine: bool = False,
    ) -> Decision:
        """Judge, charge and log a call. `directory` is where it starts, if not in the workspace.

        `can_confine` is a runtime's promise to run a shell line in the sandbox if the decision is `confined`.
        """
        detail, fault = reasons(why, evidence), None
        try:
            context = labels(context)
        except Refused as refusal:  # the call is logged without them, and denied
            context, fault = None, faulty(tool, TooLarge(refusal.message)).fault
        try:
            self._session.outbox.flush()
            for tries in range(1, _TRIES + 1):
                try:
                    answer, confined = self._act(tool, args, directory, detail, context, fault, can_confine)
                except Stale:
                    if tries == _TRIES:
                        raise
                    continue
                if answer.stamp.code != "superseded":
                    break
        except Exception as error:
            return unavailable(error)
        stamp = answer.stamp
        if stamp.verdict == "ask" and stamp.question is None:
            self._announce(answer)
        shared_id = stamp.question if stamp.verdict == "ask" else None
        message = answer.message or "Allowed."
        return Decision(
            stamp.verdict,
            stamp.code,
            message,
            (shared_id or answer.id).hex(),
            answer.replayed,
            stamp.observed,
            confined,
            stamp.time,
            tool,
        )

    def check(
        self, tool: str, args: Arguments = None, *, directory: Folder = None, can_confine: bool = False
    ) -> Decision:
        """What `authorize` would answer, neither logged nor charged."""
        backend = self._backend
        try:
            self._session.outbox.flush()
            try:
                lineage = backend.lineage(self._id, recent=True)
                attempt = self._observe(lineage, tool, args, directory, can_confine)
                decision = backend.preview(self._id, attempt, lineage.revision)
            except Stale:
                attempt = self._observe(self._lineage(), tool, args, directory, can_confine)
                decision = backend.preview(self._id, attempt)
            return replace(decision, confined=True) if can_confine and attempt.confined else decision
        except Exception as error:
            return unavailable(error)

    def finish(
        self,
        decision: Decision | str,
        ok: bool | None = True,
        result: object = None,
        *,
        undone: bool = False,
        changed: Sequence[str] = (),
    ) -> None:
        """Log how an allowed call ended. `ok=None` is unknown, which is not success. `result` is kept as a digest.

        `undone` is your word that a failed call had no effect, and gives its charges back to its steps.
        `changed` has the real paths of files that a confined line changed, which count as writes.
        """
        try:
            outcome = draft_outcome(self._backend, self._id, self._reporter, decision, ok, result, undone, changed)
        except Malformed as error:
            raise PlanchainError(str(error)) from None
        accepted(self._backend.submit(outcome))

    def shell(
        self,
        line: str,
        *,
        directory: Folder = None,
        input: str | None = None,
        timeout: float | None = None,
        wait: float = 0,
        why: str | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """Judge a line, run it in the sandbox or outside as the plan says, and log its outcome.

        It raises as a guard does, and `subprocess.TimeoutExpired` after `timeout` seconds. What the sandbox blocked is
        told at the end of `stderr`.
        """
        from .shell import Stop, run_shell  # most programs never need it

        return run_shell(self, line, directory, input, timeout, wait, why, Stop())

    def receipt(self, decision: Decision | str) -> bytes:
        """Proof of an allowed call, which the tool's host checks with `planchain_verifier.check_receipt`."""
        if not isinstance(decision, str) and decision.verdict != "allow":
            raise Refused("not_allowed", "only a call that `authorize` allowed has a receipt")
        return self._backend.receipt(decision if isinstance(decision, str) else decision.id)

    @overload
    def guard(self, function: Callable[P, R], /) -> Callable[P, R]: ...

    @overload
    def guard(
        self, /, *, name: str | None = None, wait: float = 0, succeeded: Callable[[Any], bool] | None = None
    ) -> Callable[[Callable[P, R]], Callable[P, R]]: ...

    def guard(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        wait: float = 0,
        succeeded: Callable[[Any], bool] | None = None,
    ) -> Callable[..., Any]:
        """Decorate a tool, sync or async: it runs only when allowed, and its outcome is logged.

        Otherwise it raises `Denied` or, after up to `wait` seconds without an answer, `ApprovalNeeded`.
        `succeeded(result)` is for a tool that reports failure without raising.
        """

        def check_names(tool: str, arguments: list[str] | None) -> None:
            check_tools(self._backend.lineage(self._id, recent=True), {tool: arguments})

        def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
            guard = Guard(self, function, name, wait, succeeded, check_names)
            self._session.guarded.update((guard.name, getattr(function, "__name__", guard.name)))
            return guard.wrapper()

        return decorate if function is None else decorate(function)

    def wait(self, waiting: Decision | Pending | str, timeout: float) -> bool:
        """Block until a call or request no longer waits; false after `timeout` seconds. Then make the call again."""
        deadline = time.monotonic() + timeout
        question = self._backend.find(waiting).id.hex() if isinstance(waiting, str) else waiting.id
        while self._is_waiting(question):
            if (left := deadline - time.monotonic()) <= 0:
                return False
            time.sleep(min(POLL_SECONDS, left))
        return True

    def hear(self, text: str | None, *, context: Context | None = None) -> None:
        """Log the user's own words, and end the task in force. Never pass what a model or a tool wrote.

        With None, the task ends and nothing is heard, as when the user accepts a plan that a model wrote.
        """
        if text is not None and not isinstance(text, str):
            raise PlanchainError(f"what the user said must be text, not {type(text).__name__}")
        if text and len(text) > MAX_HEARD:
            raise Refused("too_large", f"The user's words were refused: they are longer than {MAX_HEARD:,} characters.")
        self._session.outbox.flush()
        heard, lineage = text and text.encode(errors="replace").decode(), self._lineage()
        if lineage.version.has_tasks:  # an older run goes on as it began, and no rule of it reads the words
            self._send(Hearing, lineage, {"heard": heard}, context=labels(context))

    def task(self, plan: PlanSource, *, context: Context | None = None) -> tuple[str, ...]:
        """Declare a `goal` and an `allow`, which judge beside the lineage until the user speaks again.

        Returns what it named that the lineage does not give, in words.
        """
        task = load_task(plan, lineage := self._lineage())
        self._send(Task, lineage, {"task": task}, context=labels(context))
        return tuple(f"{rule.kind}: {describe_rule(rule)}" for rule in beyond_lineage(lineage, task.allow))

    def refine(
        self,
        plan: PlanSource,
        *,
        why: str | None = None,
        evidence: Evidence | None = None,
        context: Context | None = None,
    ) -> None:
        """Narrow this agent's plan for good, or raise `Refused`."""
        lineage = self._lineage()
        scope, keep = load_child(plan, lineage, self._backend.now(), delegation=False)
        self._check_kept(keep := tuple(map(Masks.of(lineage).text, keep)))
        self._send(Refinement, lineage, reasons(why, evidence), context=labels(context), scope=scope, keep=keep)

    def delegate(
        self,
        name: str,
        plan: PlanSource | None = None,
        to: str | None = None,
        *,
        why: str | None = None,
        evidence: Evidence | None = None,
        context: Context | None = None,
    ) -> "Run":
        """Give part of the scope to a new agent, or raise `Refused`. `to` is the `did:key` of an agent elsewhere."""
        lineage, detail = self._lineage(), reasons(why, evidence)
        scope, _ = load_child(plan, lineage, self._backend.now(), delegation=True)
        name = Masks.of(lineage).text(check_name(name, "a delegate"))
        fields = {"context": labels(context), "scope": scope, "name": name}
        new_key = self._session.agent_keys.new(
            f"{self._id}/{name}", lineage.root.log, lineage.deadline, lineage.root.issued
        )
        with new_key if to is None else contextlib.nullcontext() as key:
            self._send(Delegation, lineage, detail, holder=key.key_id if key else to, **fields)
        return Run(self._session, f"{self._id}/{name}", key)

    def request(
        self,
        more: PlanSource,
        *,
        why: str | None = None,
        evidence: Evidence | None = None,
        context: Context | None = None,
    ) -> Pending:
        """Ask the owner for more: `allow` patterns, higher `steps` or `budget` numbers, a later `expires`."""
        lineage = self._lineage()
        grant = load_grant(more, lineage, self._backend.now())
        answer = self._send(Request, lineage, reasons(why, evidence), context=labels(context), grant=grant)
        row = self._backend.find(answer.id.hex())
        question = Question(id=row.id, time=row.time, wait=lineage.root.wait)  # the owner may have answered already
        pending = self._backend.inspect(self._id, lambda state: describe_question(state, row, question, row.time))
        self._announce(answer)
        return pending

    def revoke(self, name: str, *, why: str | None = None) -> None:
        """End one of this agent's delegates, and everything delegated from it."""
        agent = Run(self._session, f"{self._id}/{self._delegate_name(name)}")._lineage().agent
        send_once(self._backend, Revocation, self._signer(), reasons(why, None), agent=agent.id, parent=agent.first)

    def spend(self, *, tokens: int = 0, usd: float | Decimal = 0, context: Context | None = None) -> None:
        """Report model use against the budget. Name the model in `context`, as `{"model": …}`."""
        for name, amount in (("tokens", tokens), ("usd", usd)):
            if isinstance(amount, bool) or not isinstance(amount, int | float | Decimal) or not _is_cost(amount):
                raise PlanchainError(f"{name} must be a number of zero or more, not {amount!r}")
        self._send(Usage, self._lineage(), None, context=labels(context), tokens=number(tokens), usd=number(usd))

    def close(self, disposition: str = "done") -> None:
        """End this agent and its delegates, saying how the work ended."""
        self._session.outbox.flush()
        lineage = self._backend.lineage(self._id, recent=True)
        self._send(Close, lineage, None, disposition=disposition)
        if self._id == lineage.root.run:  # until then, a delegate's last calls may still report their outcomes
            self._session.agent_keys.discard_run(lineage.root)
        self._session.close_sandboxes(self._id)

    def brief(self) -> str:
        """Text for the model: the original goal, what it may do now, what is done and what is left."""
        return self._backend.inspect(self._id, lambda state: brief(state, self._id, self._backend.now()))

    def tools(self) -> list[PlanTool]:
        """Tools to give the model, with JSON schemas: see the plan, refine it, request more.

        Where the plan has a `task`, a fourth declares one.
        """
        return plan_tools(self, with_task=bool(self._backend.lineage(self._id, recent=True).needing_task))

    def _report(
        self,
        tool: str,
        decision: Decision,
        ok: bool | None,
        result: object,
        later: bool = False,
        changed: Sequence[str] = (),
    ) -> None:
        """As `finish`, but it never raises, and outlasts a ledger that is away."""
        sign = partial(draft_outcome, self._backend, self._id, self._reporter, decision, ok, result, changed=changed)
        self._session.outbox.send(f"the outcome of {tool}", sign, later=later)

    def _report_use(self, tokens: int, usd: Number, context: Context) -> None:
        """The same for `spend`."""

        def sign() -> Submission:
            lineage = self._backend.lineage(self._id, recent=True)  # any of the agent's own plans can be its parent
            fields = masked_fields(lineage, {"context": labels(context), "tokens": tokens, "usd": usd})
            return draft(Usage, self._reporter(), agent=self._id, parent=lineage.agent.head, **fields)

        self._session.outbox.send("model use", sign)

    def _began(self, call: Call) -> None:
        self._session.under_way[call.decision.id] = call

    def _calls_under_way(self) -> list[Call]:
        """In this process, by this agent or one below it."""
        calls = (reference() for reference in self._session.under_way.valuerefs())
        return [call for call in calls if call and call.is_open and f"{call.agent}/".startswith(f"{self._id}/")]

    def _lineage(self) -> Lineage:
        return self._backend.lineage(self._id)

    def _signer(self) -> Signer:
        if self._key is None:
            holder = (lineage := self._lineage()).agent.key
            if lineage.root.starters:
                raise PlanchainError(f"{self._id} is an issued plan: start a run from it, or withdraw it")
            if (key := self._session.keys.agent(holder)) is None:
                self._check_not_stopped()
                raise PlanchainError(f"the key of {self._id}, {holder}, is not on this machine")
            self._key = key
        self._backend.hold(self._id, self._key)
        return self._key

    def _reporter(self) -> Signer:
        """Who signs for what has already happened: the agent, or its owner once it has ended and its key is gone."""
        try:
            return self._signer()
        except _Over:
            if owner_may_report(self._lineage()):
                with contextlib.suppress(PlanchainError):
                    return self._session.owner()
            raise

    def _check_not_stopped(self) -> None:
        """The key of a run that is over has been deleted, and that is no fault."""
        now = self._backend.now()
        if stop := self._backend.inspect(self._id, lambda state: stopped(state, state.lineage(self._id), now)):
            raise _Over(stop.code, f"{stop.note}, and its key is gone. Start a new run.")

    def _act(
        self,
        tool: str,
        args: Arguments,
        directory: Folder,
        detail: dict[str, Any],
        context: dict[str, str] | None,
        fault: Fault | None,
        can_confine: bool,
    ) -> tuple[Answer, bool]:
        """The answer, and whether the call was signed as confined."""
        signer, lineage = self._signer(), self._backend.lineage(self._id, recent=True)
        if context and lineage.root.params:
            context = Masks.of(lineage).labels(context)
        try:
            attempt = self._observe(lineage, tool, args, directory, can_confine)
            submission = draft_action(
                signer, lineage, attempt._replace(fault=fault) if fault else attempt, detail, context
            )
        except Malformed as error:
            submission = draft_action(signer, lineage, attempt := faulty(tool, error), detail, context)
        return self._backend.submit(submission), attempt.confined

    def _observe(
        self, lineage: Lineage, tool: str, args: Arguments, directory: Folder, can_confine: bool = False
    ) -> Attempt:
        made = partial(made_by_agent, self._backend, lineage.plans[0].id)
        return observe(lineage, tool, args, directory, made, can_confine=can_confine)

    def _send(self, kind: type[Record], lineage: Lineage, detail: Mapping[str, object] | None, **fields: Any) -> Answer:
        fields = masked_fields(lineage, fields)
        for name in fields.keys() & {"scope", "grant"}:
            fields[name], own = masked_terms(lineage, fields[name])
            detail = {**(detail or {}), **own}
        signer = self._reporter() if kind is Usage else self._signer()
        return send(self._backend, kind, signer, detail, agent=self._id, parent=lineage.agent.head, **fields)

    def _delegate_name(self, name: str) -> str:
        """As the log has it."""
        return Masks.of(self._backend.lineage(self._id, recent=True)).text(name)

    def _check_kept(self, keep: tuple[str, ...]) -> None:
        def not_delegates(state: State) -> list[str]:
            return [name for name in keep if state.agent(f"{self._id}/{name}") is None]

        if keep and (unknown := self._backend.inspect(self._id, not_delegates)):
            raise PlanError(f"`keep` names {unknown[0]!r}, which is not a delegate of {self._id}")

    def _is_waiting(self, question: str) -> bool:
        asked, now = bytes.fromhex(question), self._backend.now()
        return self._backend.inspect(self._id, lambda state: waiting_question(state, self._id, asked, now)) is not None

    def _announce(self, answer: Answer) -> None:
        if (on_pending := self._session.on_pending) is None:
            return
        with warn_on_failure("on_pending failed"):  # the question is logged and waits all the same
            if pending := describe_pending(self._backend, self._backend.find(answer.id.hex())):
                on_pending(pending)


def unavailable(error: Exception) -> Decision:
    """Any failure denies."""
    if isinstance(error, _Over) or (isinstance(error, Refused) and error.code == "revoked"):
        return Decision("deny", error.code, f"Not run: {error} Nothing was executed.")
    cause = str(error) if isinstance(error, PlanchainError) else repr(error)
    message = f"Not run: the ledger could not decide: {cause}. Nothing was executed. Try again, or report this."
    return Decision("deny", "unavailable", message)


def _is_cost(amount: int | float | Decimal) -> bool:
    try:
        return number(amount) >= 0
    except Malformed:
        return False
