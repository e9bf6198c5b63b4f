"""The questions that wait, as one viewer sees them."""

from collections import Counter
from typing import NamedTuple

from planchain._approvals.pending import Pending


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

    def after(self, question: str) -> str | None:
        """The id of the viewer's next question. From the last it goes round to the first."""
        items = self.chosen
        place = next((n for n, item in enumerate(items) if item.pending.id == question), None)
        onward = items if place is None else (*items[place + 1 :], *items[:place])
        return next((item.pending.id for item in onward if item.is_yours), None)
