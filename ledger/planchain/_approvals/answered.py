"""The answers that a question has had."""

import datetime
from dataclasses import dataclass
from typing import Literal, TypeAlias

from planchain._writer.backend import Backend
from planchain._writer.stores import Query, Row
from planchain_schemas.records import Approval, Reanchor
from planchain_verifier.explain import flow
from planchain_verifier.log import unsafe_reopen
from planchain_verifier.rules import open_details

from .people import People, label

Choice: TypeAlias = Literal["approved", "rejected", "withdrawn"]


@dataclass(frozen=True, slots=True)
class Answered:
    """A signed answer. It is `repeated` if it had been logged before it was given again."""

    id: str
    question: str
    answer: Choice | Literal["granted"]
    signer: str
    name: str | None
    time: datetime.datetime
    by: str | None = None  # the person for whom the key signed, which nothing has verified
    via: str | None = None
    why: str | None = None
    repeated: bool = False

    @property
    def who(self) -> str:
        return label(self.signer, self.name) + (f" for {flow(self.by, 200)}" if self.by else "")

    @property
    def sentence(self) -> str:
        verb = f"Already {self.answer}" if self.repeated else self.answer.capitalize()
        return f"{verb} by {self.who} at {self.time:%Y-%m-%d %H:%M} UTC."


def answers_to(backend: Backend, question: Row) -> list[Answered]:
    """The accepted answers and grants, oldest first."""
    people, found = People.of(backend.trust(), backend.lineage(question.agent, recent=True)), []
    later = Query(agent=question.agent, start=question.number + 1, kinds=("approval", "reanchor"), verdict="allow")
    for row in backend.rows(later):
        signed = unsafe_reopen(row.envelope)
        record = signed.record
        if isinstance(record, Approval | Reanchor) and answered_id(record) == question.id:
            detail = open_details(record, row.detail, None).detail
            answer = Answered(
                id=row.id.hex(),
                question=question.id.hex(),
                answer=record.answer if isinstance(record, Approval) else "granted",
                signer=signed.signer,
                name=people.name(signed.signer),
                time=when(row.time),
                by=detail.by if detail else None,
                via=record.via if isinstance(record, Approval) else None,
                why=detail.why if detail else None,
            )
            found.append(answer)
    return found


def answered_id(answer: Approval | Reanchor) -> bytes:
    return answer.answers if isinstance(answer, Reanchor) else answer.parent


def when(millis: int) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(millis / 1000, datetime.UTC)
