"""What every response has: the ledger's time, a line in the log, and for an error a status and a code."""

import time
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from planchain._errors import LedgerError, PlanchainError, Refused
from planchain._http.wire import STALE, TIME_HEADER, Problem
from planchain._writer.backend import Stale
from planchain_schemas.errors import Malformed
from planchain_verifier.log import Invalid

from .access import Refusal
from .service import Service
from .telemetry import log, log_fault

_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
_ADVICE = {
    401: {"www-authenticate": 'Bearer realm="planchain", Planchain realm="planchain"'},
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}


class Reporting:
    """The outermost middleware. What others put in `request.state.notes` goes into the request's line of the log."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status = time.perf_counter(), 0
        notes = scope["state"]["notes"] = {"address": scope["client"][0] if scope.get("client") else None}

        async def send_with_time(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, now = message["status"], b"%d" % self._service.keeper.now()
                message["headers"] = [*message["headers"], *_HEADERS, (TIME_HEADER.encode(), now)]
            await send(message)

        try:
            await self._app(scope, receive, send_with_time)
        except Exception as error:
            response = await problem(Request(scope), error)
            if not status:  # otherwise uvicorn drops the connection, and the client sees that the body is not whole
                await response(scope, receive, send_with_time)
        seconds, route = time.perf_counter() - began, getattr(scope.get("route"), "name", "none")
        self._service.metrics.requests(route, status).observe(seconds)
        if status != 200 or route not in ("health", "readiness"):
            log("request", route=route, status=status, ms=round(seconds * 1000, 1), **notes)
        return None


async def problem(request: Request, error: Exception) -> Response:
    refusal = _refusal(error, request.state.notes)
    request.state.notes["code"] = refusal.code
    body = Problem(code=refusal.code, error=refusal.message.encode(errors="replace").decode()).encoded()
    headers = error.headers if isinstance(error, HTTPException) else _ADVICE.get(refusal.status)
    return Response(body, refusal.status, headers, "application/json")


def _refusal(error: Exception, notes: dict[str, Any]) -> Refusal:
    match error:
        case Refusal():
            return error
        case HTTPException():
            return Refusal(error.status_code, "no_route", "there is no such route; /openapi.json lists them")
        case Refused():
            return Refusal(409, error.code, error.message)
        case Invalid():
            return Refusal(409, error.code, error.cause)
        case Stale():
            return Refusal(409, STALE, str(error))
        case LedgerError():
            notes["cause"] = str(error)  # it names the operator's folder or database, which callers need not know
            return Refusal(503, "unavailable", "the server cannot use its store; its log says why")
        case ValidationError() | RequestValidationError():
            first = error.errors()[0]  # without the input that it would quote
            return Refusal(400, "bad_input", f"{'.'.join(map(str, first['loc']))[:200] or 'the body'}: {first['msg']}")
        case PlanchainError() | Malformed():
            return Refusal(400, "bad_input", str(error))
    log_fault(error)
    return Refusal(500, "fault", "the server failed; its log says where")
