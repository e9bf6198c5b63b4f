"""Who calls, how often, and how much they send, in that order.

A path that is not listed as public needs a credential, so a new route is closed until someone opens it.
"""

import asyncio
import functools
import hashlib
import time
from collections.abc import Callable, Hashable

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from planchain._http.wire import RECORDS

from .access import Caller, Refusal
from .service import Service

PUBLIC_RATE = 50  # requests a second from one address, to the public routes that use the store
BODY_SECONDS = 120
_CALLERS_KEPT = 65_536

_FREE = ("/healthz", "/openapi.json")
_PUBLIC = (*_FREE, "/readyz", "/v1/checkpoint")


class Bucket:
    """A token bucket. Two seconds' worth of requests may come at once."""

    def __init__(self, rate: float) -> None:
        self._rate, self._level, self._since = rate, 2 * rate, time.monotonic()

    def take(self) -> None:
        now = time.monotonic()
        self._level, self._since = min(2 * self._rate, self._level + (now - self._since) * self._rate), now
        if self._level < 1:
            raise Refusal(429, "too_many_requests", f"the limit is {self._rate:g} requests a second")
        self._level -= 1


def buckets(rate: float) -> Callable[[Hashable], Bucket]:
    return functools.lru_cache(_CALLERS_KEPT)(lambda _: Bucket(rate))


class Admission:
    def __init__(self, service: Service, rate: float) -> None:
        self._service = service
        self._callers, self._addresses = buckets(rate), buckets(PUBLIC_RATE)
        self._submitter: Callable[[bytes], list[Caller]] = functools.lru_cache(_CALLERS_KEPT)(lambda _: [])

    def before(self, app: ASGIApp) -> ASGIApp:
        """Middleware that leaves the caller in `request.user`. A route then reads its body with `read_body`."""

        async def admitting(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] == "http" and scope["path"] not in _PUBLIC:
                scope["user"] = caller = await self._identify(scope)
                scope["state"]["notes"].update(role=caller.role, caller=caller.name)
                self._callers((caller.role, caller.name, caller.key if caller.role == "agent" else None)).take()
            elif scope["type"] == "http" and scope["path"] not in _FREE:
                self._addresses(scope["state"]["notes"]["address"]).take()
            await app(scope, receive, send)

        return admitting

    async def _identify(self, scope: Scope) -> Caller:
        """Submitting reads nothing, and the writer checks each record's key again, so its pass is checked once."""
        service, method, query = self._service, scope["method"], scope["query_string"]
        if not (authorization := dict(scope["headers"]).get(b"authorization")):
            raise Refusal(401, "no_credential", "this needs a token or a key's pass")
        target = (scope["raw_path"] + (b"?" + query if query else b"")).decode("latin-1")
        known = self._submitter(hashlib.sha256(authorization).digest()) if (method, target) == ("POST", RECORDS) else []
        if not known or service.keeper.now() >= (known[0].expires or 0):
            shown = authorization.decode("latin-1")
            known[:] = [await run_in_threadpool(service.access.identify, shown, method, target)]
        return known[0]


async def read_body(request: Request, limit: int) -> bytes:
    """Starlette's own limit answers in plain text, and a body that is too large must be told from a proxy's fault."""
    _check_size(int(request.headers.get("content-length", 0)), limit)
    chunks, size, more = [], 0, True
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while more:
                if (message := await request.receive())["type"] != "http.request":
                    raise ClientDisconnect
                chunk, more = message.get("body", b""), message.get("more_body", False)
                _check_size(size := size + len(chunk), limit)
                chunks.append(chunk)
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, "incomplete", f"the body did not arrive within {BODY_SECONDS} seconds") from None
    return b"".join(chunks)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Refusal(413, "too_large", f"a request's body may have at most {limit:,} bytes")
