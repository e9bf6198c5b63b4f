"""Prometheus metrics, and a log of one JSON object a line. Neither holds an argument, a reason or a secret."""

import contextlib
import functools
import json
import logging
import sys
import time
import traceback
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from planchain_schemas.stamps import Code

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        requests = Histogram(
            "planchain_request_seconds", "Time to answer.", ("route", "status"), buckets=_SECONDS, registry=registry
        )
        records = Counter(
            "planchain_records", "Records that this replica logged.", ("kind", "verdict", "code"), registry=registry
        )
        self.requests, self.records = functools.cache(requests.labels), functools.cache(records.labels)
        self._groups = Histogram(
            "planchain_commit_records", "Records in one commit.", buckets=(1, 4, 16, 64, 256), registry=registry
        )
        self._commits = Histogram(
            "planchain_commit_seconds", "Time that one commit held the log's lock.", buckets=_SECONDS, registry=registry
        )
        self.size = Gauge("planchain_log_entries", "Entries in the log.", registry=registry)
        self.webhooks = Counter("planchain_webhooks", "Tries to deliver a webhook.", ("result",), registry=registry)
        self.observed = Counter(
            "planchain_observed_denials",
            "Calls that ran only because their run observes.",
            ("code",),
            registry=registry,
        )
        # Prometheus sees no increase in a series that begins with its first event.
        for code in get_args(Code):
            if code != "ok":
                self.observed.labels(code)
        for result in ("delivered", "failed", "dropped"):
            self.webhooks.labels(result)

    def committed(self, records: int, seconds: float) -> None:
        self._groups.observe(records)
        self._commits.observe(seconds)


def log(event: str, **fields: object) -> None:
    _write(json.dumps({"time": round(time.time(), 3), "event": event, **fields}))


def _write(line: str) -> None:
    with contextlib.suppress(OSError):  # a full disk or a closed pipe must not take a logged decision's answer away
        sys.stderr.write(f"{line}\n")


def log_fault(error: BaseException) -> None:
    """Where it happened, without its message, which could quote an argument."""
    frames = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
    log("fault", type=type(error).__name__, frames=frames)


class LibraryLog(logging.Handler):
    """Puts the warnings of uvicorn and psycopg into the same form."""

    def emit(self, record: logging.LogRecord) -> None:
        log("warning", source=record.name, message=record.getMessage())
        if record.exc_info and record.exc_info[1]:
            log_fault(record.exc_info[1])
