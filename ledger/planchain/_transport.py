"""Requests to one server: kept-alive connections, one deadline for each request, and retries of the same bytes."""

import functools
import http.client
import math
import os
import random
import ssl
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, urlsplit

import urllib3
from urllib3.exceptions import ConnectTimeoutError, HTTPError

from ._errors import LedgerError, PlanchainError
from ._home import is_loopback

DEFAULT_TIMEOUT = 10.0
_PAUSES = (0.0, 0.05, 0.15, 0.4, 0.8)  # before each further try
_PASSING = (408, 429, 502, 503, 504)
_SLOWEST_LINK = 2**20  # bytes a second: each mebibyte adds a second to the deadline
_IDLE_CONNECTIONS = 256


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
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
            host, port = parts.hostname or "", parts.port
            if options or not host or "@" in parts.netloc or not 0 < self.timeout <= 3600:
                raise ValueError
            if parts.scheme not in ("http", "https") or not (host := host.encode("idna").decode()):
                raise ValueError
            self._prefix = quote(parts.path.rstrip("/"), safe="/%:@!$&'()*+,;=")
        except ValueError:
            raise PlanchainError(
                "a server's address is https://HOST[:PORT][/PATH][?timeout=SECONDS]; a token goes in $PLANCHAIN_TOKEN"
            ) from None
        self.name = f"{parts.scheme}://{parts.netloc}{self._prefix}"
        if not (parts.scheme == "https" or plain or is_loopback(host)):
            raise PlanchainError(
                f"anyone on the way to {self.name} could forge an `allow`; use https://, or add ?plain_http=true "
                "if the network is protected in another way"
            )
        # By process: after a fork, parent and child would read each other's answers.
        self._pools = defaultdict[int, urllib3.HTTPConnectionPool](functools.partial(_pool, parts.scheme, host, port))

    def request(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes | None = None, *, stream: bool = False
    ) -> Reply:
        deadline, resent = time.monotonic() + self.timeout + len(body or b"") / _SLOWEST_LINK, False
        pauses = iter(_PAUSES)
        while True:
            outcome: Reply | LedgerError
            try:
                response = self._pools[os.getpid()].urlopen(
                    method, self._prefix + target, body, headers, timeout=urllib3.Timeout(total=_left(deadline)),
                    retries=False, redirect=False, preload_content=False, decode_content=False,
                )  # fmt: skip
                if stream and response.status == 200:
                    return Reply(200, response.headers, b"", resent, self._streamed(response))
                outcome = Reply(response.status, response.headers, self._read(response, deadline), resent, iter(()))
                if response.status not in _PASSING:
                    return outcome
                wait, resent = 1.0 if response.status == 429 else 0.0, True
            except (HTTPError, OSError) as error:
                self._pools.pop(os.getpid(), None)  # its other connections are likely to be dead too
                outcome, wait = self._unreachable(error), 0.0
                resent = resent or not isinstance(error, ConnectTimeoutError)  # which is any failure to connect
            pause = next(pauses, None)
            if pause is None or time.monotonic() + (wait := wait + pause * random.uniform(0.5, 1)) >= deadline:
                if isinstance(outcome, LedgerError):
                    raise outcome
                return outcome
            time.sleep(wait)

    def close(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            pool.close()

    def _read(self, response: urllib3.BaseHTTPResponse, deadline: float) -> bytes:
        """urllib3's timeout is for each read, so alone it would wait for ever on an answer that trickles."""
        content = bytearray()
        with response:
            while chunk := response.read1(2**20):
                content += chunk
                if len(content) > self._max_reply:
                    raise LedgerError(f"{self.name} answered with more than {self._max_reply} bytes")
                _left(deadline + len(content) / _SLOWEST_LINK)
        return bytes(content)

    def _streamed(self, response: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
        try:
            with response:
                yield from response.stream(2**20)
        except HTTPError as error:
            raise self._unreachable(error) from None

    def _unreachable(self, error: Exception) -> LedgerError:
        cause = error.__cause__ or error.__context__ or error
        if isinstance(cause, TimeoutError):
            return LedgerError(f"{self.name} did not answer within {self.timeout:g} seconds")
        if isinstance(cause, http.client.IncompleteRead):
            return LedgerError(f"{self.name} broke off its answer")
        return LedgerError(f"cannot reach {self.name}: {getattr(cause, 'strerror', None) or cause}")


def _pool(scheme: str, host: str, port: int | None) -> urllib3.HTTPConnectionPool:
    """A pool goes to its host alone, whatever the proxy variables say."""
    if scheme == "http":
        return urllib3.HTTPConnectionPool(host, port or 80, maxsize=_IDLE_CONNECTIONS)
    tls = ssl.create_default_context()
    return urllib3.HTTPSConnectionPool(host, port or 443, maxsize=_IDLE_CONNECTIONS, ssl_context=tls)


def _left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left
