"""Histories as lines for a terminal. A line is a list of parts, each a text and its style; the caller escapes them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from rich.cells import cell_len

from planchain._approvals.pending import Pending
from planchain._approvals.people import People
from planchain_verifier.explain import flow, moment, printable

from .entries import SHORT_ID, LogEntry, Words, counted, dollars, span
from .explanation import Explanation
from .report import Report, Totals, shares
from .story import Story

Line: TypeAlias = list[str | tuple[str, str]]

VERDICT_STYLES = {"allow": "green", "ask": "yellow", "deny": "red"}


def log_line(entry: LogEntry, people: People) -> Line:
    record, stamp = entry.record, entry.stamp
    is_call = record.kind == "action"
    word, style = (stamp.verdict, VERDICT_STYLES[stamp.verdict]) if is_call else (record.kind, "cyan")
    if stamp.observed:
        note = f"  [observed: {stamp.observed}]"
    else:
        note = f"  [{'refused: ' * (not is_call)}{stamp.code}]" if stamp.verdict == "deny" else ""
    # Any part of a shell line may be the one that was not allowed.
    is_refused_line = is_call and (stamp.verdict != "allow" or stamp.observed) and entry.runs_commands
    return [
        (f"{moment(stamp.time)}  {entry.id[:SHORT_ID]}  ", "dim"),
        (f"{word:<10}", style),
        (f"  {record.agent}  ", "bold"),
        entry.summary(4000 if is_refused_line else 160),
        (_signature(entry, people), "dim"),
        (note, "red"),
    ]


def _signature(entry: LogEntry, people: People) -> str:
    """Who gave an answer, and who else signed if they have a name."""
    signer = entry.signed.signer
    if entry.record.kind not in ("approval", "reanchor") and not people.name(signer):
        return ""
    return f"  by {people.label(signer)}" + (f" for {flow(entry.by, 200)}" if entry.by else "")


def explanation_lines(explanation: Explanation) -> Iterator[Line]:
    entry = explanation.entry
    yield [(f"{entry.record.kind} {entry.id}", "bold")]
    yield [(f"entry {entry.stamp.index}, for {entry.record.agent}, at {moment(entry.stamp.time)}", "dim")]
    yield []
    styles = {"Verdict": VERDICT_STYLES[entry.stamp.verdict], "Disputed": "bold red"}
    yield from labelled(explanation.facts(), styles=styles)


def pending_lines(item: Pending, *, whole: bool = False) -> Iterator[Line]:
    """Values are cut in a list, and `whole` before a signature."""
    limit = 2**26 if whole else 200
    standing = "approved" if item.approvals >= item.quorum else "waiting"
    until = f"{item.lapses:%Y-%m-%d %H:%M} UTC"
    yield [(item.id[:SHORT_ID], "bold yellow"), f"  {item.kind} by {item.agent}, {standing} until {until}"]
    facts: dict[str, Sequence[str]] = {
        "Call": [] if item.tool is None else [item.tool],
        "Arguments": [f"{flow(name, limit)}: {flow(value, limit)}" for name, value in (item.args or {}).items()],
        "Directory": [item.directory] if item.directory else [],
        "Effects": [printable(effect, limit) for effect in item.effects],
        "Would": item.changes or (["change nothing"] if item.kind == "request" else []),
        "Rule": [item.rule] if item.rule else [],
        "Warning": [f"It would be denied even if you approved it. {item.denial}"] if item.denial else [],
        "Lineage": [" → ".join(dict.fromkeys(item.lineage))],
        "Spent": item.spent,
        "Owner": [item.owner] if item.owner else [],
        "Approvers": item.approvers,
        "Approvals": [f"{item.approvals} of {item.quorum}"] * (item.quorum > 1) + [*item.approved_by],
        "Reason": [Words(f"(the agent's words, unverified) {item.why[:limit]}")] if item.why else [],
    }
    yield from labelled(facts, "  ")


def labelled(facts: Mapping[str, Sequence[str]], indent: str = "", styles: Mapping[str, str] = {}) -> Iterator[Line]:
    for label, lines in facts.items():
        for position, line in enumerate(lines):
            first, *rest = line.lines if isinstance(line, Words) else [line]
            yield [(f"{indent}{'' if position else label:<11}", "dim"), (first, styles.get(label, ""))]
            for more in rest:
                yield [(f"{indent}{'':<11}│ ", "dim"), more]


def report_lines(report: Report) -> Iterator[Line]:
    groups = [
        (f"{task or '(no task class)'} · {model or '(no model)'}", totals) for (task, model), totals in report.groups
    ]
    if len(groups) != 1:
        groups.append(("All", report.total))
    for position, (title, totals) in enumerate(groups):
        if position:
            yield []
        yield [(printable(title, 300), "bold")]
        yield from labelled({label: [value] for label, value in _totals(totals)}, "  ")
    for limit in report.shared.by_name.values():
        yield []
        yield [(f"Shared limit {limit.name}", "bold")]
        facts = {"allows": limit.terms, "charged": [limit.charged], "no room": [counted(limit.full, "call")]}
        yield from labelled(facts, "  ")


def _totals(totals: Totals) -> Iterator[tuple[str, str]]:
    calls = totals.calls
    yield "runs", f"{totals.runs:,}{_shares(totals.dispositions)}"
    yield (
        "calls",
        f"{calls.total():,}{_shares(Counter(allowed=calls['allow'], asked=calls['ask'], denied=calls['deny']))}",
    )
    yield "denials", f"{calls['deny']:,}{_shares(totals.denials)}"
    if totals.observed:
        yield "observed", f"{totals.observed:,} allowed only because their run observes"
    if totals.strayed:
        yield "strayed", f"{counted(totals.strayed, 'command')} changed files that were not allowed"
    yield "widenings", f"{totals.widenings:,} refused"
    wait = totals.waits.percentile(50)
    yield (
        "questions",
        f"{totals.questions:,}{_shares(totals.answers)}" + ("" if wait is None else f"; median wait {span(wait)}"),
    )
    yield "spend", f"{totals.tokens:,} tokens, {dollars(totals.usd)}"
    median, high = totals.latency.percentile(50), totals.latency.percentile(95)
    yield "latency", "no outcomes" if median is None or high is None else f"median {span(median)}, p95 {span(high)}"


def _shares(counts: Counter[str]) -> str:
    return f" ({listed})" if (listed := shares(counts)) else ""


def run_rows(stories: list[Story], now: int) -> Iterator[list[str]]:
    yield ["run", "started", "status", "allowed", "asked", "denied", "widenings", "goal"]
    for story in stories:
        counts = (*(story.calls[verdict] for verdict in ("allow", "ask", "deny")), story.widenings)
        started, goal = moment(story.root.stamp.time), printable(story.goal, 80)
        yield [story.run, started, story.state(now), *map(str, counts), goal]


def table_lines(rows: list[list[str]]) -> Iterator[Line]:
    """The first row is the heading. Nothing is cut to fit a terminal, so every id can be copied."""
    cells = [[printable(cell, 300) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        line = "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        yield [(line.rstrip(), "" if number else "dim")]
