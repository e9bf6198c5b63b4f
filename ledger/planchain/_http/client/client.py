"""Calling the API: proving who calls, keeping the server's time, and turning its refusals into our errors."""

import contextlib
import functools
from collections.abc import Callable, Iterable
from typing import TypeVar
from urllib.parse import urlencode

from pydantic import ValidationError

from planchain._errors import LedgerError, PlanchainError, Refused, Unauthorized
from planchain._http.wire import PASS_LIFETIME, RECORDS, TIME_HEADER, Body, Health, Pass, Problem
from planchain._transport import Reply, Transport
from planchain_verifier.explain import printable

from .credentials import Credential, Holder

B = TypeVar("B", bound=Body)

_NO_CREDENTIAL = (
    "this machine has no key or token for it; set $PLANCHAIN_TOKEN, or use the machine that holds the owner's or "
    "the agent's key"
)


class NotFound(PlanchainError):
    """It does not exist, or is not the caller's to see."""


class Client:
    def __init__(self, url: str, clock: Callable[[], float]) -> None:
        self._transport, self._clock = Transport(url), clock
        self.name = self._transport.name
        self._log: str | None = None
        self._ahead = 0  # of the server's clock, in milliseconds
        self._kept_pass = functools.lru_cache(1024)(_pass)
        self._closed = False

    def log(self) -> str:
        if self._log is None:
            self._log = self.parse(Health, self.public("/healthz")).log
        return self._log

    def now(self) -> int:
        self.log()
        return int(self._clock() * 1000) + self._ahead

    def public(self, path: str) -> Reply:
        reply = self._send("GET", path, {}, None, False)
        if reply.status == 401:
            raise LedgerError(f"{self.name} asks for a credential on a public route; check the address and its path")
        if reply.status != 200:
            error = self._error(reply)
            raise error if reply.status == 409 else LedgerError(str(error))
        return reply

    def call(
        self,
        path: str,
        credentials: Iterable[Credential],
        query: Iterable[tuple[str, object]] = (),
        body: bytes | None = None,
        *,
        stream: bool = False,
    ) -> tuple[Reply, Credential]:
        """The answer to the first credential that has the right. Otherwise, the most telling refusal is raised."""
        stated = urlencode([(name, value) for name, value in query if value is not None], errors="replace")
        method, target = "GET" if body is None else "POST", f"{path}?{stated}" if stated else path
        tried: list[Credential] = []
        refusal, resent = None, False
        for credential in credentials:
            if credential in tried:
                continue
            tried.append(credential)
            for _ in range(2):  # a reply sets the time right
                headers = {"Authorization": self._proof(credential, method, target), "Content-Type": "application/json"}
                reply = self._send(method, target, headers, body, stream)
                resent = resent or reply.resent
                if reply.status != 401 or self._problem(reply).code != "expired_pass":
                    break
            if reply.status == 200:
                return reply._replace(resent=resent), credential
            if reply.status not in (401, 403, 404):
                raise self._error(reply)
            refusal = reply if refusal is None or reply.status > refusal.status else refusal
        raise self._error(refusal) if refusal else Unauthorized(f"cannot ask {self.name}: {_NO_CREDENTIAL}")

    def parse(self, kind: type[B], reply: Reply) -> B:
        try:
            return kind.model_validate_json(reply.body)
        except ValidationError:
            raise LedgerError(f"{self.name} does not answer as a Planchain server does") from None

    def close(self) -> None:
        self._closed = True
        self._transport.close()

    def _send(self, method: str, target: str, headers: dict[str, str], body: bytes | None, stream: bool) -> Reply:
        if self._closed:
            raise LedgerError("the ledger has been closed")
        reply = self._transport.request(method, target, headers, body, stream=stream)
        with contextlib.suppress(ValueError):
            self._ahead = int(reply.headers.get(TIME_HEADER, "")) - int(self._clock() * 1000)
        return reply

    def _proof(self, credential: Credential, method: str, target: str) -> str:
        if isinstance(credential, str):
            return f"Bearer {credential}"
        # Each record has a signature of its own, so one pass serves for many and the server checks it once.
        make, step = self._kept_pass if target == RECORDS else _pass, PASS_LIFETIME // 2
        return make(credential, self.now() // step * step + PASS_LIFETIME, self.log(), method, target)

    def _problem(self, reply: Reply) -> Problem:
        try:
            return Problem.model_validate_json(reply.body)
        except ValidationError:
            return Problem(code="", error=f"it answered with status {reply.status}, not as a Planchain server does")

    def _error(self, reply: Reply) -> PlanchainError:
        problem = self._problem(reply)
        message = printable(problem.error, 4000)
        if not problem.code or reply.status not in (400, 401, 403, 404, 409, 413):
            # After a 5xx the record may have been logged, which callers tell by this class.
            return LedgerError(f"{self.name}: {message}")
        if reply.status in (403, 409, 413):
            return Refused(problem.code, message)
        if reply.status == 401:
            return Unauthorized(f"{self.name} refused this machine: {message}")
        return NotFound(message) if reply.status == 404 else PlanchainError(message)


def _pass(holder: Holder, expires: int, log: str, method: str, target: str) -> str:
    return Pass(holder.key_id, holder.agent, expires).signed(holder.signer, log, method, target).header()
