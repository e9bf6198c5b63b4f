"""One waiting call or request, as it is put to a person."""

from typing import NamedTuple

from planchain._approvals.answers import question_row
from planchain._approvals.pending import Pending, describe_pending
from planchain._errors import LedgerError
from planchain._plans import render
from planchain._views.history.entries import LogEntry
from planchain._writer.backend import Backend
from planchain_schemas.records import Request
from planchain_verifier.explain import flow
from planchain_verifier.log import open_record

from .forecast import denial_after_approved
from .shown import WHOLE, Argument, arguments_of, fingerprint


class Question(NamedTuple):
    pending: Pending
    arguments: list[Argument] | None
    grant: str | None  # from the signed request itself, whatever the ledger says that it would change
    later_denial: str | None  # once the calls that are already approved have run

    @property
    def obstacle(self) -> str | None:
        """Why it can only be rejected here."""
        if self.pending.kind == "call" and self.pending.tool is None:
            return "This call has been erased, so it cannot be shown or approved."
        if self.arguments is None:
            return f"Its arguments are too long for a page. Read them with `planchain approve {self.pending.id[:12]}`."
        return None

    @property
    def is_futile(self) -> bool:
        return bool(self.pending.denial or self.later_denial)

    @property
    def fingerprint(self) -> str:
        """The id commits to the arguments and the reason. What is spent may move on, short of a limit."""
        shown = self.pending
        return fingerprint(shown.id, shown.effects, shown.changes, shown.lineage, shown.rule, self.is_futile)


def read_question(backend: Backend, record_id: str) -> Question | None:
    """None once it no longer waits."""
    row = question_row(backend, record_id)
    asked, entry = open_record(row.envelope), LogEntry(row.stored)
    if (asked.id, asked.record.agent) != (row.id, row.agent):
        raise LedgerError("the ledger gave a record that is not the one that it named")
    arguments = arguments_of(entry)
    if (pending := describe_pending(backend, row)) is None:
        return None
    if isinstance(entry.record, Request):
        return Question(pending, arguments, flow(render(entry.record.grant), WHOLE), None)
    return Question(pending, arguments, None, None if pending.denial else denial_after_approved(backend, entry))
