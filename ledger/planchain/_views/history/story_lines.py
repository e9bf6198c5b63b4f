"""One run for a terminal: its lineage as a tree, then what happened, then its limits."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from planchain_verifier.explain import moment, printable

from .answers import Answers
from .entries import ERASED, SHORT_ID, Words, counted, shortened
from .lineage import Node, Term, tree
from .story import Story
from .terminal import VERDICT_STYLES, Line
from .timeline import Moment

CALLS_SHOWN = 15

_SIGNS = {
    "dropped": ("- dropped ", "red"),
    "narrows": ("+ ", "green"),
    "restricts": ("! ", "yellow"),
    "widens": ("+ wanted ", "red"),
    "unprovable": ("? ", "red"),
    "grants": ("+ ", "magenta"),
    "keeps": ("= ", "dim"),
}
_MARKS = {"hearing": "»", "task": "◆", "request": "?", "reanchor": "▲", "close": "■", "revocation": "■"}
_CALL_MARKS = {"allow": "✓", "ask": "?", "deny": "✗", "observed": "!"}


def story_lines(story: Story, now: int) -> Iterator[Line]:
    calls, observed = story.calls, f", {story.observed} run only because it observes" * bool(story.observed)
    yield [(story.run, "bold"), f"  {story.state(now)}  ", (f"started {moment(story.root.stamp.time)}", "dim")]
    allowed = calls["allow"] - story.observed
    yield [
        f"{counted(calls.total(), 'call')}: {allowed} allowed, {calls['ask']} asked, {calls['deny']} denied{observed}"
    ]
    if story.origin:
        yield [story.origin]
    if story.parameters:
        yield _led("parameters: ", ", ".join(story.parameters))
    for section in (_lineage(story, now), _events(story, now), _meters(story)):
        if lines := list(section):
            yield []
            yield from lines


def _lineage(story: Story, now: int) -> Iterator[Line]:
    for node, rails, first, last in tree(story.nodes):
        above = "".join("│  " if goes_on else "   " for goes_on in rails)
        lead = above[:-3] + ("├──" if rails[-1] else "└──") if first and rails else above
        heading, *lines = _node(node, now, f" to {node.agent}" if first and rails else "")
        for later, terms in story.narrowings(node):
            lines.append([(f"since narrowed by the refinement {later.entry.id[:SHORT_ID]} of {later.agent}:", "cyan")])
            lines += (["  ", *line] for line in _terms(terms))
        yield [(lead, "dim"), *heading]
        yield from ([(above + ("    " if last else "│   "), "dim"), *line] for line in lines)


def _events(story: Story, now: int) -> Iterator[Line]:
    number = 0
    for event in story.events():
        if isinstance(event, Node):
            heading, *lines = _node(event, now, f" for {event.agent}" * (event.agent != story.run))
        else:
            if skipped := event.number - number - 1:
                yield [(f"… {counted(skipped, 'call')}; `planchain log` prints them", "dim")]
            heading, *lines = _call(event, story, now)
            number = event.number
        yield heading
        yield from (["    ", *line] for line in lines)


def _meters(story: Story) -> Iterator[Line]:
    for meter in story.meters():
        yield [f"{meter.name}: {meter.reading}", (f"  {meter.agent}", "dim")]


def _node(node: Node, now: int, whose: str) -> Iterator[Line]:
    entry = node.entry
    mark = "✗" if node.refused else _MARKS.get(entry.record.kind, "●")
    title, *more = Words(shortened(node.title, 600)).lines
    name = (f"{mark} {node.name}{whose}", "red" if node.refused else "cyan")
    yield [name, (f": {title}" if title else "", "bold"), (f"  {entry.id[:SHORT_ID]}", "dim")]
    yield from (_led("│ ", line) for line in more)
    if node.signer:
        yield [(f"signed by {node.signer}", "dim")]
    if node.refused:
        yield [(f"{entry.stamp.code}: ", "red"), node.refusal or ""]
    yield from _terms(node.terms, signed=entry.record.kind not in ("plan", "task"))
    yield from _why(f"({ERASED})" if entry.lacks_detail and entry.record.kind not in ("hearing", "task") else entry.why)
    yield from _answers(node.answers, now) if node.answers else ()


def _call(call: Moment, story: Story, now: int) -> Iterator[Line]:
    style, who = VERDICT_STYLES.get(call.verdict, "red"), f" ({call.agent})" * (call.agent != story.run)
    outcome = "".join(f"  {note}" for note in (call.placement, call.outcome) if note)
    name = (f"{_CALL_MARKS[call.verdict]} {call.label}{who}", style)
    yield [name, f"  {call.call}", (f"{outcome}  {call.id[:SHORT_ID]}", "dim")]
    for effect in call.refused:
        yield [(effect, "bold")]
    if call.cause:
        yield [call.cause]
    yield from (_led(f"{label.lower()}: ", ", ".join(paths)) for label, paths in call.changed.items())
    yield from _why(call.why)
    yield from (_led("evidence: ", item) for item in call.evidence)
    yield from _answers(call.answers, now) if call.answers and call.asks_first else ()


def _led(lead: str, text: str) -> Line:
    return [(lead, "dim"), text]


def _terms(terms: Sequence[Term], *, signed: bool = True) -> Iterator[Line]:
    for (effect, key), group in groupby(terms, lambda term: term[:2]):
        sign, style = _SIGNS[effect] if signed else ("", "")
        texts = [term.text for term in group]
        for text in texts if effect == "grants" else [", ".join(texts)]:
            yield [(sign + (f"{key}: " if key else ""), style), (text, "dim" if style == "dim" else "")]


def _why(why: str | None) -> Iterator[Line]:
    for position, line in enumerate(Words(shortened(why, 600)).lines if why else ()):
        yield [("│ " if position else "why (unverified): ", "dim"), (printable(line, 600), "italic")]


def _answers(answers: Answers, now: int) -> Iterator[Line]:
    yield [(answers.status(now).text, "yellow")]
    for answer in answers.given:
        yield from (_led("│ " * bool(position), line) for position, line in enumerate(answer.sentence(600).lines))
