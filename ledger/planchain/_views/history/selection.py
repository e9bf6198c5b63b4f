"""Which entries `log` and `calls` print."""

import time
from collections.abc import Iterator
from typing import NamedTuple, get_args

from planchain._errors import PlanchainError
from planchain._writer.stores import Query
from planchain_schemas.records import Record

from .entries import LogEntry
from .sources import Source
from .times import read_period, read_time

POLL_SECONDS = 0.25

_VERDICTS = {"allow": "allow", "allowed": "allow", "ask": "ask", "asked": "ask", "deny": "deny", "denied": "deny"}
_KINDS = {name: name for name in (kind.__name__.lower() for kind in get_args(Record))} | {"call": "action"}


class Selection(NamedTuple):
    query: Query
    name: str | None = None  # an agent's own name, in any run and at any depth

    def wanted(self, entry: LogEntry) -> bool:
        return self.name in (None, entry.record.agent.rpartition("/")[2])

    def read(self, source: Source, last: int | None = None) -> Iterator[LogEntry]:
        if last is None:
            return filter(self.wanted, source.entries(self.query))
        return iter(source.newest(self.query, last, self.wanted))

    def follow(self, source: Source, last: int | None = None) -> Iterator[LogEntry]:
        """For ever. Each poll reads only what is new, however few entries match."""
        start = 0
        while True:
            size = max((entry.stamp.index + 1 for entry in source.newest(Query(start=start), 1)), default=start)
            if size > start:
                yield from self._replace(query=self.query._replace(start=start, stop=size)).read(source, last)
            start, last = size, None
            time.sleep(POLL_SECONDS)


def select(
    source: Source,
    *,
    run: str | None,
    agent: str | None,
    tool: str | None,
    verdict: str | None,
    kinds: list[str],
    since: str | None,
    until: str | None,
    during: str | None = None,
) -> Selection:
    if "" in (run, agent):
        raise PlanchainError("--run and --agent cannot be empty")
    if run and "/" in run:
        if agent:
            raise PlanchainError(f"--run {run} already names an agent, so leave out --agent")
        run, agent = None, run
    verdict = None if verdict is None else _one_of(verdict, _VERDICTS, "verdict")
    chosen = tuple(_one_of(kind, _KINDS, "kind of record") for listed in kinds for kind in listed.split(","))
    if verdict == "allow" and not chosen:  # every outcome and report is stamped `allow` too
        chosen = ("action",)
    whole_id = agent if agent and "/" in agent else None
    query = period(source, since, until, during)._replace(
        run=run, agent=whole_id, tool=tool, verdict=verdict, kinds=chosen
    )
    return Selection(query, None if whole_id else agent)


def period(source: Source, since: str | None, until: str | None, during: str | None = None) -> Query:
    now = source.now()
    if during is not None:
        if since is not None or until is not None:
            raise PlanchainError("--during takes the place of --since and --until")
        first, last = read_period(during, now)
        return Query(since=first, until=last)
    start = None if since is None else read_time(since, now)
    end = None if until is None else read_time(until, now, end=True)
    if start is not None and end is not None and start > end:
        raise PlanchainError(f"--since {since} is later than --until {until}")
    return Query(since=start, until=end)


def _one_of(typed: str, known: dict[str, str], what: str) -> str:
    if (word := typed.strip().lower()) not in known:
        raise PlanchainError(f"{typed!r} is not a {what}: write one of {', '.join(dict.fromkeys(known.values()))}")
    return known[word]
