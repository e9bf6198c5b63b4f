"""What became of each question: who answered, when and why, and whether the answer was used."""

from typing import NamedTuple

from planchain_schemas.records import Approval, Reanchor
from planchain_verifier.explain import moment
from planchain_verifier.rules import stopped, waiting_question

from .entries import LogEntry, Words, quoted
from .fold import Fold
from .names import Names

_SWEPT_EVERY = 256  # questions


class Answer(NamedTuple):
    entry: LogEntry
    who: str

    @property
    def verb(self) -> str:
        record = self.entry.record
        return record.answer if isinstance(record, Approval) else "granted"

    @property
    def remark(self) -> str:
        record, stamp = self.entry.record, self.entry.stamp
        via = f", through {record.via}" if isinstance(record, Approval) and record.via else ""
        by = f", for {quoted(self.entry.by, 128)}" if self.entry.by else ""
        return by + via + (f"; the ledger refused this answer ({stamp.code})" if stamp.verdict == "deny" else "")

    def sentence(self, limit: int) -> Words:
        why = f": {quoted(self.entry.why, limit)}" if self.entry.why else ""
        return Words(f"{self.verb} at {moment(self.entry.stamp.time)} by {self.who}{self.remark}{why}")


class Status(NamedTuple):
    name: str  # waiting, approved, unused, rejected, granted or lapsed
    text: str

    def __str__(self) -> str:
        return self.text


class Answers:
    """Of one question. Whether it still waits is for the rules to say, from the run's state."""

    def __init__(self, asked: LogEntry, fold: Fold) -> None:
        self.id, self._agent, self._fold, self._state = asked.signed.id, asked.record.agent, fold, fold.state
        self._is_call = asked.record.kind == "action"
        self._question = fold.state.question(self._agent, self.id, asked.stamp.time)
        self.given: list[Answer] = []
        self._granted = self._used = False

    def add(self, entry: LogEntry, names: Names) -> None:
        if entry.record.kind != "action":
            self.given.append(Answer(entry, names.of(entry.signed.signer)))
        self._question = self._state.question(self._agent, self.id, entry.stamp.time) or self._question
        if entry.stamp.verdict == "allow":
            self._granted |= entry.record.kind == "reanchor"
            self._used |= entry.record.kind == "action"

    def is_open(self, now: int) -> bool:
        """Whether it may still be answered, or its answer used."""
        return self._state.question(self._agent, self.id, now) is not None

    def status(self, now: int) -> Status:
        question, lineage = self._question, self._state.lineage(self._agent)
        if self._granted:
            return Status("granted", "granted")
        if question and question.answer == "rejected":
            return Status("rejected", "rejected")
        votes, quorum = len(question.approvers) if question else 0, lineage.root.quorum if self._is_call else 1
        if question and question.answer:
            approved = f"approved by {votes} of {quorum}" if quorum > 1 else "approved"
            if self._used:
                return Status("approved", f"{approved}, and used")
            if self.is_open(now) and not (self._fold.plan_stop or stopped(self._state, lineage, now)):
                return Status("unused", f"{approved}, not yet used")
            return Status("lapsed", f"{approved}, but lapsed unused")
        count = f" with {votes} of {quorum} approvals" if quorum > 1 else ""
        is_withdrawn = any(it.verb == "withdrawn" and it.entry.stamp.verdict == "allow" for it in self.given)
        count += ", after an approval was withdrawn" * is_withdrawn
        if waiting_question(self._state, self._agent, self.id, now) and not self._fold.plan_stop:
            return Status("waiting", f"waiting{count}")
        return Status("lapsed", f"lapsed{count or ' unanswered'}")


class Questions:
    """Follows a run, and forgets the questions that are over."""

    def __init__(self, fold: Fold, names: Names) -> None:
        self._fold, self._names, self._asked = fold, names, 0
        self._open: dict[bytes, Answers] = {}

    def add(self, entry: LogEntry) -> Answers | None:
        """Call it once the state has advanced past the entry. Gives the question that the entry concerns."""
        if entry.first_question:
            self._asked += 1
            if self._asked % _SWEPT_EVERY == 0:
                self._open = {key: item for key, item in self._open.items() if item.is_open(entry.stamp.time)}
            return self._open.setdefault(entry.signed.id, Answers(entry, self._fold))
        if answers := self.get(question_of(entry)):
            answers.add(entry, self._names)
        return answers

    def get(self, question: bytes | None) -> Answers | None:
        return self._open.get(question or b"")


def question_of(entry: LogEntry) -> bytes | None:
    """The id of the question that the entry asks, answers or repeats."""
    match record := entry.record:
        case Approval():
            return record.parent
        case Reanchor():
            return record.answers
    return entry.signed.id if entry.first_question else entry.stamp.question
