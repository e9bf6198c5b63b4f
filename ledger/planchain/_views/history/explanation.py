"""Why one entry came out as it did. Its run is replayed up to it, so the answer is the rules' and not a stored text."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from planchain._writer.stores import Query
from planchain_schemas.details import Source as Cited
from planchain_schemas.records import Action, Approval, Outcome, Plan, Reanchor, Request
from planchain_verifier.explain import cause, describe_effect, describe_rule, explain_call, flow, moment, place
from planchain_verifier.kinds import Subject
from planchain_verifier.patterns import CallEffect
from planchain_verifier.rules import Finding, Lineage, attempt_of, with_origins

from .entries import ERASED, SHORT_ID, LogEntry, ending
from .fold import Fold
from .lineage import KINDS, Node, Term
from .sources import Source

_EFFECTS_SHOWN = 200
_AUTHORS = {"plan": "owner", "reanchor": "owner", "erasure": "owner", "revocation": "signer", "approval": "signer"}


@dataclass
class Explanation:
    entry: LogEntry
    names: dict[str, str] = field(default_factory=dict)  # key → who holds it
    authority: list[LogEntry] = field(default_factory=list)  # every record that judged it, the owner's plan first
    turn: list[LogEntry] = field(default_factory=list)  # what the user last said, and the tasks that judged it
    rules: list[str] = field(default_factory=list)
    message: str | None = None  # what the agent was told
    dispute: str | None = None
    effects: list[str] = field(default_factory=list)
    node: Node | None = None
    about: LogEntry | None = None  # what an outcome or an answer concerns
    evidence: list[LogEntry | Cited | bytes] = field(default_factory=list)  # bytes: an id that is not here
    answers: list[LogEntry] = field(default_factory=list)
    retry: LogEntry | None = None  # the call that used the answer
    outcome: LogEntry | None = None

    def facts(self, limit: int = 2000) -> dict[str, list[str]]:
        """`limit` is for each argument and reason."""
        entry, call, stamp, retry = self.entry, self.entry.call, self.entry.stamp, self.retry
        observed = f"; only observed, and would have been {stamp.observed}" if stamp.observed else ""
        is_root, terms = isinstance(entry.record, Plan), self.node.terms if self.node else []
        facts = {
            "Call": [call.tool] if call else [f"({ERASED})"] * isinstance(entry.record, Action),
            "Record": [] if isinstance(entry.record, Action) else [entry.summary(limit)],
            "Concerns": [_brief(self.about)] if self.about else [],
            "Arguments": [
                f"{flow(name, limit)}: {flow(value, limit)}" for name, value in (call.args if call else {}).items()
            ],
            "Effects": _capped(self.effects),
            "Scope" if is_root else "Changes": _capped([_term(term, is_root) for term in terms]),
            "Verdict": [f"{stamp.verdict} ({stamp.code}){observed}"],
            "Disputed": [self.dispute] if self.dispute else [],
            "Rule": _capped(self.rules),
            "User said": [link.summary(limit) for link in self.turn if link.record.kind == "hearing"],
            "Task": [link.summary(limit) for link in self.turn if link.record.kind == "task"],
            "Authority": [f"{_brief(link)}, signed by {self.holder(link)}" for link in self.authority],
            "Signed by": [self.holder(entry)],
            "Reasons": list(self._reasons(limit)),
            "Evidence": [_cited(item) for item in self.evidence],
            "Answered": [self._answered(answer) for answer in self.answers],
            "Retried": [f"{retry.id[:SHORT_ID]} at {moment(retry.stamp.time)}: {retry.stamp.verdict}"] if retry else [],
            "Outcome": self._outcome(),
            "Context": [f"{name}: {value}" for name, value in (entry.record.context or {}).items()],
        }
        return {label: lines for label, lines in facts.items() if lines}

    def holder(self, entry: LogEntry) -> str:
        key = entry.signed.signer
        return f"{self.names[key]} ({key[:16]}…{key[-4:]})" if key in self.names else key

    def plain(self) -> dict[str, Any]:
        def signed(entry: LogEntry) -> dict[str, Any]:
            return entry.plain() | {"signed_by": self.names.get(entry.signed.signer)}

        return (self.node or self.entry).plain() | {
            "signed_by": self.names.get(self.entry.signed.signer),
            "effects": self.effects,
            "rules": self.rules,
            "message": self.message,
            "dispute": self.dispute,
            "authority": [signed(link) for link in self.authority],
            "turn": [link.plain() for link in self.turn],
            "cites": [item.plain() for item in self.evidence if isinstance(item, LogEntry)],
            "answered": [signed(answer) for answer in self.answers],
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
                yield f"the {whose}'s words{about}, unverified: {flow(entry.why, limit)}"

    def _answered(self, answer: LogEntry) -> str:
        record = answer.record
        verb = "granted" if not isinstance(record, Approval) else record.answer
        via = f"; answered through {record.via}" if isinstance(record, Approval) and record.via else ""
        late = f"; the ledger refused this answer ({answer.stamp.code})" if answer.stamp.verdict == "deny" else ""
        return f"{verb} at {moment(answer.stamp.time)} with the key of {self.holder(answer)}{via}{late}"

    def _outcome(self) -> list[str]:
        if self.outcome and isinstance(record := self.outcome.record, Outcome):
            detail = self.outcome.details.detail
            digest = [f"result SHA-256 {detail.result.hex()}"] if detail and detail.result else []
            return [f"{ending(record)}, as the agent reported", *digest]
        if not isinstance(self.entry.record, Action):
            return []
        return ["none reported" if (self.retry or self.entry).stamp.verdict == "allow" else "not allowed to run"]


def explain(source: Source, entry: LogEntry) -> Explanation:
    record, stamp = entry.record, entry.stamp
    explanation, fold, links = Explanation(entry), Fold(record.run), {}
    question = stamp.question or entry.signed.id
    for earlier in source.entries(Query(run=record.run, stop=stamp.index)):
        if earlier.record.kind in KINDS:
            links[earlier.signed.id] = earlier
        _follow(explanation, earlier, question)
        fold.advance(earlier)
    if record.kind in KINDS:
        explanation.node = Node.of(entry, fold)
    if not isinstance(record, Plan):
        lineage = fold.lineage(entry)
        judges = lineage.agent.judges
        ids = dict.fromkeys((*(judge.plan for judge in judges), *(grant for judge in judges for grant in judge.grants)))
        explanation.authority = sorted((links[link] for link in ids), key=lambda link: link.stamp.index)
        if isinstance(record, Action):
            hearings = [link for link in links.values() if link.record.kind == "hearing"][: lineage.agent.turn]
            explanation.turn = [*hearings[-1:], *(links[task.id] for task in lineage.tasks)]
        _judge_again(explanation, fold, lineage)
    explanation.names = _names(source, [*explanation.authority, entry])
    if isinstance(record, Action | Request):
        kinds = ("approval", "reanchor", "outcome", *["action"] * (stamp.verdict == "ask"))
        for later in source.entries(Query(agent=record.agent, start=stamp.index + 1, kinds=kinds)):
            _follow(explanation, later, question)
            if explanation.outcome:
                break
    about = record.parent if isinstance(record, Outcome | Approval) else getattr(record, "answers", None)
    cited = entry.details.detail.evidence if entry.details.detail else ()
    found = source.gather({item for item in (about, *cited) if isinstance(item, bytes)})
    explanation.about = found.get(about) if about else None
    explanation.evidence = [found.get(item, item) if isinstance(item, bytes) else item for item in cited]
    return explanation


def _follow(explanation: Explanation, entry: LogEntry, question: bytes) -> None:
    record, subject = entry.record, explanation.entry
    if (isinstance(record, Approval) and record.parent == question) or (
        isinstance(record, Reanchor) and record.answers == question
    ):
        explanation.answers.append(entry)
    elif entry.stamp.question == question and entry.stamp.verdict != "ask":
        explanation.retry = entry
    elif isinstance(record, Outcome) and record.parent == (explanation.retry or subject).signed.id:
        explanation.outcome = explanation.outcome or entry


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
        explanation.rules += _matched(finding, workspace)
        return
    if not (subjects := attempt.effects(lineage)):
        explanation.rules = ["It has no effect, so it needs no rule."]
    allowing = dict.fromkeys(filter(None, (_allowed_by(lineage, subject) for subject in subjects)))
    explanation.rules += allowing


def _matched(finding: Finding, workspace: str) -> list[str]:
    """Which effect it was, and the pattern itself: an auditor does not have the plan's file."""
    subject, rule = finding.subject, finding.rule
    if subject is None:
        return []
    what = "The call" if isinstance(subject, CallEffect) else f"`{describe_effect(subject, workspace)}`"
    if rule:
        return [f"{what} matches `{rule.kind}: {describe_rule(rule)}`."]
    return [f"{what} fits none of its patterns."] * (finding.code == "out_of_scope")


def _allowed_by(lineage: Lineage, subject: Subject) -> str | None:
    if (rule := lineage.head.allow.strict(subject)) is None:
        return None
    return f"Allowed by {place(Finding('ok', plan=lineage.head, rule=rule))}."


def _names(source: Source, entries: list[LogEntry]) -> dict[str, str]:
    names: dict[str, str] = {}
    for entry in entries:
        record = entry.record
        if isinstance(record, Plan):
            names |= dict.fromkeys(record.approvers, "an approver")
            names |= {entry.signed.signer: "the owner", record.holder: f"the agent {record.agent}"}
        elif record.kind == "delegation" and entry.stamp.verdict != "deny":
            names[record.holder] = f"the agent {record.agent}/{record.name}"
    for key, name in source.trust.owners.items() if source.trust else ():
        names[key] = "the owner" if name == key else f"the owner {name}"
    return names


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
    return ", ".join(filter(None, (item.uri, item.digest, item.date)))


def _capped(lines: list[str]) -> list[str]:
    return lines[:_EFFECTS_SHOWN] + [f"and {len(lines) - _EFFECTS_SHOWN:,} more"] * (len(lines) > _EFFECTS_SHOWN)
