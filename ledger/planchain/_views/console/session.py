"""What the console reads and signs. What is signed is what was shown.

A page carries a fingerprint of all that it showed. To sign, that is worked out again from the very record that the
signature will name, and must come out the same.
"""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from planchain._api.ledger import Ledger
from planchain._approvals.answered import Choice
from planchain._approvals.answers import give_answer, question_row
from planchain._approvals.pending import Pending, describe_pending
from planchain._approvals.similar import Offer, offer_grant
from planchain._errors import LedgerError, PlanchainError, Refused
from planchain._plans import render
from planchain._views.history.entries import LogEntry
from planchain._views.history.sources import LiveSource
from planchain._views.history.story import Recent, Story, told
from planchain._views.pages import drawing
from planchain_schemas.errors import Malformed
from planchain_schemas.keys import Signer
from planchain_schemas.records import Record, Request
from planchain_verifier.explain import flow
from planchain_verifier.log import Signed, open_record

MAX_SHOWN = 1_000_000  # characters of arguments on one page
_WHOLE = 2**31
_STORIES_KEPT = 16


class Argument(NamedTuple):
    name: str
    value: str  # as a plan file would write it, so `5` and `"5"` differ
    lines: list[str]  # of a text that has several
    hidden: bool


class Question(NamedTuple):
    asked: Signed[Record]
    pending: Pending
    arguments: list[Argument]
    grant: str | None  # from the signed request itself, whatever the ledger says that it would change

    @property
    def obstacle(self) -> str | None:
        """Why it can only be rejected here."""
        if self.pending.kind == "call" and self.pending.tool is None:
            return "This call has been erased, so it cannot be shown or approved."
        if sum(len(item.name) + len(item.value) for item in self.arguments) > MAX_SHOWN:
            return f"Its arguments are too long for a page. Read them with `planchain approve {self.pending.id[:12]}`."
        return None

    @property
    def fingerprint(self) -> str:
        """The id commits to the arguments and the reason. What is spent may move on while a person reads."""
        shown = self.pending
        return _fingerprint(self.asked.id, shown.effects, shown.changes, shown.lineage, shown.rule)


class Session:
    def __init__(self, ledger: Ledger, signer: Signer) -> None:
        self.ledger, self.signer, self.source = ledger, signer, LiveSource(ledger._backend)
        self._backend, self._lock = ledger._backend, threading.Lock()
        self._recent = Recent(self.source, drawing.RUNS)
        self._stories: dict[str, Story] = {}

    @contextmanager
    def runs(self) -> Iterator[list[Story]]:
        with self._lock:
            yield self._recent.stories()

    @contextmanager
    def story(self, run: str) -> Iterator[Story]:
        with self._lock:
            story = self._stories.pop(run, None)
            if story is None or story.erasures != story.catch_up(self.source).erasures:  # forget what was erased
                story = told(self.source, run, drawing.CALLS)
            self._stories[run] = story
            if len(self._stories) > _STORIES_KEPT:
                del self._stories[next(iter(self._stories))]
            yield story

    def question(self, record_id: str) -> Question | None:
        """None once it no longer waits."""
        row = question_row(self._backend, record_id)
        asked, entry = open_record(row.envelope), LogEntry(row.stored)
        if (asked.id, asked.record.agent) != (row.id, row.agent):
            raise LedgerError("the ledger gave a record that is not the one that it named")
        args = entry.call.args if entry.call else {}
        if (pending := describe_pending(self._backend, row)) is None:
            return None
        grant = flow(render(asked.record.grant), _WHOLE) if isinstance(asked.record, Request) else None
        return Question(asked, pending, [_argument(name, value) for name, value in args.items()], grant)

    def answer(self, record_id: str, shown: str, *, approved: bool) -> str:
        """The id of the signed answer."""
        if (question := self.question(record_id)) is None:
            raise Refused("expired", "It no longer waits: it was answered, or it lapsed. Nothing was signed.")
        if approved and question.obstacle:
            raise Refused("too_large", question.obstacle)
        _check_shown(shown, question.fingerprint)
        choice: Choice = "approved" if approved else "rejected"
        return give_answer(self._backend, question.asked.id.hex(), self.signer, choice, via="console").id

    def offer(self, record_id: str, *, similar: bool = False) -> tuple[Offer, str]:
        """This call, or `similar` ones, for the rest of the run, with its fingerprint."""
        offer = offer_grant(self._backend, record_id, similar=similar)
        return offer, _fingerprint(offer.agent, offer.parent, offer.action, offer.grant.to_bytes(), offer.changes)

    def grantable(self, record_id: str) -> bool:
        try:
            self.offer(record_id)
        except (PlanchainError, Malformed):
            return False
        return True

    def grant(self, record_id: str, shown: str, *, similar: bool) -> None:
        offer, fingerprint = self.offer(record_id, similar=similar)
        _check_shown(shown, fingerprint)
        offer.sign(self._backend, self.signer)


def _argument(name: str, value: Any) -> Argument:
    lines = value.split("\n") if isinstance(value, str) and "\n" in value else []
    return Argument(flow(name, _WHOLE), flow(value, _WHOLE), lines, isinstance(value, bytes))


def _fingerprint(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _check_shown(shown: str, fingerprint: str) -> None:
    if shown != fingerprint:
        raise Refused("superseded", "It has changed since it was shown, so nothing was signed. Look at it again.")
