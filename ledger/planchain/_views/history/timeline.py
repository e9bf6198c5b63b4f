"""A run's calls in bounded room: the latest, and some of every kind that went wrong."""

from collections import Counter, deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, cast

from planchain_schemas.details import Source
from planchain_schemas.records import Outcome
from planchain_verifier.explain import cause, describe_effect, nearest_allowed, printable
from planchain_verifier.rules import Finding, Lineage

from .answers import Answers
from .entries import SHORT_ID, LogEntry, changed_files, cited, ending, first_few, placement, shortened, timestamp
from .lineage import Node

LANES, COLUMNS = 12, 60

_EFFECTS, _CITED, _CHANGED = 5, 10, 10
# What went wrong, the gravest first. Any other code comes after these.
CODES = {
    "denied": "hit a deny rule",
    "off_task": "left the task",
    "out_of_scope": "outside the plan",
    "rejected": "rejected by a person",
    "over_limit": "over a limit",
    "out_of_order": "out of order",
    "closed": "its step had closed",
    "no_task": "no task declared",
    "revoked": "after a stop",
    "expired": "out of time",
    "unreadable": "unreadable",
    "too_large": "too large",
    "superseded": "under an old plan",
    "needs_approval": "needs approval",
}


def gravity(code: str) -> int:
    """0 is the gravest."""
    return list(CODES).index(code) if code in CODES else len(CODES)


def refused_effects(finding: Finding, workspace: str, limit: int) -> list[str]:
    """What was refused or asked about, where that is less than the whole call."""
    subjects = (reason.subject for reason in (finding, *finding.also))
    return list(dict.fromkeys(describe_effect(it, workspace, limit) for it in subjects if it and it.kind != "call"))


def reasons(finding: Finding) -> list[str]:
    """The rule that decided. Where it is the lack of one, what the plan has instead."""
    is_unlisted = finding.code == "out_of_scope" or finding.asks == b"otherwise"
    return [cause(finding), *filter(None, [nearest_allowed(finding) if is_unlisted else ""])]


@dataclass(slots=True)
class Moment:
    """One call. It holds no argument in full, so its size is bounded."""

    number: int  # among the run's calls
    index: int
    id: str
    time: int
    agent: str
    verdict: str  # or `observed`: it ran only because the run observes
    code: str
    call: str
    why: str | None
    turn: tuple[Node, ...]  # what the user had last said, and the tasks that it was under
    evidence: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    cause: str | None = None
    placement: str | None = None
    off_task: bool = False
    answers: Answers | None = None
    outcome: str | None = None
    changed: dict[str, list[str]] = field(default_factory=dict)  # see `changed_files`
    strayed: bool = False

    @property
    def label(self) -> str:
        trouble = CODES["off_task"] if self.off_task else CODES.get(self.code, self.code)
        if self.verdict == "observed":
            return f"ran only because the run observes: {trouble}"
        if self.verdict == "ask":
            return ("asked" if self.asks_first else "asked again") + f": {trouble}" * self.off_task
        if self.verdict == "deny":
            return f"denied: {trouble}"
        allowed = "allowed with approval" if self.answers else "allowed"
        return allowed + ", but changed files that were not" * self.strayed

    @property
    def asks_first(self) -> bool:
        return self.answers is not None and self.answers.id.hex() == self.id

    @property
    def approvers(self) -> list[str]:
        given = self.answers.given if self.answers and self.verdict == "allow" else []
        last = {answer.who: answer.verb for answer in given if answer.entry.stamp.verdict == "allow"}
        return [who for who, verb in last.items() if verb == "approved"]

    def plain(self, now: int) -> dict[str, Any]:
        names: tuple[str, ...] = ("id", "agent", "verdict", "code", "call", "refused", "cause", "why", "evidence")
        names += ("placement", "outcome", "changed")
        status = self.answers and self.answers.status(now).text
        fields = {"entry": self.index, "time": timestamp(self.time), "kind": "action", "answer": status}
        return {
            name: value for name, value in (fields | {name: getattr(self, name) for name in names}).items() if value
        }


class Timeline:
    """Keeps the last `keep` calls, and `keep` more that were not simply allowed."""

    def __init__(self, keep: int) -> None:
        self.keep, self.total = keep, 0
        self.width = 1  # calls in each column
        self.lanes: dict[str | None, Counter[tuple[int, str]]] = {}  # by agent, then by column and verdict
        self._latest: dict[str, Moment] = {}
        self._notable: dict[str, Moment] = {}
        self._kinds: dict[tuple[int, Hashable], deque[Moment]] = {}

    def add(self, entry: LogEntry, turn: tuple[Node, ...], finding: Finding | None, lineage: Lineage) -> Moment:
        stamp, detail = entry.stamp, entry.details.detail
        verdict, code = "observed" if stamp.observed else stamp.verdict, stamp.observed or stamp.code
        self._count(entry.record.agent, verdict)
        why = entry.why and shortened(entry.why, 600)
        moment = Moment(
            self.total, stamp.index, entry.id, stamp.time, entry.record.agent, verdict, code, entry.summary(), why, turn
        )
        moment.evidence = first_few([self._cited(item) for item in (detail.evidence if detail else ())], _CITED)
        moment.placement = placement(entry, lineage)
        if finding:
            moment.refused = first_few(refused_effects(finding, lineage.root.workspace, 400), _EFFECTS)
            moment.off_task = finding.task is not None
            is_told = moment.off_task and finding.code != "rejected"  # the user's words already stand above it
            moment.cause = " ".join(reasons(finding._replace(note="") if is_told else finding))
        self._latest[moment.id] = moment
        if len(self._latest) > self.keep:
            del self._latest[next(iter(self._latest))]
        if verdict != "allow" or stamp.question:
            rule = finding and (finding.rule.identity() if finding.rule else finding.step and finding.step.key)
            self._note(moment, "off_task" if moment.off_task else code, (verdict, rule, stamp.question is None))
        return moment

    def finish(self, moment: Moment, outcome: LogEntry, workspace: str) -> None:
        moment.outcome = ending(cast("Outcome", outcome.record))
        moment.changed, moment.strayed = changed_files(outcome, workspace, _CHANGED), bool(outcome.stamp.strays)
        if moment.strayed:
            self._note(moment, "denied", "strayed")

    def _note(self, moment: Moment, code: str, kind: Hashable) -> None:
        """Keep it. The commonest kind of trouble makes room, so that routine refusals push out no rare one."""
        if moment.id in self._notable:
            return
        self._notable[moment.id] = moment
        self._kinds.setdefault((gravity(code), kind), deque()).append(moment)
        if len(self._notable) > self.keep:
            commonest = max(self._kinds, key=lambda key: (len(self._kinds[key]), key[0]))
            moments = self._kinds[commonest]
            del self._notable[moments[oldest := int(len(moments) > 1)].id], moments[oldest]  # the very first stays
            if not moments:
                del self._kinds[commonest]

    def get(self, record_id: bytes) -> Moment | None:
        return self._latest.get(record_id.hex()) or self._notable.get(record_id.hex())

    def moments(self) -> list[Moment]:
        return sorted((self._notable | self._latest).values(), key=lambda moment: moment.number)

    def _cited(self, item: bytes | Source) -> str:
        if not isinstance(item, bytes):
            return printable(cited(item), 300)
        moment = self.get(item)
        return f"{moment.call} ({item.hex()[:SHORT_ID]})" if moment else f"the entry {item.hex()[:SHORT_ID]}"

    def _count(self, agent: str, verdict: str) -> None:
        if self.total == COLUMNS * self.width:
            self.width *= 2
            for name, counts in self.lanes.items():
                self.lanes[name] = merged = Counter[tuple[int, str]]()
                for (column, counted), count in counts.items():
                    merged[column // 2, counted] += count
        lane = agent if agent in self.lanes or len(self.lanes) < LANES - 1 else None
        self.lanes.setdefault(lane, Counter())[self.total // self.width, verdict] += 1
        self.total += 1
