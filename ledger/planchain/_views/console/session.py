"""One viewer's sight of a ledger: its runs, its questions, and what the viewer has signed."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from planchain._api.ledger import Ledger
from planchain._approvals.answered import answered_id
from planchain._approvals.people import People
from planchain._errors import PlanchainError
from planchain._views.history.entries import LogEntry
from planchain._views.history.sources import LiveSource
from planchain._views.history.story import Recent, Story, told
from planchain._views.pages import drawing
from planchain_schemas.keys import Signer
from planchain_schemas.records import Approval, Reanchor, Revocation

from .inbox import Questions, Waiting
from .rights import Rights

_STORIES_KEPT = 64


class Done(NamedTuple):
    """An answer, a grant or a stop that is in the log."""

    entry: LogEntry
    about: LogEntry | None = None  # the call or request that it answers
    open: Waiting | None = None  # that question, while it waits or its approval is unused
    again: bool = False  # it had been given before, and was not logged a second time

    @property
    def verb(self) -> str:
        record = self.entry.record
        return record.answer if isinstance(record, Approval) else "granted" if self.about else "stopped"


class LastingRule(Protocol):
    @property
    def path(self) -> str: ...

    @property
    def lines(self) -> list[str]: ...

    @property
    def digest(self) -> str: ...

    def save(self) -> None: ...


class PlanFiles(Protocol):
    """Only a runtime knows which file a run came from, and views do not import runtimes."""

    def offer_rule(self, ledger: Ledger, action_id: str, *, similar: bool) -> LastingRule: ...

    def close_question(self, ledger: Ledger, action_id: str) -> None: ...


class Session:
    def __init__(self, ledger: Ledger, signer: Signer, plan_files: PlanFiles | None = None) -> None:
        self.ledger, self.signer, self.backend, self.plan_files = ledger, signer, ledger._backend, plan_files
        self.source, self.rights = LiveSource(self.backend), Rights(self.backend, signer.key_id)
        self.questions = Questions(self.backend, self.rights, signer.key_id)
        self.viewer = People(self.source.trust).label(signer.key_id)
        self.signing = threading.Lock()  # the second half of a double click waits for the first
        self._reading = threading.Lock()
        self._recent = Recent(self.source, drawing.RUNS)
        self._stories: dict[str, Story] = {}

    @contextmanager
    def runs(self) -> Iterator[list[Story]]:
        with self._reading:
            yield self._recent.stories()

    @contextmanager
    def story(self, run: str) -> Iterator[Story]:
        with self._reading:
            story = self._stories.pop(run, None)
            if story is None or story.erasures != story.catch_up(self.source).erasures:  # forget what was erased
                story = told(self.source, run, drawing.CALLS)
            self._stories[run] = story
            if len(self._stories) > _STORIES_KEPT:
                del self._stories[next(iter(self._stories))]
            yield story

    def done(self, entry: LogEntry) -> Done:
        if not isinstance(entry.record, Approval | Reanchor):
            return Done(entry)
        return Done(entry, self.source.find(answered_id(entry.record).hex()))

    def notice(self, record_id: str, *, again: bool) -> Done | None:
        """It is read from the log, so an address cannot make a page say that something was signed."""
        if not record_id:
            return None
        entry = self.source.find(record_id)
        if entry.stamp.verdict == "deny" or not isinstance(entry.record, Approval | Reanchor | Revocation):
            raise PlanchainError(f"{entry.id[:12]} is no answer, grant or stop")
        done = self.done(entry)._replace(again=again)
        if done.about is None:
            return done
        row = self.backend.find(done.about.id)
        return done._replace(open=self.questions.read(row) or self.questions.unused(row))

    def is_viewers(self, entry: LogEntry) -> bool:
        return entry.signed.signer == self.signer.key_id and entry.stamp.verdict != "deny"
