"""The report as one file that needs nothing else: no script, no font, no request."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from planchain._errors import PlanchainError
from planchain._files import write_whole
from planchain._scratch import Scratch
from planchain._views.history.entries import LogEntry
from planchain._views.history.report import Labels, Report
from planchain._views.history.sources import ExportSource
from planchain._views.history.story import Story
from planchain._writer.stores import Query
from planchain_verifier.log import Invalid

from . import drawing
from .choosing import Choice
from .rendering import asset, content_policy, environment


class Coverage:
    """Of all the entries that were read, whichever of them the page shows."""

    def __init__(self) -> None:
        self.entries = self.erased = 0
        self.first: LogEntry | None = None
        self.last: LogEntry | None = None

    def over(self, entries: Iterable[LogEntry]) -> Iterator[LogEntry]:
        for entry in entries:
            self.entries += 1
            self.erased += entry.lacks_detail
            self.first, self.last = self.first or entry, entry
            yield entry


def write_report(path: Path, source: ExportSource, query: Query, labels: Labels) -> Report:
    """Whatever is wrong with the export, a page is written: an older one would go on saying that all is well."""
    while True:
        try:
            with Scratch() as scratch:
                report, page = _draw(source, query, labels, scratch)
            break
        except Invalid as fault:  # with no audit, damage is met only in the reading
            source.fail(fault)
    try:
        write_whole(path, [page])
    except OSError as error:
        raise PlanchainError(f"cannot write {path}: {error.strerror}") from None
    return report


def _draw(source: ExportSource, query: Query, labels: Labels, scratch: Scratch) -> tuple[Report, bytes]:
    coverage = Coverage()
    report = Report(coverage.over(source.entries(Query())), query, labels, scratch)
    faulty = source.at_fault()
    near = faulty or (coverage.last if source.assurance.fault else None)
    choice = Choice(report, first=(fault_run := near.record.run if near else None))
    values = {
        "assurance": source.assurance,
        "one_run": source.run,
        "query": query,
        "wanted": labels,
        "now": source.now(),
        "coverage": coverage,
        "faulty": faulty,
        "fault_run": fault_run,
        "report": report,
        "choice": choice,
    }
    stories: dict[str, Story | None] = dict.fromkeys((*choice.runs, *choice.issued))
    for entry in source.entries(Query()):
        if (run := entry.record.run) in stories:
            story = stories[run] = stories[run] or Story(entry, source.trust, drawing.CALLS, scratch)
            story.add(entry)
        for story in filter(None, stories.values()) if entry.record.kind == "revocation" else ():
            story.overhear(entry)
    return report, _page([story for story in stories.values() if story], values)


def _page(stories: list[Story], values: dict[str, Any]) -> bytes:
    """A run that would take the page past its limit keeps only its heading, and those after it are still drawn."""
    pages, choice = environment(), values["choice"]
    filters = drawing.filters(labels for labels, _ in choice.rows.values())
    style = asset(__package__, "page.css") + asset(__package__, "report.css") + drawing.filter_rules(filters)
    values |= {"stories": stories, "filters": filters, "style": style}
    values["policy"] = content_policy(style, "form-action 'none'")
    outline, draw = pages.get_template("report.html"), pages.get_template("parts.html").make_module(values).run_body  # type: ignore[attr-defined]
    while (used := len(outline.render(values, bodies={}).encode())) > drawing.PAGE_BYTES / 2 and len(choice.rows) > 1:
        choice.halve()
    room, bodies = drawing.PAGE_BYTES - used, {}
    for story in stories:
        if (size := len((body := draw(story)).encode())) <= room:
            bodies[story.run], room = body, room - size
    return outline.render(values, bodies=bodies).encode()
