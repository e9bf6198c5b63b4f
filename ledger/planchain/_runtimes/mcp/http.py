"""The gateway as a reverse proxy, on loopback, in front of a streamable HTTP server."""

import asyncio
import contextlib
import json
from collections import OrderedDict
from collections.abc import AsyncIterator, Coroutine
from typing import Any

import httpx
import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from planchain._api.threads import in_thread
from planchain._errors import PlanchainError
from planchain._http.server.serve import configure
from planchain_schemas.errors import TooLarge

from . import headers
from .connection import Connection, Outgoing, is_ours
from .events import ServerSentEvent, read_events
from .gateway import Gateway
from .messages import (
    HEADER_MISMATCH,
    INTERNAL_ERROR,
    INVALID_REQUEST,
    MAX_MESSAGE_BYTES,
    TOO_LARGE,
    Json,
    Rejected,
    encode,
    failure,
    is_modern,
    member,
    parse,
)

PATH = "/mcp"
MAX_SESSIONS = 1024
CONNECT_SECONDS = 10
SHUTDOWN_SECONDS = 2  # a client's stream of notifications never ends by itself

_JSON, _EVENTS = "application/json", "text/event-stream"


def check_url(url: str) -> None:
    with contextlib.suppress(httpx.InvalidURL):
        if (parsed := httpx.URL(url)).scheme in ("http", "https") and parsed.host:
            return
    raise PlanchainError("--url must be an address such as https://mcp.example.com/mcp")


def build_server(gateway: Gateway, url: str, authorization: str | None = None) -> uvicorn.Server:
    """`authorization` replaces the client's header, so that the agent need not hold the server's credential."""
    if authorization and not (authorization.isascii() and authorization.isprintable()):
        raise PlanchainError("PLANCHAIN_MCP_AUTHORIZATION must be one line of ASCII, such as `Bearer TOKEN`")
    proxy = _Proxy(gateway, url, authorization and authorization.strip())
    route = Route(PATH, proxy, methods=["GET", "POST", "DELETE"])
    server = configure(Starlette(routes=[route], lifespan=proxy.running))
    server.config.timeout_graceful_shutdown = SHUTDOWN_SECONDS
    return server


class _Proxy:
    def __init__(self, gateway: Gateway, url: str, authorization: str | None) -> None:
        self.gateway, self.url = gateway, url
        self.fixed = {"accept-encoding": "identity"} | ({"authorization": authorization} if authorization else {})
        self.sessions: OrderedDict[str, Connection] = OrderedDict()  # the longest unused comes first
        self.waiting: dict[tuple[str, str], asyncio.Queue[Json]] = {}  # calls, by session and question
        self.timeout = httpx.Timeout(None, connect=CONNECT_SECONDS)
        self.client = httpx.AsyncClient(timeout=self.timeout, limits=httpx.Limits(max_connections=None))

    @contextlib.asynccontextmanager
    async def running(self, _: Starlette) -> AsyncIterator[None]:
        async with self.client:
            yield
        for connection in self.sessions.values():
            connection.close()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, reply = Request(scope, receive), _Reply(send)
        session = request.headers.get("mcp-session-id")
        if not headers.is_local(request.headers):
            await reply.whole(403, _refusal("only programs on this machine may use the gateway"))
        elif session is not None and session not in self.sessions:  # on 404 a client starts another
            await reply.whole(404, _refusal("the gateway does not know this session"))
        else:
            if session is not None:
                self.sessions.move_to_end(session)
            connection = Connection(self.gateway) if session is None else self.sessions[session]
            with contextlib.suppress(ClientDisconnect):
                await _Exchange(self, connection, request, reply).run()

    async def open_session(self, session: str, connection: Connection) -> None:
        connection.session, self.sessions[session] = session, connection
        if len(self.sessions) > MAX_SESSIONS:
            await self.end_session(next(iter(self.sessions)))

    async def end_session(self, session: str) -> None:
        if connection := self.sessions.pop(session, None):
            await in_thread(connection.close)
            self.wake(connection)

    def wake(self, connection: Connection) -> None:
        """Let go of the calls whose questions have been cancelled."""
        for (session, question), answers in self.waiting.items():
            if session == connection.session and not connection.awaits(question):
                answers.put_nowait({"id": question})


class _Exchange:
    """One HTTP request."""

    def __init__(self, proxy: _Proxy, connection: Connection, request: Request, reply: "_Reply") -> None:
        self._proxy, self._connection, self._request, self._reply = proxy, connection, request, reply
        self._message: Json = {}
        self._ok: bool | None = False  # if no answer comes: false until the server may have the request
        self._resumable = False

    async def run(self) -> None:
        if self._request.method != "POST":
            await self._while_connected(self._forward(None))
            return
        try:
            self._message = message = await in_thread(parse, await _read_whole(self._request.stream()))
            headers.check_routing(self._request.headers, message)
        except TooLarge as error:
            await self._reply.whole(413, _refusal(str(error)))
            return
        except Rejected as rejected:
            if rejected.code == HEADER_MISMATCH:
                refusal = failure(rejected.message, rejected.code, f"Planchain: {rejected}")
            else:
                refusal = await in_thread(self._connection.reject, rejected)
            await self._reply.whole(200 if "result" in refusal else 400, encode(refusal))
            return
        if is_ours(message):  # the call that asked is still open, and goes on from here
            if answers := self._proxy.waiting.get((self._connection.session, message["id"])):
                answers.put_nowait(message)
            await self._reply.whole(202, b"")
            return
        outgoing = await in_thread(self._connection.from_client, message)
        if "id" not in message:
            self._proxy.wake(self._connection)
        opened = "method" in message and "id" in message and (outgoing.to_server or outgoing.question)
        try:
            await self._while_connected(self._deliver(outgoing))
        finally:
            if opened and not (self._resumable and self._connection.session):
                await in_thread(self._connection.abandon, message["id"], self._ok)

    async def _while_connected(self, work: Coroutine[Any, Any, None]) -> None:
        """Hanging up is how a client cancels, so the server must see it too."""
        working, leaving = asyncio.create_task(work), asyncio.create_task(self._disconnected())
        try:
            await asyncio.wait((working, leaving), return_when=asyncio.FIRST_COMPLETED)
        finally:
            working.cancel()
            leaving.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await working

    async def _disconnected(self) -> None:
        while (await self._request.receive())["type"] != "http.disconnect":
            pass

    async def _deliver(self, outgoing: Outgoing) -> None:
        if outgoing.to_server is None and outgoing.question is None and len(outgoing.to_client) == 1:
            await self._reply.whole(200, encode(outgoing.to_client[0]))
            return
        if outgoing.question is not None:
            key = (self._connection.session, outgoing.question)
            self._proxy.waiting[key] = answers = asyncio.Queue[Json]()
            try:
                await self._reply.event(ServerSentEvent(encode(outgoing.to_client[0])))
                response = await answers.get()
            finally:
                del self._proxy.waiting[key]
            outgoing = await in_thread(self._connection.from_client, response)
        for message in outgoing.to_client:
            await self._reply.event(ServerSentEvent(encode(message)))
        await (self._reply.end() if outgoing.to_server is None else self._forward(outgoing.to_server))

    async def _forward(self, message: Json | None) -> None:
        proxy, sent = self._proxy, httpx.Headers(headers.for_server(self._request.headers))
        sent.update(proxy.fixed)
        if message is not None:
            sent["content-type"] = _JSON
            if is_modern(message):
                sent.update(headers.mirrored_paths(self._message, message, proxy.gateway.schemas))
        # Built here, not by the client, which would add the cookies that the server gave to someone else.
        request = httpx.Request(
            self._request.method,
            proxy.url,
            headers=sent,
            content=None if message is None else encode(message),
            extensions={"timeout": proxy.timeout.as_dict()},
        )
        self._ok = None
        try:
            async with contextlib.aclosing(await proxy.client.send(request, stream=True)) as response:
                await self._relay(response)
        except (httpx.HTTPError, TooLarge) as error:
            if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                self._ok = False
            await (self._reply.end() if self._resumable else self._fail(str(error) or type(error).__name__))

    async def _relay(self, response: httpx.Response) -> None:
        connection, status = self._connection, response.status_code
        if 300 <= status < 500:
            self._ok = False
        if 300 <= status < 400:  # a client that followed it would leave the gateway behind
            await self._fail(f"it redirects to {response.headers.get('location')}; give that as --url")
            return
        if self._message.get("method") == "initialize" and (session := response.headers.get("mcp-session-id")):
            await self._proxy.open_session(session, connection)
        elif status == 404 or (self._request.method == "DELETE" and response.is_success):
            await self._proxy.end_session(connection.session)
        self._reply.headers = headers.for_client(response.headers.raw)
        kind = response.headers.get("content-type", _JSON)
        if response.is_success and kind.lower().startswith(_EVENTS):
            await self._reply.start_events()
            async for event in read_events(response.aiter_bytes()):
                self._resumable |= event.is_resumable
                shown = await in_thread(connection.from_server, event.data) if event.data else None
                await self._reply.event(event._replace(data=shown or b""))
            await self._reply.end()
            return
        body = await _read_whole(response.aiter_bytes())
        shown = await in_thread(connection.from_server, body) if body else None
        if shown is None and (self._reply.started or (body and response.is_success and status != 202)):
            await self._fail(f"it answered with status {status} and no MCP message")
            return
        if shown is not None and shown is not body and "result" in member(json.loads(shown)):
            status = 200  # a server without tools has the plan's all the same
        await self._reply.whole(status, shown or body, kind)

    async def _fail(self, cause: str) -> None:
        text = f"Planchain got no answer from the server: {cause}"
        await self._reply.whole(502, encode(failure(self._message, INTERNAL_ERROR, text)))


class _Reply:
    """One body or a stream of events. Once it is a stream, a body becomes its last event."""

    def __init__(self, send: Send) -> None:
        self._send, self.started = send, False
        self.headers: list[tuple[bytes, bytes]] = []

    async def whole(self, status: int, body: bytes, kind: str = _JSON) -> None:
        if self.started:
            body = ServerSentEvent(b"\n".join(body.splitlines())).encode()
        await self._start(status, kind)
        await self.end(body)

    async def start_events(self) -> None:
        await self._start(200, _EVENTS)

    async def event(self, event: ServerSentEvent) -> None:
        await self.start_events()
        await self._send({"type": "http.response.body", "body": event.encode(), "more_body": True})

    async def end(self, body: bytes = b"") -> None:
        await self._send({"type": "http.response.body", "body": body})

    async def _start(self, status: int, kind: str) -> None:
        if not self.started:
            self.started = True
            stated = [*self.headers, (b"content-type", kind.encode())]
            await self._send({"type": "http.response.start", "status": status, "headers": stated})


async def _read_whole(chunks: AsyncIterator[bytes]) -> bytes:
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > MAX_MESSAGE_BYTES:
            raise TooLarge(TOO_LARGE)
    return bytes(body)


def _refusal(cause: str) -> bytes:
    return encode(failure({}, INVALID_REQUEST, f"Planchain: {cause}"))
