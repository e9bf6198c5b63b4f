"""The report as one file that needs nothing else: no script, no font, no request."""

from collections.abc import Iterator
from pathlib import Path

from planchain._errors import PlanchainError
from planchain._files import write_whole
from planchain._views.history.entries import LogEntry
from planchain._views.history.report import Report
from planchain._views.history.sources import Source
from planchain._views.history.story import Story
from planchain._writer.stores import Query

from . import drawing
from .rendering import asset, content_policy, environment


def write_report(path: Path, source: Source, query: Query) -> Report:
    roots = source.newest(query._replace(kinds=("plan",)), drawing.RUNS)
    stories = {root.record.run: Story(root, drawing.CALLS) for root in reversed(roots)}

    def told() -> Iterator[LogEntry]:
        for entry in source.entries(query._replace(until=None)):
            if story := stories.get(entry.record.run):
                story.add(entry)
            yield entry

    report = Report(told(), query.until)
    page = _page(list(stories.values()), assurance=source.assurance, query=query, now=source.now(), report=report)
    try:
        write_whole(path, [page])
    except OSError as error:
        raise PlanchainError(f"cannot write {path}: {error.strerror}") from None
    return report


def _page(stories: list[Story], **values: object) -> bytes:
    """A run that would take the page past its limit keeps only its heading, and those after it are still drawn."""
    pages, style = environment(), asset(__package__, "page.css")
    values |= {"stories": stories, "style": style, "policy": content_policy(style, "form-action 'none'")}
    outline, draw = pages.get_template("report.html"), pages.get_template("parts.html").module.run_body  # type: ignore[attr-defined]
    room, bodies = drawing.PAGE_BYTES - len(outline.render(values, bodies={}).encode()), {}
    for story in stories:
        if (size := len((body := draw(story)).encode())) <= room:
            bodies[story.run], room = body, room - size
    return outline.render(values, bodies=bodies).encode()
