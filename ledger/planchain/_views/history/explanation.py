"""Why one entry came out as it did. Its run is replayed up to it, so the answer is the rules' and not a stored text."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from planchain._writer.stores import Query
from planchain_schemas.details import Source as Cited
from planchain_schemas.records import Action, Approval, Outcome, Plan
from planchain_schemas.values import Number
from planchain_verifier.explain import cause, describe_counting, describe_effect, explain_call, flow, moment, place
from planchain_verifier.kinds import Subject
from planchain_verifier.rules import Finding, Lineage, attempt_of, with_origins

from .answers import Answer, Answers, Questions, question_of
from .entries import ERASED, SHORT_ID, LogEntry, Words, cited, describe_params, ending, first_few, placement, quoted
from .fold import Fold
from .lineage import KINDS, Node, Term
from .names import Names
from .sources import Source
from .timeline import reasons, refused_effects

_SHOWN = 200  # effects, terms and rules
_AUTHORS = {"plan": "owner", "reanchor": "owner", "erasure": "owner", "revocation": "signer", "approval": "signer"}


@dataclass
class Explanation:
    entry: LogEntry
    names: Names
    now: int
    authority: list[LogEntry] = field(default_factory=list)  # every record that judged it, the owner's plan first
    turn: list[LogEntry] = field(default_factory=list)  # what the user last said, and the tasks that judged it
    rules: list[str] = field(default_factory=list)
    message: str | None = None  # what the agent was told
    dispute: str | None = None
    effects: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)  # those that were refused, or asked about
    parameters: list[str] = field(default_factory=list)
    placement: str | None = None
    charged: list[str] = field(default_factory=list)  # the limits that it counted against
    node: Node | None = None
    about: LogEntry | None = None  # what an outcome or an answer concerns
    evidence: list[LogEntry | Cited | bytes] = field(default_factory=list)  # bytes: an id that is not here
    answers: Answers | None = None
    retry: LogEntry | None = None  # the call that used the answer
    outcome: LogEntry | None = None

    def facts(self, limit: int = 2000) -> dict[str, list[str]]:
        """`limit` is for each argument and reason."""
        entry, call, stamp, retry = self.entry, self.entry.call, self.entry.stamp, self.retry
        observed = (
            f"; it ran only because the run observes, and would have been {stamp.observed}" if stamp.observed else ""
        )
        is_root, terms = isinstance(entry.record, Plan), self.node.terms if self.node else []
        facts: dict[str, list[str]] = {
            "Call": [call.tool] if call else [f"({ERASED})"] * isinstance(entry.record, Action),
            "Record": [] if isinstance(entry.record, Action) else [entry.summary(limit)],
            "Concerns": [_brief(self.about)] if self.about else [],
            "Arguments": [
                f"{flow(name, limit)}: {flow(value, limit)}" for name, value in (call.args if call else {}).items()
            ],
            "Effects": first_few(self.effects, _SHOWN),
            "Scope" if is_root else "Changes": first_few([_term(term, is_root) for term in terms], _SHOWN),
            "Runs": [self.placement] if self.placement else [],
            "Verdict": [f"{stamp.verdict} ({stamp.code}){observed}"],
            "Disputed": [self.dispute] if self.dispute else [],
            "Refused" if stamp.verdict == "deny" else "At issue": first_few(self.refused, _SHOWN),
            "Rule": first_few(self.rules, _SHOWN),
            "Counted": self.charged,
            **self.turn_facts(limit),
            "Authority": [f"{_brief(link)}, signed by {self.holder(link)}" for link in self.authority],
            "Signed by": [self.holder(entry)],
            "Reasons": list(self._reasons(limit)),
            "Evidence": [_cited(item) for item in self.evidence],
            "Question": [self.answers.status(self.now).text] if self.answers else [],
            "Answered": [answer.sentence(limit) for answer in self._given],
            "Retried": [f"{retry.id[:SHORT_ID]} at {moment(retry.stamp.time)}: {retry.stamp.verdict}"] if retry else [],
            "Outcome": self._outcome(),
            "Changed": self._changed(),
            "Context": [f"{name}: {value}" for name, value in (entry.record.context or {}).items()],
        }
        return {label: lines for label, lines in facts.items() if lines}

    def holder(self, entry: LogEntry) -> str:
        return self.names.of(entry.signed.signer)

    def turn_facts(self, limit: int = 2000) -> dict[str, list[str]]:
        hearings = [link for link in self.turn if link.record.kind == "hearing"]
        return {
            "User said": [Words(quoted(link.heard, limit)) if link.heard else link.summary() for link in hearings],
            "Task": [link.summary(limit) for link in self.turn if link.record.kind == "task"],
            "Parameters": self.parameters,
        }

    @property
    def _given(self) -> list[Answer]:
        return self.answers.given if self.answers else []

    def plain(self) -> dict[str, Any]:
        def signed(entry: LogEntry) -> dict[str, Any]:
            return entry.plain() | {"signed_by": self.names.get(entry.signed.signer)}

        return (self.node.plain(self.now) if self.node else self.entry.plain()) | {
            "signed_by": self.names.get(self.entry.signed.signer),
            "effects": self.effects,
            "refused": self.refused,
            "rules": self.rules,
            "message": self.message,
            "dispute": self.dispute,
            "authority": [signed(link) for link in self.authority],
            "turn": [link.plain() for link in self.turn],
            "cites": [item.plain() for item in self.evidence if isinstance(item, LogEntry)],
            "status": self.answers and self.answers.status(self.now).text,
            "answered": [signed(answer.entry) for answer in self._given],
            "retry": self.retry and self.retry.plain(),
            "outcome": self.outcome and self.outcome.plain(),
        }

    def _reasons(self, limit: int) -> Iterator[str]:
        for entry in (self.entry, *reversed(self.authority)):
            whose = _AUTHORS.get(entry.record.kind, "agent")
            about = "" if entry is self.entry else f" for the {entry.record.kind} {entry.id[:SHORT_ID]}"
            if entry.lacks_detail:
                yield f"({ERASED}){about}"
            elif entry.why:
                yield Words(f"the {whose}'s words{about}, unverified: {quoted(entry.why, limit)}")

    def _changed(self) -> list[str]:
        entry = self.outcome or self.entry
        strays = entry.strays
        others = (path for path in entry.changed if path not in strays)
        return first_few([*(f"{path} (not allowed)" for path in strays), *others], _SHOWN)

    def _outcome(self) -> list[str]:
        if self.outcome and isinstance(record := self.outcome.record, Outcome):
            detail = self.outcome.details.detail
            digest = [f"result SHA-256 {detail.result.hex()}"] if detail and detail.result else []
            return [f"{ending(record)}, as the agent reported", *digest]
        if not isinstance(self.entry.record, Action):
            return []
        verdict = (self.retry or self.entry).stamp.verdict
        return [{"allow": "none reported", "ask": "has not run", "deny": "not allowed to run"}[verdict]]


def explain(source: Source, entry: LogEntry) -> Explanation:
    record, stamp = entry.record, entry.stamp
    explanation, fold, links = Explanation(entry, Names(source.trust), source.now()), Fold(record.run), {}
    questions = Questions(fold, explanation.names)

    def advance(past: LogEntry) -> Answers | None:
        explanation.names.add(past)
        fold.advance(past)
        return questions.add(past)

    for earlier in source.entries(Query(run=record.run, stop=stamp.index)):
        if earlier.record.kind in KINDS:
            links[earlier.signed.id] = earlier
        advance(earlier)
    if record.kind in KINDS:
        explanation.node = Node.of(entry, fold)
    if isinstance(record, Plan):
        explanation.parameters = describe_params(record, entry.params)
    else:
        lineage = fold.lineage(entry)
        explanation.parameters = describe_params(lineage.root, lineage.params)
        judges = lineage.agent.judges
        ids = dict.fromkeys((*(judge.plan for judge in judges), *(grant for judge in judges for grant in judge.grants)))
        explanation.authority = sorted((links[link] for link in ids), key=lambda link: link.stamp.index)
        if isinstance(record, Action):
            explanation.placement, explanation.charged = placement(entry, lineage), list(_charged(entry, lineage))
            hearings = [link for link in links.values() if link.record.kind == "hearing"][: lineage.agent.turn]
            explanation.turn = [*hearings[-1:], *(links[task.id] for task in lineage.tasks)]
        _judge_again(explanation, fold, lineage)
    explanation.names.add(entry)
    if question_of(entry) and (answers := advance(entry)):
        explanation.answers, fold.plan_stop = answers, source.plan_stop(fold.lineage(entry).root)
        for later in source.entries(Query(run=record.run, start=stamp.index + 1)):
            if not answers.is_open(later.stamp.time):
                break
            is_retry = advance(later) is answers and later.record.kind == "action" and later.stamp.verdict != "ask"
            if is_retry and stamp.verdict == "ask":
                explanation.retry = explanation.retry or later
    ran = explanation.retry or entry
    if isinstance(ran.record, Action) and ran.stamp.verdict == "allow":
        outcomes = source.entries(Query(agent=record.agent, start=ran.stamp.index + 1, kinds=("outcome",)))
        explanation.outcome = next((it for it in outcomes if getattr(it.record, "parent", None) == ran.signed.id), None)
    about = record.parent if isinstance(record, Outcome | Approval) else getattr(record, "answers", None)
    evidence = entry.details.detail.evidence if entry.details.detail else ()
    found = source.gather({item for item in (about, *evidence) if isinstance(item, bytes)})
    explanation.about = found.get(about) if about else None
    explanation.evidence = [found.get(item, item) if isinstance(item, bytes) else item for item in evidence]
    return explanation


def _judge_again(explanation: Explanation, fold: Fold, lineage: Lineage) -> None:
    entry, stamp = explanation.entry, explanation.entry.stamp
    if (judged := fold.judged(entry)) is None:
        explanation.rules = ["It cannot be judged again since an erasure, so the verdict is the ledger's word."]
        return
    ours, finding, _ = judged
    if (ours.verdict, ours.code) != (stamp.verdict, stamp.code):
        explanation.dispute = f"the rules give {ours.verdict} ({ours.code}), which is not what the ledger stamped"
    if finding:
        explanation.rules = [explanation.node.refusal or cause(finding) if explanation.node else cause(finding)]
    if not isinstance(entry.record, Action):
        return
    attempt, workspace = with_origins(fold.state, lineage, attempt_of(entry.details)), lineage.root.workspace
    derived = attempt.reading.effects if attempt.reading else ()
    explanation.effects = [describe_effect(effect, workspace, 2000) for effect in derived]
    if finding and ours.verdict != "allow":
        explanation.message = explain_call(lineage, attempt, finding, stamp.question or entry.signed.id)
    if finding:
        explanation.rules, explanation.refused = reasons(finding), refused_effects(finding, workspace, 2000)
        return
    if not (subjects := attempt.effects(lineage)):
        explanation.rules = ["It has no effect, so it needs no rule."]
    allowing = dict.fromkeys(filter(None, (_allowed_by(lineage, subject) for subject in subjects)))
    explanation.rules += allowing


def _charged(entry: LogEntry, lineage: Lineage) -> Iterator[str]:
    for charge in entry.stamp.charges if entry.stamp.verdict == "allow" else ():
        step = lineage.step(charge.plan, charge.step).step
        limits: dict[str, tuple[Number, Number | None]] = {"calls": (charge.calls, step.max_calls)}
        limits |= {name: (it, (step.max_total or {}).get(name)) for name, it in (charge.totals or {}).items()}
        for name, (amount, limit) in limits.items():
            if limit:
                yield f"{amount} {name} in the step `{charge.step}`, which allows {limit}{describe_counting(step)}"


def _allowed_by(lineage: Lineage, subject: Subject) -> str | None:
    if (rule := lineage.head.allow.strict(subject)) is None:
        return None
    return f"Allowed by {place(Finding('ok', plan=lineage.head, rule=rule))}."


def _term(term: Term, is_root: bool) -> str:
    stated = f"{term.key}: {term.text}" if term.key else term.text
    return stated if is_root or not term.key else f"{term.effect} {stated}"


def _brief(entry: LogEntry) -> str:
    return f"{entry.id[:SHORT_ID]} {entry.record.kind}: {entry.summary()}"


def _cited(item: LogEntry | Cited | bytes) -> str:
    if isinstance(item, LogEntry):
        return f"{_brief(item)} ({item.stamp.verdict})"
    if isinstance(item, bytes):
        return f"{item.hex()[:SHORT_ID]}, which is not among these entries"
    return cited(item)
