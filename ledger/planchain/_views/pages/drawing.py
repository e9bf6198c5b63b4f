"""The geometry of a run's pictures, and the limits that keep a page small however long the run."""

from collections import Counter
from itertools import groupby
from typing import NamedTuple

from planchain._views.history.lineage import Node, Placed, Term, tree
from planchain._views.history.story import Story

PAGE_BYTES = 10_000_000  # of a report, whatever its runs hold
RUNS = 50  # drawn in a report, and listed in the console
GROUPS = 200  # of task class and model
CALLS = 100  # the latest of a run, and as many again that were refused or asked about
RECORDS = 100  # of a lineage
PATTERNS = 40  # of one kind in one record
METERS = 50
LANES, COLUMNS, RAILS = 12, 60, 5

_SEVERITY = ("allow", "observed", "ask", "deny")
_WORDS = {"allow": "allowed", "observed": "only observed", "ask": "asked", "deny": "denied"}


class Mark(NamedTuple):
    x: float  # percent
    verdict: str
    title: str


class Lane(NamedTuple):
    agent: str
    marks: list[Mark]


def lanes(story: Story) -> list[Lane]:
    """Every call, in order. Where several share a column the worst is drawn, so no refusal is hidden."""
    total, columns = len(story.marks), min(COLUMNS, len(story.marks))
    agents = list(dict.fromkeys(agent for agent, _ in story.marks))
    own = agents if len(agents) <= LANES else agents[: LANES - 1]
    names = {agent: agent.partition("/")[2] or agent for agent in own}
    cells: dict[str | None, dict[int, Counter[str]]] = {}
    for position, (agent, verdict) in enumerate(story.marks):
        lane = cells.setdefault(agent if agent in names else None, {})
        lane.setdefault(position * columns // total, Counter())[verdict] += 1
    drawn = []
    for key, lane in cells.items():
        marks = [
            Mark(
                round(100 * (column + 0.5) / columns, 2),
                max(counts, key=_SEVERITY.index),
                ", ".join(f"{count:,} {_WORDS[verdict]}" for verdict, count in counts.items()),
            )
            for column, counts in lane.items()
        ]
        name = names[key] if key else f"{len(agents) - len(own):,} others"
        drawn.append(Lane(name, sorted(marks, key=lambda mark: _SEVERITY.index(mark.verdict))))
    return drawn


def lineage(story: Story) -> list[Placed]:
    """In a long one, refused records and what leads to them come first, then the earliest."""
    began = {node.agent: node for node in reversed(story.nodes)}
    chosen: set[int] = set()
    for node in sorted(story.nodes, key=lambda node: not node.refused):
        names = node.agent.split("/")
        path = (began["/".join(names[:depth])] for depth in range(1, len(names) + 1))
        if len(more := chosen | {id(node), *map(id, path)}) <= RECORDS:
            chosen = more
    return list(tree([node for node in story.nodes if id(node) in chosen]))


def rows(node: Node) -> list[tuple[str, list[Term]]]:
    """A record's terms under short labels: `write`, `deny shell`."""
    return [
        (
            key.removeprefix("allow.").replace(".", " ") or ("asks to" if node.name == "request" else "grants"),
            list(terms),
        )
        for key, terms in groupby(node.terms, lambda term: term.key)
    ]


def fullness(used: float, limit: float) -> int:
    """In percent. A little is shown as a little, never as nothing."""
    return 100 if used >= limit else max(int(100 * used / limit), used > 0)
