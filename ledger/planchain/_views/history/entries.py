"""One entry of a log, as people and programs read it."""

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any

from planchain_schemas.details import Call, Source
from planchain_schemas.errors import Malformed
from planchain_schemas.records import (
    Action,
    Approval,
    Clearing,
    Close,
    Delegation,
    Erasure,
    Hearing,
    Outcome,
    Plan,
    Reanchor,
    Refinement,
    Request,
    Revocation,
    Task,
    Usage,
)
from planchain_schemas.scope import SUBJECT, Grant, Rule, Scope, TaskScope
from planchain_verifier.auditing import Entry, at_entry
from planchain_verifier.explain import describe_call, describe_rule, flow, moment, printable
from planchain_verifier.log import Invalid, Stored, unsafe_reopen
from planchain_verifier.rules import Details, Lineage, Params, bind, own_digest, with_detail

ERASED = "erased"
SHORT_ID = 12

_LINES = 40
_EPOCH = datetime.datetime(1970, 1, 1)
_LAST_MILLISECOND = 253_402_300_799_999
_ENDINGS = {True: "succeeded", False: "failed", None: "ended, result unknown"}
_PLAIN_FIELDS = ("ok", "tokens", "usd", "disposition", "approved", "via", "holder", "before")


class Words(str):
    """A text with someone's own words in it, whose line breaks are drawn as such."""

    __slots__ = ()

    @property
    def lines(self) -> list[str]:
        return first_few(re.split(r"\r?\n", re.sub(r"(\r?\n){3,}", "\n\n", self.strip("\r\n"))), _LINES)


class LogEntry(Entry):
    """No signature is checked here: that is the audit's work."""

    def __init__(self, stored: Stored) -> None:
        super().__init__(stored)
        try:
            self.signed = unsafe_reopen(stored.envelope)
        except Malformed as error:
            raise Invalid("malformed", str(error), self.stamp.index) from None
        self.record, self.id = self.signed.record, self.signed.id.hex()
        if own_digest(self.record):
            with suppress(Invalid):  # whatever reads its details says what is wrong with them
                self.record = with_detail(self.signed, self.details.detail).record

    @cached_property
    def details(self) -> Details:
        with at_entry(self.stamp.index):
            return super().details

    @property
    def call(self) -> Call | None:
        return self.details.detail.call if self.details.detail else None

    @property
    def heard(self) -> str | None:
        return self.details.detail.heard if self.details.detail else None

    @property
    def task(self) -> TaskScope | None:
        return self.details.detail.task if self.details.detail else None

    @property
    def params(self) -> Params | None:
        """Of a root plan. None once they are erased, and in an issued plan, whose runs each have their own."""
        if isinstance(self.record, Plan) and self.record.starters:
            return None
        return None if self.lacks_detail else (self.details.detail and self.details.detail.params) or {}

    @property
    def confined(self) -> bool:
        """Whether the runtime signed that it would run the call in the sandbox."""
        return bool((detail := self.details.detail) and detail.facts and detail.facts.confined)

    @property
    def changed(self) -> Sequence[str]:
        """Of an outcome: the files that a confined line changed."""
        return self.details.detail.changed if self.details.detail else ()

    @property
    def strays(self) -> list[str]:
        """The first few of those that the plan or the task did not allow."""
        changed = self.changed
        return [changed[place] if place < len(changed) else f"({ERASED})" for place in self.stamp.strays]

    @property
    def runs_commands(self) -> bool:
        reading = self.details.reading
        return self.confined or bool(reading and any(effect.kind == "shell" for effect in reading.effects))

    @property
    def why(self) -> str | None:
        """The signer's own words, which nothing has verified."""
        return self.details.detail.why if self.details.detail else None

    @property
    def by(self) -> str | None:
        """Of an answer: the person for whom the key signed, which nothing has verified."""
        return self.details.detail.by if self.details.detail else None

    @property
    def first_question(self) -> bool:
        """Retries of a waiting call are the same question."""
        return self.stamp.verdict == "ask" and self.stamp.question is None

    def summary(self, limit: int = 160) -> str:
        """One line that is safe to print."""
        return printable(self._summary(limit), limit)

    def stops(self, plan: Plan) -> bool:
        """Whether it withdraws the issued plan that a run with this root was started from, and stops its runs."""
        is_revocation = isinstance(self.record, Revocation) and self.stamp.verdict == "allow"
        return is_revocation and plan.issued is not None and plan.issued.name == self.record.agent

    def safe_summary(self) -> str:
        """Of an entry that failed an audit, whose details may not be its own."""
        try:
            return self.summary()
        except Invalid:
            return "(its details do not match its signature)"

    def _summary(self, limit: int) -> str:
        match record := self.record:
            case Action():
                return describe_call(call.tool, call.args, limit) if (call := self.call) else f"({ERASED})"
            case Plan() | Refinement():
                return record.scope.goal
            case Delegation():
                return f"to {record.name}: {record.scope.goal}"
            case Request() | Reanchor():
                return "; ".join(grant_terms(record.grant))
            case Outcome():
                strays = f"; changed what was not allowed: {', '.join(self.strays)}" if self.strays else ""
                return f"{record.parent.hex()[:SHORT_ID]} {ending(record)}{strays}"
            case Usage():
                return f"{record.tokens:,} tokens, {dollars(record.usd)}"
            case Close():
                return record.disposition
            case Approval():
                answer = f"{record.answer} {record.parent.hex()[:SHORT_ID]}"
                return f"{answer} via {record.via}" if record.via else answer
            case Hearing() | Task() if self.lacks_detail:
                return f"({ERASED})"
            case Hearing():
                return " ".join(self.heard.split()) if self.heard else "the task ended, with no words of the user's"
            case Task():
                return f"{task.goal} ({'; '.join(rule_terms(task.allow)) or 'nothing'})" if (task := self.task) else ""
            case Clearing():
                return f"the marks on the remembered item {record.item.hex()[:SHORT_ID]}"
            case Erasure():
                return f"details of the run's first {record.before:,} entries"
        return "the agent and its delegates"

    def plain(self) -> dict[str, Any]:
        """For JSON, with nothing cut short. A field that does not apply is left out."""
        record, stamp, call, detail = self.record, self.stamp, self.call, self.details.detail
        evidence = detail.evidence if detail else ()
        fields: dict[str, Any] = {
            "entry": stamp.index,
            "id": self.id,
            "time": timestamp(stamp.time),
            "run": record.run,
            "agent": record.agent,
            "kind": record.kind,
            "verdict": stamp.verdict,
            "code": stamp.code,
            "observed": stamp.observed,
            "signer": self.signed.signer,
            "parent": None if isinstance(record, Plan) else record.parent,
            "question": stamp.question,
            "tool": call and call.tool,
            "args": call and _with_digests(call.args),
            "goal": record.scope.goal if isinstance(record, Plan | Refinement | Delegation) else None,
            "heard": self.heard,
            "task": self.task and {"goal": self.task.goal, "allow": rule_terms(self.task.allow)},
            "delegate": f"{record.agent}/{record.name}" if isinstance(record, Delegation) else None,
            "grant": grant_terms(record.grant) if isinstance(record, Request | Reanchor) else None,
            "answers": record.answers if isinstance(record, Reanchor) else None,
            "duration_ms": record.duration if isinstance(record, Outcome) else None,
            **{name: vars(record).get(name) for name in _PLAIN_FIELDS},
            "result": detail and detail.result,
            "answer": record.answer if isinstance(record, Approval) else None,
            "by": self.by,
            "confined": self.confined or None,
            "changed": self.changed or None,
            "strays": self.strays or None,
            "undone": getattr(record, "undone", False) or None,
            "params": (isinstance(record, Plan) and self.params) or None,
            "why": self.why,
            "evidence": [item if isinstance(item, bytes) else item.model_dump(exclude_none=True) for item in evidence]
            or None,
            "context": record.context,
            "erased": self.lacks_detail or None,
        }
        return {name: value for name, value in fields.items() if value is not None}


def _with_digests(args: dict[str, Any]) -> dict[str, Any]:
    """A hidden argument must not pass for a text of hexadecimal digits."""
    return {name: {"$digest": value.hex()} if isinstance(value, bytes) else value for name, value in args.items()}


def as_bound(scope: Scope, params: Params | None) -> Scope:
    """With the parameters' values in it. Once they are erased, it shows what it said of them."""
    with suppress(Malformed):  # a refused record may name a parameter that its run lacks
        return scope if params is None else bind(scope, params)
    return scope


def describe_params(plan: Plan, params: Params | None) -> list[str]:
    if plan.starters:
        return [f"{printable(name)}: {kind}" for name, kind in (plan.params or {}).items()]
    values = {name: f"({ERASED})" if params is None else flow(params.get(name), 200) for name in plan.params or ()}
    return [f"{'subject' if name == SUBJECT else printable(name)}: {value}" for name, value in values.items()]


def changed_files(outcome: LogEntry, workspace: str, shown: int) -> dict[str, list[str]]:
    """Under labels, with those that were not allowed first."""
    strays = outcome.strays
    listed = {"Changed, not allowed": strays, "Changed": [path for path in outcome.changed if path not in strays]}
    return {
        label: first_few([shortened(path.removeprefix(f"{workspace}/"), 300) for path in paths], shown)
        for label, paths in listed.items()
        if paths
    }


def placement(entry: LogEntry, lineage: Lineage) -> str | None:
    """Where a command runs. Under a plan with no sandbox, that goes without saying."""
    if entry.confined:
        return "in the sandbox"
    return "outside the sandbox" if lineage.confines and entry.runs_commands else None


def rule_terms(rules: Sequence[Rule]) -> list[str]:
    return [f"{rule.kind}: {describe_rule(rule)}" for rule in rules]


def grant_terms(grant: Grant) -> list[str]:
    terms = [f"allow {term}" for term in rule_terms(grant.allow)]
    for name, step in (grant.steps or {}).items():
        terms += [] if step.max_calls is None else [f"steps.{name}.max_calls: {step.max_calls}"]
        terms += [f"steps.{name}.max_total.{arg}: {limit}" for arg, limit in (step.max_total or {}).items()]
    terms += [f"budget.{name}: {limit}" for name, limit in grant.budget or () if limit is not None]
    return terms + ([] if grant.expires is None else [f"expires: {moment(grant.expires)}"])


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def quoted(words: str, limit: int) -> str:
    return f'"{shortened(words, limit)}"'


def first_few(texts: list[str], shown: int) -> list[str]:
    return texts[:shown] + [f"and {len(texts) - shown:,} more"] * (len(texts) > shown)


def cited(source: Source) -> str:
    return ", ".join(filter(None, (source.uri, source.digest, source.date)))


def ending(outcome: Outcome) -> str:
    took = "" if outcome.duration is None else f" after {span(outcome.duration)}"
    return _ENDINGS[outcome.ok] + took + ", with no effect, so its charges were given back" * outcome.undone


def timestamp(millis: int) -> str:
    when = _EPOCH + datetime.timedelta(milliseconds=min(millis, _LAST_MILLISECOND))
    return when.isoformat(timespec="milliseconds") + "Z"


def span(millis: int) -> str:
    for unit, size, least in (("d", 86_400_000, 2), ("h", 3_600_000, 2), ("min", 60_000, 2), ("s", 1000, 1)):
        if millis >= least * size:
            return f"{millis / size:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{millis} ms"


def dollars(amount: int | Decimal) -> str:
    """To the cent, unless that would show a real cost as nothing."""
    return f"${Decimal(amount):,.2f}" if amount == 0 or amount >= Decimal("0.01") else f"${Decimal(amount):.2g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
