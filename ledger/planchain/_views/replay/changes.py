"""The verdicts that a candidate plan would change, grouped by the rule that changes them."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from planchain._views.history.entries import LogEntry, timestamp
from planchain_verifier.explain import cause, printable

from .candidate import Candidate
from .shadow import Judged

MAX_GROUPS = 1000  # agents choose the names of tools, so there is no other bound

_LIFTED = {
    "over_limit": "a limit now has room",
    "out_of_order": "an order no longer holds it back",
    "closed": "a step is no longer closed",
    "expired": "the run now has time left",
    "no_task": "it no longer needs a task",
    "off_task": "it is no longer held to the task",
}


class Change(NamedTuple):
    """One call. It holds no argument in full, so its size is bounded."""

    entry: int
    id: str
    time: int
    agent: str
    call: str
    cause: str | None

    def plain(self) -> dict[str, Any]:
        return self._asdict() | {"time": timestamp(self.time)}


@dataclass
class Group:
    rule: str
    was: str
    now: str
    code: str
    count: int = 0
    calls: list[Change] = field(default_factory=list)  # the first few

    def plain(self) -> dict[str, Any]:
        return vars(self) | {"calls": [change.plain() for change in self.calls]}


class Changes:
    """Keeps the first `keep` calls of each group."""

    def __init__(self, candidate: Candidate, keep: int) -> None:
        self._candidate, self._keep = candidate, keep
        self._groups: dict[tuple[str, str, str, str], Group] = {}
        self.runs = self.other_runs = self.judged = self.wider_children = 0
        self.unjudged: Counter[str] = Counter()

    @property
    def groups(self) -> list[Group]:
        return sorted(self._groups.values(), key=lambda group: -group.count)

    @property
    def changed(self) -> int:
        return sum(group.count for group in self._groups.values())

    def add(self, entry: LogEntry, judged: Judged) -> None:
        self.judged += 1
        if judged.verdict == entry.stamp.verdict:
            return
        key = (self._rule(entry, judged), entry.stamp.verdict, judged.verdict, judged.code)
        if key not in self._groups and len(self._groups) >= MAX_GROUPS:
            key = ("other rules", *key[1:])
        group = self._groups.setdefault(key, Group(*key))
        group.count += 1
        if len(group.calls) < self._keep:
            why = cause(judged.finding) if judged.finding and judged.verdict != "allow" else None
            stamp = entry.stamp
            group.calls.append(Change(stamp.index, entry.id, stamp.time, entry.record.agent, entry.summary(), why))

    def add_unjudged(self, why: str) -> None:
        self.unjudged[why if why in self.unjudged or len(self.unjudged) < MAX_GROUPS else "other causes"] += 1

    def plain(self) -> dict[str, Any]:
        return {
            "runs": self.runs,
            "other_runs": self.other_runs,
            "judged": self.judged,
            "changed": self.changed,
            "changes": [group.plain() for group in self.groups],
            "unjudged": [{"why": why, "count": count} for why, count in self.unjudged.most_common()],
            "wider_children": self.wider_children,
        }

    def _rule(self, entry: LogEntry, judged: Judged) -> str:
        """In words that hold no value of one run, so that the same rule makes one group."""
        finding, quote = judged.finding, self._candidate.quote
        if judged.verdict == "allow" or finding is None:
            if lifted := _LIFTED.get(entry.stamp.code):
                return lifted
            return quote(judged.allowed_by) if judged.allowed_by else "nothing stops it now"
        if finding.task:
            return "it is outside the declared task"
        if finding.plan and finding.plan.parent:
            return "a refinement or delegation of the run"
        if line := finding.rule.line if finding.rule else finding.step.step.line if finding.step else None:
            return quote(line)
        if finding.subject is None or finding.plan is None:
            return cause(finding)
        if finding.code == "no_task":
            return "`task` covers it, and none was declared"
        if finding.subject.kind != "call":
            return f"no `{finding.subject.kind}` pattern allows it"
        lines = [call.rule.line for call in finding.plan.allow.calls.for_tool(finding.subject.tool) if call.rule.line]
        return f"it does not fit {quote(lines[0])}" if lines else f"nothing allows `{printable(finding.subject.tool)}`"
