"""The routes. By the time one is reached, the caller has been identified."""

import asyncio
import contextlib
from importlib.metadata import version
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.middleware import Middleware
from fastapi.responses import PlainTextResponse, StreamingResponse
from fastapi.routing import APIRoute
from fastapi.telemetry import TelemetryConfig
from prometheus_client import generate_latest
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from planchain._http.wire import (
    MAX_BODY_BYTES,
    RECORDS,
    Body,
    Entry,
    Health,
    Page,
    Previewed,
    Problem,
    Scrubbed,
    SignedRecord,
    Snapshot,
    Stamped,
    Trial,
    body_digest,
)
from planchain._writer import stores as _stores
from planchain_schemas.values import MAX_INT
from planchain_verifier.log import MAX_EXTENSIONS

from . import reading
from .access import Caller, Refusal, Role, View
from .admission import Admission, read_body
from .examining import examination
from .responses import Reporting, problem
from .service import Service

# FastAPI's own spans and logs could carry what callers send.
NO_TELEMETRY: TelemetryConfig = {"tracing": False, "metrics": False, "logs": False, "auto_configure": False}

LARGE_BODY, LARGE_BODIES_AT_ONCE = 2**20, 4

_TEXT = r"^[^\x00]*$"
Text = Annotated[str | None, Query(pattern=_TEXT)]
Number = Annotated[int | None, Query(ge=0, le=MAX_INT)]
RecordId = Annotated[str, Path(pattern="^[0-9a-fA-F]{8,64}$", description="An id, or its first 8 or more digits.")]
Size = Annotated[int, Query(ge=0, le=MAX_INT)]
Kind = Annotated[str, Query(pattern="^[a-z]{1,32}$")]

_READERS: tuple[Role, ...] = ("agent", "owner", "approver", "auditor")
_SCHEMES = {
    "token": {"type": "http", "scheme": "bearer", "description": "From `planchain token create`."},
    "pass": {
        "type": "http",
        "scheme": "planchain",
        "description": "An owner's or an agent's signature on the request.",
    },
}
_PROBLEM = {"application/json": {"schema": Problem.model_json_schema()}}
_PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"content": _PROBLEM, "description": "Refused. Nothing was logged."},
    "5XX": {"content": _PROBLEM, "description": "Failed. A record may have been logged: send the same bytes again."},
}


class Binary(Response):
    media_type = "application/octet-stream"


class JsonLines(Response):
    media_type = "application/jsonl"


def build_app(service: Service, rate: float) -> ASGIApp:
    admission = Admission(service, rate)
    app = FastAPI(
        title="Planchain",
        version=version("planchain"),
        docs_url=None,  # those pages load scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,
        responses=_PROBLEMS,
        generate_unique_id_function=lambda route: route.name,
        lifespan=lambda _: service.running(),
        middleware=[Middleware(Reporting, service), Middleware(admission.before)],
        exception_handlers={RequestValidationError: problem, HTTPException: problem},
        telemetry=NO_TELEMETRY,
    )
    _add_private_routes(app, service)
    _add_public_routes(app, service)
    app.openapi()["components"]["securitySchemes"] = _SCHEMES

    # FastAPI's layers cost more than judging does, and a record needs none of them.
    records = Reporting(admission.before(_alone(app, "submit")), service)

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        is_record = scope["type"] == "http" and scope["path"] == RECORDS and scope["method"] == "POST"
        await (records if is_record else app)(scope, receive, send)

    return dispatch


def _alone(app: FastAPI, name: str) -> ASGIApp:
    """One route, whose only parameter is its request."""
    (route,) = (route for route in app.routes if isinstance(route, APIRoute) and route.name == name)

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        scope["route"] = route
        response = await route.endpoint(Request(scope, receive))
        await response(scope, receive, send)

    return answer


def _add_public_routes(app: FastAPI, service: Service) -> None:
    @app.get("/healthz")
    async def health() -> Health:
        """The process is alive."""
        return Health(log=service.access.origin)

    @app.get("/readyz")
    def readiness() -> Health:
        """It can also reach its store, and that store has not been moved, rolled back or migrated."""
        service.check_ready()
        return Health(log=service.access.origin)

    @app.get("/v1/checkpoint", response_class=PlainTextResponse)
    async def checkpoint() -> str:
        """The log's signed head, as a C2SP checkpoint, with the cosignatures of its witnesses."""
        return await service.checkpoint()


def _add_private_routes(app: FastAPI, service: Service) -> None:
    def view(request: Request, roles: tuple[Role, ...] = _READERS) -> View:
        return service.view(_caller(request, roles))

    large_bodies = asyncio.Semaphore(LARGE_BODIES_AT_ONCE)

    def room_for(request: Request) -> contextlib.AbstractAsyncContextManager[None]:
        is_large = int(request.headers.get("content-length", MAX_BODY_BYTES)) > LARGE_BODY
        return large_bodies if is_large else contextlib.nullcontext()

    @app.post(RECORDS, response_model=Stamped, openapi_extra=_private(SignedRecord))
    async def submit(request: Request) -> Response:
        """Judge and log a signed record. Sent again, it gets its first answer and charges nothing."""
        async with room_for(request):
            body = await read_body(request, MAX_BODY_BYTES)
            submission, stamped = await service.submit(_caller(request, ("agent", "owner", "approver")), body)
        request.scope["state"]["notes"].update(kind=submission.signed.record.kind, id=stamped.id, code=stamped.code)
        return _json(stamped)

    @app.post("/v1/check", response_model=Previewed, openapi_extra=_private(Trial))
    async def check(
        request: Request, sha256: Annotated[str, Query(description="Of the body, so that a pass covers it.")]
    ) -> Response:
        """What a call would be answered, neither logged nor charged."""

        def preview(body: bytes) -> Previewed:
            seen = view(request, ("agent", "owner"))
            if sha256.lower() != body_digest(body):
                raise Refusal(400, "bad_input", "sha256 is not the digest of the body")
            return reading.preview(seen, Trial.model_validate_json(body))

        async with room_for(request):
            return _json(await run_in_threadpool(preview, await read_body(request, MAX_BODY_BYTES)))

    @app.get("/v1/state", response_model=Snapshot, openapi_extra=_private())
    def state(
        request: Request,
        agent: Annotated[str, Query(pattern=_TEXT)],
        cell: Text = None,
        records: bool = False,
        names: bool = False,
    ) -> Response:
        """An agent's counters and questions, or one `cell` of its run. With `records`, its lineage too."""
        return _json(reading.snapshot(view(request), agent, cell, records=records, names=names))

    @app.get(RECORDS, response_model=Page, openapi_extra=_private())
    def entries(
        request: Request,
        start: Number = None,
        stop: Number = None,
        run: Text = None,
        agent: Text = None,
        kind: Annotated[list[Kind] | None, Query(max_length=16)] = None,
        verdict: Literal["allow", "ask", "deny"] | None = None,
        tool: Text = None,
        since: Annotated[int | None, Query(ge=-MAX_INT, le=MAX_INT)] = None,
        until: Annotated[int | None, Query(ge=-MAX_INT, le=MAX_INT)] = None,
        newest_first: bool = False,
        waiting_at: Annotated[
            int | None, Query(ge=0, le=MAX_INT, description="Only questions that may wait then.")
        ] = None,
        approved_at: Annotated[
            int | None, Query(ge=0, le=MAX_INT, description="Or may have an unused approval.")
        ] = None,
    ) -> Response:
        """The entries that the caller may see, numbered from `start` and below `stop`. Times are Unix milliseconds."""
        query = _stores.Query(start or 0, stop, run, agent, kind or (), verdict, tool, since, until, newest_first)
        return _json(reading.page(view(request), query._replace(waiting_at=waiting_at, approved_at=approved_at)))

    @app.get("/v1/records/{id}", response_model=Entry, openapi_extra=_private())
    def entry(request: Request, id: RecordId) -> Response:
        """One entry."""
        return _json(reading.entry(reading.find(view(request), id)))

    @app.get("/v1/records/{id}/receipt", response_class=Binary, openapi_extra=_private())
    async def receipt(request: Request, id: RecordId) -> Response:
        """An action, its lineage and their inclusion proofs, for a tool's host."""
        return Binary(await service.publish(lambda: reading.receipt(view(request), id)))

    @app.get("/v1/trust", response_class=PlainTextResponse, openapi_extra=_private())
    def trust(request: Request, names: bool = False) -> str:
        """The public keys of the log, its owners and its witnesses, as a trust file. `names` adds those of people."""
        return view(request).keeper.trust().text(names=names)

    @app.get("/v1/export", response_class=Binary, openapi_extra=_private())
    async def export(
        request: Request,
        run: Text = None,
        since: Annotated[list[Size] | None, Query(max_length=MAX_EXTENSIONS)] = None,
        after: Size = 0,
    ) -> Response:
        """The log less its first `after` entries; or one `run`, with a consistency proof from each size in `since`."""
        sizes = since or ()
        chunks = await service.publish(lambda: reading.export(view(request, ("owner", "auditor")), run, sizes, after))
        return StreamingResponse(chunks, media_type=Binary.media_type)

    @app.post("/v1/scrub", response_model=Scrubbed, openapi_extra=_private())
    async def scrub(request: Request) -> Response:
        """After erasures, clear what they deleted out of the store's files."""
        _caller(request, ("owner",))
        return _json(Scrubbed(remains=await service.scrub()))

    @app.get("/v1/doctor", response_class=JsonLines, openapi_extra=_private())
    def doctor(request: Request) -> Response:
        """Hold the store against its log. Lines of JSON tell the progress, and the last has the diagnosis."""
        reading.require_whole_log(seen := view(request, ("owner", "auditor")))
        return StreamingResponse(examination(seen.keeper.store, service.examining), media_type=JsonLines.media_type)

    @app.get("/metrics", response_class=PlainTextResponse, openapi_extra=_private())
    def metrics(request: Request) -> Response:
        """This replica's metrics, for Prometheus."""
        _caller(request, ("monitor", "auditor"))
        service.metrics.size.set(service.size())
        return Response(generate_latest(service.metrics.registry), media_type="text/plain; version=0.0.4")


def _caller(request: Request, roles: tuple[Role, ...]) -> Caller:
    caller: Caller = request.user
    if caller.role not in roles:
        raise Refusal(403, "forbidden", f"this is for the roles {', '.join(roles)}; the caller's is {caller.role}")
    return caller


def _private(body: type[Body] | None = None) -> dict[str, Any]:
    """A body is parsed straight from its bytes, so FastAPI has to be told of it."""
    described: dict[str, Any] = {"security": [{name: []} for name in _SCHEMES]}
    if body is not None:
        described["requestBody"] = {
            "required": True,
            "content": {"application/json": {"schema": body.model_json_schema()}},
        }
    return described


def _json(body: Body) -> Response:
    return Response(body.encoded(), media_type="application/json")
