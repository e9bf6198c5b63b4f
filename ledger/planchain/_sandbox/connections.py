"""Asks the ledger about each connection that a confined command wants, and logs the decision."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from planchain._decision import Decision
from planchain_verifier.rules import CONNECT_TOOL, REQUEST_TOOL

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


class Asker(Protocol):
    """What the sandbox needs of a `Run`."""

    def authorize(self, tool: str, args: dict[str, Any], /) -> Decision: ...
    def check(self, tool: str, args: dict[str, Any], /) -> Decision: ...
    def _report(self, tool: str, decision: Decision, ok: bool | None, result: object, /) -> None: ...


class Connections:
    def __init__(self, run: Asker, on_refusal: Callable[[Decision], None]) -> None:
        self._run, self._on_refusal, self._lock = run, on_refusal, threading.Lock()
        self._decided: dict[str, Decision] = {}

    def forget(self) -> None:
        """A host and port are logged once for each command, however many connections it makes there."""
        self._decided = {}

    def would_allow(self, host: str, port: int, schemes: Sequence[str]) -> bool:
        return bool(self._best(host, port, schemes, "/", CONNECT_TOOL)[1])

    def connect(self, host: str, port: int, schemes: Sequence[str]) -> Decision:
        """Nothing sees what passes, so it counts as a fetch of every path."""
        with self._lock:
            url, expected = self._best(host, port, schemes, "/", CONNECT_TOOL)
            earlier = self._decided.get(url)
            if earlier is not None and (earlier.code == expected.code or (earlier and expected.verdict == "ask")):
                return self._told(earlier)
            self._decided[url] = decision = self._logged(CONNECT_TOOL, url)
            return decision

    def request(self, host: str, port: int, path: str) -> Decision:
        """One request of plain HTTP, whose path is seen."""
        if self.would_allow(host, port, ["http"]):
            return self.connect(host, port, ["http"])
        url, expected = self._best(host, port, ["http"], path, REQUEST_TOOL)
        # A person would rather be asked once about the host than about each of its pages.
        if expected.verdict == "ask":
            return self.connect(host, port, ["http"])
        return self._logged(REQUEST_TOOL, url)

    def _best(self, host: str, port: int, schemes: Sequence[str], path: str, tool: str) -> tuple[str, Decision]:
        """The plan may name this machine in any of its ways. A denial of one holds for all."""
        hosts = dict.fromkeys((host, *_LOOPBACK)) if host in _LOOPBACK else [host]
        urls = (f"{scheme}://{name}:{port}{path}" for scheme in schemes for name in hosts)
        answers = [(url, self._run.check(tool, {"url": url})) for url in urls]
        return min(answers, key=lambda answer: (answer[1].code != "denied", not answer[1], answer[1].verdict != "ask"))

    def _logged(self, tool: str, url: str) -> Decision:
        if decision := self._run.authorize(tool, {"url": url}):
            self._run._report(tool, decision, None, None)
        return self._told(decision)

    def _told(self, decision: Decision) -> Decision:
        if not decision:
            self._on_refusal(decision)
        return decision
