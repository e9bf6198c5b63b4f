"""The report as one file that needs nothing else: no script, no font, no request."""

from collections.abc import Iterator
from pathlib import Path

from .._errors import PlanchainError
from .._files import write_whole
from .._history.events import Event
from .._history.report import Report
from .._history.sources import Source
from .._history.story import Story
from .._stores import Query
from . import drawing
from .rendering import asset, content_policy, environment


def write_report(path: Path, source: Source, query: Query) -> Report:
    roots = source.newest(query._replace(kinds=("plan",)), drawing.RUNS)
    stories = {root.record.run: Story(root, drawing.CALLS) for root in reversed(roots)}

    def told() -> Iterator[Event]:
        for event in source.events(query._replace(until=None)):
            if story := stories.get(event.record.run):
                story.add(event)
            yield event

    report, style = Report(told(), query.until), asset(__package__, "page.css")
    page = (
        environment()
        .get_template("report.html")
        .render(
            style=style,
            policy=content_policy(style, "form-action 'none'"),
            assurance=source.assurance,
            query=query,
            now=source.now(),
            report=report,
            stories=list(stories.values()),
        )
    )
    try:
        write_whole(path, [page.encode()])
    except OSError as error:
        raise PlanchainError(f"cannot write {path}: {error.strerror}") from None
    return report
