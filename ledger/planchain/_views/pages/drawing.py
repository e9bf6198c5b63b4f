"""The geometry of a run's pictures, and the limits that keep a page small however long the run."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from markupsafe import Markup

from planchain._views.history.lineage import Placed, Term, tree
from planchain._views.history.report import Labels
from planchain._views.history.story import Story

PAGE_BYTES = 10_000_000  # of a report, whatever its runs hold
RUNS = 50  # drawn in a report, and listed in the console
ISSUED = 20  # plans that runs were started from
GROUPS = 200  # of task class and model
NAMED = 10  # runs behind one figure of one row
CALLS = 100  # the latest of a run, and as many again that went wrong
RECORDS = 100  # of a lineage
PATTERNS, CHANGES = 40, 400  # of one kind in one record: those that it keeps, and those that it drops or adds
METERS = 50
RAILS = 5
MARKS = 24  # calls that a lane can draw one by one

_WORDS = {
    "deny": "denied",
    "observed": "ran outside the plan",
    "ask": "asked",
    "allow": "allowed",
}  # from the bottom up
_LEAST_HEIGHT = 10  # percent: one refusal among thousands can still be seen


class Bar(NamedTuple):
    """In percent of its lane."""

    x: float
    width: float
    y: float
    height: float
    verdict: str
    title: str


def lanes(story: Story) -> Iterator[tuple[str, list[Bar]]]:
    """Every call, in order. Where several share a column, each verdict has its share of the height."""
    timeline = story.timeline
    width = 100 / -(-timeline.total // timeline.width)
    for agent, counts in timeline.lanes.items():
        columns: dict[int, Counter[str]] = {}
        for (column, verdict), count in counts.items():
            columns.setdefault(column, Counter())[verdict] = count
        bars = [bar for column, verdicts in columns.items() for bar in _stacked(column * width, width, verdicts)]
        yield (agent.partition("/")[2] or agent) if agent else "others", bars


def _stacked(x: float, width: float, counts: Counter[str]) -> Iterator[Bar]:
    heights = {
        verdict: max(_LEAST_HEIGHT, 100 * counts[verdict] / counts.total()) for verdict in _WORDS if counts[verdict]
    }
    heights[max(heights, key=heights.__getitem__)] -= sum(heights.values()) - 100
    title, y = ", ".join(f"{counts[verdict]:,} {_WORDS[verdict]}" for verdict in heights), 100.0
    for verdict, height in heights.items():
        y -= height
        yield Bar(round(x + 0.1 * width, 2), round(0.8 * width, 2), round(y, 1), round(height, 1), verdict, title)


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


def rows(terms: Sequence[Term], unnamed: str) -> Iterator[tuple[str, list[Term], dict[str, int]]]:
    """Terms under short labels, such as `write` or `deny shell`, and how many of each effect are left out."""
    for key, group in groupby(terms, lambda term: term.key):
        shown, seen, left_out = [], Counter[str](), Counter[str]()
        for term in group:
            seen[term.effect] += 1
            if seen[term.effect] <= (PATTERNS if term.effect == "keeps" else CHANGES):
                shown.append(term)
            else:
                left_out[term.effect] += 1
        yield key.removeprefix("allow.").replace(".", " ") or unnamed, shown, left_out


def fullness(used: float, limit: float) -> int:
    """In percent. A little is shown as a little, never as nothing."""
    return 100 if used >= limit else max(int(100 * used / limit), int(used > 0))


def filters(groups: Iterable[Labels]) -> list[dict[str | None, str]]:
    """For task classes and then for models: the name of a style for each. No one's text goes into the style sheet."""
    columns = zip(*groups, strict=True)
    return [
        {label: f"{prefix}-{number}" for number, label in enumerate(dict.fromkeys(labels))}
        for prefix, labels in zip(("class", "model"), columns, strict=False)
    ]


def filter_rules(filters: list[dict[str | None, str]]) -> Markup:
    rule = Markup('main:has([value="{0}"]:checked) .labelled:not(.{0}, :has(:target)) {{ display: none; }}\n')
    return Markup("@media screen {{\n{}}}\n").format(
        Markup().join(rule.format(name) for names in filters for name in names.values())
    )
