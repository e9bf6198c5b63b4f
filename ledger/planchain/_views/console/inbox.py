"""The questions that wait, as one viewer sees them."""

from collections import Counter
from typing import NamedTuple

from planchain._approvals.pending import Pending, describe_pending, list_pending
from planchain._writer.backend import Backend
from planchain._writer.stores import Query, Row
from planchain_verifier.rules import State

from .rights import Rights


class Waiting(NamedTuple):
    pending: Pending
    may_approve: bool
    has_approved: bool

    @property
    def run(self) -> str:
        return self.pending.agent.partition("/")[0]

    @property
    def is_yours(self) -> bool:
        return self.may_approve and not self.has_approved


class Inbox(NamedTuple):
    """Oldest first. With `run`, only that run's."""

    everything: list[Waiting]
    run: str = ""

    @property
    def chosen(self) -> list[Waiting]:
        return [item for item in self.everything if self.run in ("", item.run)]

    @property
    def yours(self) -> list[Waiting]:
        return [item for item in self.chosen if item.is_yours]

    @property
    def others(self) -> list[Waiting]:
        return [item for item in self.chosen if not item.is_yours]

    @property
    def total_yours(self) -> int:
        """Of those that wait for the viewer, in any run."""
        return sum(item.is_yours for item in self.everything)

    @property
    def runs(self) -> Counter[str]:
        return Counter(item.run for item in self.everything)

    def following(self, question: str) -> list[str]:
        """The ids of the viewer's other questions, going on from this one and round to the first."""
        items = self.chosen
        place = next((number for number, item in enumerate(items) if item.pending.id == question), 0)
        onward = (item for item in (*items[place:], *items[:place]) if item.is_yours)
        return [item.pending.id for item in onward if item.pending.id != question]


class Questions:
    """To read a question from a server takes a request, so only the pages that list them all read them all again."""

    def __init__(self, backend: Backend, rights: Rights, key_id: str) -> None:
        self._backend, self._rights, self._key_id = backend, rights, key_id
        self._last_read: dict[str, Waiting | None] = {}

    def inbox(self, run: str = "") -> Inbox:
        everything = [self.waiting(pending) for pending in list_pending(self._backend)]
        self._last_read = {item.pending.id: item for item in everything}
        return Inbox(everything, run)

    def glance(self, run: str = "", *, read_run: bool = False) -> Inbox:
        """Those that are unanswered now, each as it was last read: enough for a count, and for what comes next."""
        known, found = self._last_read, {}
        for row in self._backend.rows(Query(verdict="ask", waiting_at=self._backend.now())):
            is_known = row.id.hex() in known and not (read_run and row.run == run)
            found[row.id.hex()] = known[row.id.hex()] if is_known else self.read(row)
        inbox = Inbox(list(filter(None, found.values())), run)
        self._last_read = found
        return inbox

    def read(self, question: Row) -> Waiting | None:
        """None once it no longer waits."""
        pending = describe_pending(self._backend, question)
        self._last_read[question.id.hex()] = waiting = self.waiting(pending) if pending else None
        return waiting

    def first_waiting(self, ids: list[str]) -> str | None:
        """The first of these that is still the viewer's to answer."""
        for question in ids:
            if (waiting := self.read(self._backend.find(question))) and waiting.is_yours:
                return question
        return None

    def unused(self, question: Row) -> Waiting | None:
        """None unless it is approved and has yet to run."""
        pending = describe_pending(self._backend, question, approved=True)
        return self.waiting(pending) if pending else None

    def waiting(self, pending: Pending) -> Waiting:
        def has_approved(state: State) -> bool:
            question = state.question(pending.agent, bytes.fromhex(pending.id), self._backend.now())
            return question is not None and self._key_id in question.approvers

        approved = bool(pending.approvals) and self._backend.inspect(pending.agent, has_approved)
        return Waiting(pending, self._rights.may_answer(pending.id, "approved"), approved)
