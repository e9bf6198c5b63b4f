"""A replay's result as lines for a terminal."""

from collections.abc import Iterator

from planchain._views.history.entries import SHORT_ID, counted
from planchain._views.history.terminal import VERDICT_STYLES, Line
from planchain_verifier.explain import moment

from .changes import Changes


def replay_lines(changes: Changes) -> Iterator[Line]:
    for group in changes.groups:
        verdicts = (f"{group.was} → {group.now}", f"bold {VERDICT_STYLES[group.now]}")
        yield [verdicts, f"  {counted(group.count, 'call')}: ", (group.rule, "bold")]
        for call in group.calls:
            yield [(f"  {moment(call.time)}  {call.id[:SHORT_ID]}  ", "dim"), f"{call.agent}  {call.call}"]
        if (more := group.count - len(group.calls)) and group.calls:
            yield [(f"  and {more:,} more; --each lists more", "dim")]
        yield []
    if changes.judged:
        calls = f"{counted(changes.judged, 'call')} judged in {counted(changes.runs, 'run')}"
        yield [f"Of {calls}, {format(changes.changed, ',') if changes.changed else 'none'} would change."]
    else:
        yield ["No call was judged."]
    for why, count in changes.unjudged.most_common():
        yield [("Not judged: ", "yellow"), f"{counted(count, 'call')}, because {why}."]
    if changes.other_runs:
        yield [f"Left out: {counted(changes.other_runs, 'run')} of other plans. `--plan '*'` takes them all."]
    if changes.wider_children:
        children = counted(changes.wider_children, "child plan")
        yield [f"{children} allowed more than the candidate. One that does not inherit those rules would be refused."]
