"""What every request passes before any route: who calls, how often, and how much they send, in that order.

A path that is not listed as public needs a credential, so a new route is closed until someone opens it.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from planchain._errors import LedgerError, PlanchainError, Refused
from planchain._http.client.memory import keep
from planchain._http.wire import MAX_BODY_BYTES, RECORDS, STALE, TIME_HEADER, Problem
from planchain._writer.backend import Stale
from planchain_schemas.errors import Malformed
from planchain_verifier.log import Invalid

from .access import Caller, Refusal
from .serve import ARRIVED
from .service import Service
from .telemetry import RequestLog, log_fault

PUBLIC_RATE = 50  # requests a second from one address, to the public routes that use the store
LARGE_BODY, LARGE_BODIES_AT_ONCE, BODY_SECONDS = 2**20, 4, 120

_FREE = ("/healthz", "/openapi.json")
_PUBLIC = (*_FREE, "/readyz", "/v1/checkpoint")
_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
_ADVICE = {
    401: {"www-authenticate": 'Bearer realm="planchain", Planchain realm="planchain"'},
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}


class Buckets:
    """A token bucket for each caller. Two seconds' worth of requests may come at once."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._levels: dict[object, tuple[float, float]] = {}

    def take(self, caller: object, now: float) -> None:
        level, since = self._levels.pop(caller, (2 * self._rate, now))
        level = min(2 * self._rate, level + (now - since) * self._rate)
        keep(self._levels, caller, (level - (level >= 1), now), limit=65_536)
        if level < 1:
            raise Refusal(429, "too_many_requests", f"the limit is {self._rate:g} requests a second")


class Gate:
    """`submit` is called directly: FastAPI's routing would add a quarter to the cost of each decision."""

    def __init__(
        self, app: ASGIApp, submit: Callable[[Request], Awaitable[Response]], service: Service, rate: float
    ) -> None:
        self._app, self._submit, self._service = app, submit, service
        self._callers, self._addresses = Buckets(rate), Buckets(PUBLIC_RATE)
        self._writers: dict[bytes, Caller] = {}
        self._log = RequestLog()
        self._large = asyncio.Semaphore(LARGE_BODIES_AT_ONCE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status = time.perf_counter(), 0
        notes: dict[str, Any] = {}  # for the log
        scope["planchain.notes"] = notes

        def timed(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] == "http.response.start":
                status, now = message["status"], b"%d" % self._service.keeper.now()
                message["headers"] = [*message["headers"], *_HEADERS, (TIME_HEADER.encode(), now)]
            return send(message)

        try:
            await self._admit(scope, receive, timed, began)
        except Exception as error:
            refusal = _refusal(error, notes)
            notes["code"] = refusal.code
            if not status:  # otherwise uvicorn drops the connection, and the client sees that the body is not whole
                await problem(refusal)(scope, receive, timed)
        unrouted = "submit" if scope["path"] == RECORDS and scope["method"] == "POST" else "none"
        seconds, route = time.perf_counter() - began, getattr(scope.get("route"), "name", unrouted)
        self._service.metrics.requests(route, status).observe(seconds)
        if status != 200 or route not in ("health", "readiness"):
            self._log.add(route, status, seconds, notes)
        return None

    async def _admit(
        self, scope: Scope, receive: Receive, send: Callable[[Message], Awaitable[None]], now: float
    ) -> None:
        address = scope["planchain.notes"]["address"] = scope["client"][0] if scope.get("client") else None
        if scope["path"] in _PUBLIC:
            if scope["path"] not in _FREE:
                self._addresses.take(address, now)
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])
        scope["planchain.caller"] = caller = await self._identify(scope, headers.get(b"authorization", b""))
        scope["planchain.notes"].update(role=caller.role, caller=caller.name)
        self._callers.take((caller.role, caller.name), now)
        if scope["method"] != "POST":
            return await self._app(scope, receive, send)
        size = int(headers.get(b"content-length", MAX_BODY_BYTES))
        _check_size(size, MAX_BODY_BYTES)
        # Nearly every record has arrived whole, and needs no timer.
        if b"content-length" in headers and size <= LARGE_BODY and ARRIVED in scope["state"]:
            return await self._post(scope, receive, send, (await receive()).get("body", b""))
        async with self._large if size > LARGE_BODY else contextlib.nullcontext():
            return await self._post(scope, receive, send, await read_body(receive, MAX_BODY_BYTES))

    async def _post(self, scope: Scope, receive: Receive, send: Send, body: bytes) -> None:
        scope["planchain.body"] = body
        app = await self._submit(Request(scope)) if scope["path"] == RECORDS else self._app
        await app(scope, receive, send)

    async def _identify(self, scope: Scope, authorization: bytes) -> Caller:
        """Submitting reads nothing, and the writer checks each record's key again, so its pass is checked once."""
        service, query = self._service, scope["query_string"]
        submitting = scope["method"] == "POST" and scope["path"] == RECORDS and not query
        if submitting and (known := self._writers.get(authorization)) and service.keeper.now() < (known.expires or 0):
            return known
        if not authorization:
            raise Refusal(401, "no_credential", "this needs a token or a key's pass")
        target = (scope["raw_path"] + (b"?" + query if query else b"")).decode("latin-1")
        shown = authorization.decode("latin-1")
        caller = await run_in_threadpool(service.access.identify, service.reader(), shown, scope["method"], target)
        if submitting and caller.expires:
            keep(self._writers, authorization, caller, limit=65_536)
        return caller


def problem(refusal: Refusal) -> Response:
    body = Problem(code=refusal.code, error=refusal.message.encode(errors="replace").decode()).encoded()
    return Response(body, refusal.status, _ADVICE.get(refusal.status), "application/json")


def describe_errors(errors: Any) -> str:
    """The first of pydantic's complaints, without the input that it would quote."""
    return f"{'.'.join(map(str, errors[0]['loc']))[:200] or 'the body'}: {errors[0]['msg']}"


async def read_body(receive: Receive, limit: int) -> bytes:
    chunks, size = [], 0
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while True:
                message = await receive()
                if message["type"] != "http.request":
                    raise TimeoutError
                chunks.append(message.get("body", b""))
                _check_size(size := size + len(chunks[-1]), limit)
                if not message.get("more_body"):
                    return b"".join(chunks)
    except TimeoutError:
        raise Refusal(408, "incomplete", f"the body did not arrive within {BODY_SECONDS} seconds") from None


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Refusal(413, "too_large", f"a request's body may have at most {limit:,} bytes")


def _refusal(error: Exception, notes: dict[str, Any]) -> Refusal:
    match error:
        case Refusal():
            return error
        case Refused():
            return Refusal(409, error.code, error.message)
        case Invalid():
            return Refusal(409, error.code, error.cause)
        case Stale():
            return Refusal(409, STALE, str(error))
        case LedgerError():
            notes["cause"] = str(error)  # it names the operator's folder or database, which callers need not know
            return Refusal(503, "unavailable", "the server cannot use its store; its log says why")
        case ValidationError():
            return Refusal(400, "bad_input", describe_errors(error.errors()))
        case PlanchainError() | Malformed():
            return Refusal(400, "bad_input", str(error))
    log_fault(error)
    return Refusal(500, "fault", "the server failed; its log says where")
