"""Requests to one server: kept-alive connections, one deadline for each request, and retries of the same bytes."""

import contextlib
import functools
import http.client
import math
import os
import random
import ssl
import time
import weakref
from collections import deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, urlsplit

from planchain._errors import LedgerError, PlanchainError
from planchain._http.wire import is_loopback

DEFAULT_TIMEOUT = 10.0
_PAUSES = (0.0, 0.05, 0.15, 0.4, 0.8)  # before each further try
_PASSING = (408, 429, 502, 503, 504)
_SLOWEST_LINK = 2**20  # bytes a second: each mebibyte adds a second to the deadline
_FAILURES = (OSError, http.client.HTTPException)


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes
    resent: bool  # an earlier try may have reached the ledger
    rest: Iterator[bytes]  # the body, if it was to be streamed


class Transport:
    def __init__(
        self, url: str, *, timeout: float = DEFAULT_TIMEOUT, plain: bool = False, max_reply: float = math.inf
    ) -> None:
        try:
            parts = urlsplit(url.strip())
            options = dict(parse_qsl(parts.query, keep_blank_values=True))
            self.timeout, self._max_reply = float(options.pop("timeout", timeout)), max_reply
            plain = options.pop("plain_http", "false").lower() in ("true", "yes", "1") or plain
            self._host, self._secure = parts.hostname or "", parts.scheme == "https"
            self._port = parts.port or (443 if self._secure else 80)
            if options or not self._host or "@" in parts.netloc or not 0 < self.timeout <= 3600:
                raise ValueError
            if parts.scheme not in ("http", "https") or not self._host.encode("idna"):
                raise ValueError
            self._prefix = quote(parts.path.rstrip("/"), safe="/%:@!$&'()*+,;=")
        except ValueError:
            raise PlanchainError(
                "a server's address is https://HOST[:PORT][/PATH][?timeout=SECONDS]; a token goes in $PLANCHAIN_TOKEN"
            ) from None
        self.name = f"{parts.scheme}://{parts.netloc}{self._prefix}"
        if not (self._secure or plain or is_loopback(self._host)):
            raise PlanchainError(
                f"anyone on the way to {self.name} could forge an `allow`; use https://, or add ?plain_http=true "
                "if the network is protected in another way"
            )
        self._idle: deque[http.client.HTTPConnection] = deque()
        self._process = os.getpid()
        weakref.finalize(self, _close_all, self._idle)

    def request(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes | None = None, *, stream: bool = False
    ) -> Reply:
        deadline, resent = time.monotonic() + self.timeout + len(body or b"") / _SLOWEST_LINK, False
        pauses = iter(_PAUSES)
        while True:
            outcome: Reply | LedgerError
            wait = 0.0
            try:
                connection = self._connection(deadline)
                earlier, resent = resent, True
                outcome = self._exchange(connection, method, target, headers, body, deadline, stream, earlier)
                if outcome.status not in _PASSING:
                    return outcome
                wait = 1.0 if outcome.status == 429 else 0.0
            except _FAILURES as error:
                self.close()  # the other idle connections are likely to be dead too
                outcome = self._unreachable(error)
            pause = next(pauses, None)
            if pause is None or time.monotonic() + (wait := wait + pause * random.uniform(0.5, 1)) >= deadline:
                if isinstance(outcome, LedgerError):
                    raise outcome
                return outcome
            time.sleep(wait)

    def close(self) -> None:
        _close_all(self._idle)

    def _connection(self, deadline: float) -> http.client.HTTPConnection:
        if self._process != os.getpid():  # parent and child would read each other's answers
            self.close()
            self._process = os.getpid()
        try:
            return self._idle.pop()
        except IndexError:
            timeout = _left(deadline)
        connection = (
            http.client.HTTPSConnection(self._host, self._port, timeout=timeout, context=self._tls)
            if self._secure
            else http.client.HTTPConnection(self._host, self._port, timeout=timeout)
        )
        try:
            connection.connect()
        except BaseException:
            connection.close()
            raise
        return connection

    @functools.cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()

    def _exchange(
        self,
        connection: http.client.HTTPConnection,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes | None,
        deadline: float,
        stream: bool,
        resent: bool,
    ) -> Reply:
        try:
            connection.sock.settimeout(_left(deadline))
            connection.request(method, self._prefix + target, body, dict(headers))
            connection.sock.settimeout(_left(deadline))
            response = connection.getresponse()
            if stream and response.status == 200:
                return Reply(200, response.headers, b"", resent, self._streamed(connection, response))
            content = bytearray()
            while chunk := response.read1(2**20):
                content += chunk
                if len(content) > self._max_reply:
                    raise LedgerError(f"{self.name} answered with more than {self._max_reply} bytes")
                _left(deadline + len(content) / _SLOWEST_LINK)
            if response.length:  # `read1` takes an early end for the end
                raise http.client.IncompleteRead(b"")
            response.close()
        except BaseException:
            connection.close()
            raise
        if connection.sock is not None:
            self._idle.append(connection)
        return Reply(response.status, response.headers, bytes(content), resent, iter(()))

    def _streamed(self, connection: http.client.HTTPConnection, response: http.client.HTTPResponse) -> Iterator[bytes]:
        try:
            while chunk := response.read(2**20):
                yield chunk
        except _FAILURES as error:
            raise self._unreachable(error) from None
        finally:
            connection.close()

    def _unreachable(self, error: Exception) -> LedgerError:
        if isinstance(error, TimeoutError):
            return LedgerError(f"{self.name} did not answer within {self.timeout:g} seconds")
        if isinstance(error, http.client.IncompleteRead):
            return LedgerError(f"{self.name} broke off its answer")
        return LedgerError(f"cannot reach {self.name}: {getattr(error, 'strerror', None) or error}")


def _close_all(idle: deque[http.client.HTTPConnection]) -> None:
    """Each is taken out first, so no other thread can be using it."""
    with contextlib.suppress(IndexError):
        while True:
            idle.pop().close()


def _left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left
