"""The reverse proxy, in front of the official SDK's server or of one that says what it was sent."""

import asyncio
import contextlib
import json
from typing import Annotated

import pytest

from runtimes.mcp import rig  # isort: skip  (it skips this module without the SDK)

import httpx
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.streamable_http import EventMessage, EventStore
from mcp.types import ElicitRequest, ElicitRequestFormParams, ElicitResult, InputRequiredResult
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from planchain._runtimes.mcp import events, http

ANYTHING = {"allow": {"call": {"*": "any"}}}
REFUND = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "refund", "arguments": {"amount": 5}}}
HELLO = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"capabilities": {"elicitation": {}}}}
both_eras = pytest.mark.parametrize("era", rig.MODES)


class Colour(BaseModel):
    name: str


class Events(EventStore):
    def __init__(self):
        self.kept = []

    async def store_event(self, stream_id, message):
        self.kept.append((stream_id, message))
        return str(len(self.kept))

    async def replay_events_after(self, last_event_id, send_callback):
        wanted = self.kept[int(last_event_id) - 1][0]
        for number, (stream, message) in enumerate(self.kept, 1):
            if number > int(last_event_id) and stream == wanted and message:
                await send_callback(EventMessage(message, str(number)))
        return wanted


def shop(seen):
    server = MCPServer("shop", log_level="ERROR")

    @server.tool()
    async def slow(context: Context) -> str:
        await context.report_progress(1)
        try:
            await asyncio.sleep(rig.PATIENCE)
        finally:
            seen.append("stopped")
        return "late"

    @server.tool()
    async def paint(context: Context) -> str | InputRequiredResult:
        if context.protocol_version != rig.MODERN:
            return (await context.elicit("Which colour?", Colour)).data.name
        if context.request_state == "asked":
            return context.input_responses["colour"].content["name"]
        form = ElicitRequestFormParams(message="Which colour?", requested_schema=Colour.model_json_schema())
        return InputRequiredResult(input_requests={"colour": ElicitRequest(params=form)}, request_state="asked")

    @server.tool()
    async def later(context: Context) -> str:
        await context.close_sse_stream()
        return "resumed"

    @server.tool()
    async def announce(context: Context) -> str:
        await context.notify_tools_changed()
        return "announced"

    @server.tool()
    def show(path: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Path"})]) -> str:
        return path

    return server


@pytest.fixture
def stack():
    with contextlib.ExitStack() as opened:
        yield opened


@pytest.fixture
def visit(staged, stack):
    def visit(era, plan=ANYTHING, seen=None, **serving):
        stage, url = staged(**plan), stack.enter_context(rig.serving(shop(seen).streamable_http_app(**serving)))
        local = stack.enter_context(rig.gateway_thread(stage.run, url))
        return stage, stack.enter_context(rig.User(local, era, forms=True))

    return visit


@pytest.fixture
def post(staged, stack):
    """`post.heard` has each request that reached the server, and `post.answer` is its next answer."""

    async def server(scope, receive, send):
        if scope["type"] == "http":
            request = Request(scope, receive)
            post.heard.append((request.method, request.headers, body := await request.body()))
            result = {"jsonrpc": "2.0", "id": json.loads(body or "{}").get("id"), "result": {}}
            await (post.answer or JSONResponse(result, headers={"Mcp-Session-Id": "s"}))(scope, receive, send)

    def post(message=REFUND, headers=(), method="POST"):
        return post.client.request(method, post.url, content=json.dumps(message, indent=1), headers=headers)

    post.stage, post.heard, post.answer, post.server = staged(), [], None, stack.enter_context(contextlib.ExitStack())
    post.url = stack.enter_context(rig.gateway_thread(post.stage.run, post.server.enter_context(rig.serving(server))))
    post.client = stack.enter_context(httpx.Client(timeout=rig.PATIENCE))
    return post


@both_eras
def test_the_servers_own_question_follows_ours_and_is_one_action(visit, era):
    stage, user = visit(era, {"ask": {"call": {"paint": "any"}}})
    user.answers.put(rig.YES)
    user.answers.put(ElicitResult(action="accept", content={"name": "teal"}))
    assert rig.text_of(user.call("paint")) == "teal"
    assert [question[:9] for question in user.questions] == ["Planchain", "Which col"]
    assert (len(stage.rows("action", "allow")), stage.outcomes()) == (1, [True])


@both_eras
def test_progress_streams_and_a_cancellation_reaches_the_server(visit, era):
    stage, user = visit(era, seen=(seen := []))

    async def note(progress, *_):
        seen.append(progress)

    call = user.begin("slow", progress_callback=note)
    rig.eventually(lambda: seen == [1])
    call.cancel()
    rig.eventually(lambda: seen == [1, "stopped"])
    assert rig.eventually(lambda: stage.outcomes()) == [None]


def test_a_result_that_comes_on_a_resumed_stream_is_the_outcome(visit):
    stage, user = visit(rig.EARLIER, event_store=Events(), retry_interval=10)
    assert rig.text_of(user.call("later")) == "resumed"
    assert stage.outcomes() == [True]


def test_a_subscription_streams_through(visit):
    _, user = visit(rig.MODERN)

    async def listen():
        async with user.client.listen(tools_list_changed=True) as subscription:
            await user.client.call_tool("announce")
            return type(await anext(aiter(subscription))).__name__

    assert user.portal.call(listen) == "ToolsListChanged"


@pytest.mark.parametrize("serving", [{}, {"json_response": True}])
def test_a_header_that_mirrors_a_path_follows_it(visit, serving):
    stage, user = visit(rig.MODERN, {"tools": {"show": {"read": "path"}}, "allow": {"read": "**"}}, **serving)
    assert "show" in user.tools()
    assert rig.text_of(user.call("show", path="é.txt")) == f"{stage.workspace}/é.txt"


def test_without_a_session_the_earlier_era_has_no_forms(visit):
    _, user = visit(rig.EARLIER, {"ask": {"call": {"paint": "any"}}}, stateless_http=True)
    assert "planchain approve" in rig.text_of(user.call("paint"))


def test_the_server_gets_the_protocols_headers_and_the_message_as_parsed(post):
    headers = {"Mcp-Method": "tools/call", "Mcp-Name": "=?base64?cmVmdW5k?=", "Mcp-Param-Amount": "5"}
    headers |= {"MCP-Protocol-Version": rig.MODERN, "Authorization": "Bearer theirs"}
    assert post(headers=headers | {"Content-Type": "application/json; charset=utf-7"}).status_code == 200
    ((_, heard, body),) = post.heard
    assert {name: heard[name] for name in headers} == headers
    assert (heard["content-type"], body) == ("application/json", json.dumps(REFUND, separators=(",", ":")).encode())


def test_the_gateways_credential_replaces_the_clients(post, monkeypatch):
    monkeypatch.setenv("PLANCHAIN_MCP_AUTHORIZATION", "Bearer ours")
    with rig.gateway_process("--run", "shop", "--url", post.url, "--json") as announced:  # in front of the other
        assert json.loads(announced)["run"] == "shop"
        post.client.post(json.loads(announced)["url"], json=HELLO, headers={"Authorization": "Bearer theirs"})
    assert post.heard[0][1].getlist("authorization") == ["Bearer ours"]


@pytest.mark.parametrize(
    ("message", "headers", "status"),
    [
        (REFUND, {"Mcp-Name": "wipe"}, 400),
        (REFUND, [("Mcp-Name", "refund"), ("Mcp-Name", "wipe")], 400),
        (REFUND | {"method": "ping"}, {"Mcp-Method": "tools/call"}, 400),
        ([REFUND], {}, 400),
        (REFUND, {"Origin": "http://shop.example"}, 403),
        (REFUND, {"Origin": "http://127.0.0.1:1"}, 403),
        (REFUND, {"Host": "shop.example"}, 403),
        (REFUND, {"Mcp-Session-Id": "unknown"}, 404),
        (REFUND | {"padding": "x" * 2000}, {}, 413),
    ],
)
def test_a_bad_request_is_neither_forwarded_nor_charged(post, monkeypatch, message, headers, status):
    monkeypatch.setattr(http, "MAX_MESSAGE_BYTES", 1000)
    answer = post(message, headers)
    assert (answer.status_code, "Planchain" in answer.json()["error"]["message"]) == (status, True)
    assert post.heard == post.stage.rows("action") == []


def test_get_and_delete_carry_no_body_and_delete_ends_the_session(post):
    session = {"Mcp-Session-Id": post(HELLO).headers["mcp-session-id"]}
    post(headers=session | {"Last-Event-ID": "4"}, method="GET")
    post(headers=session, method="DELETE")
    assert [(method, body) for method, _, body in post.heard[1:]] == [("GET", b""), ("DELETE", b"")]
    assert post.heard[1][1]["last-event-id"] == "4"
    assert post(headers=session).status_code == 404


def test_the_longest_unused_session_makes_room(post, monkeypatch):
    monkeypatch.setattr(http, "MAX_SESSIONS", 1)
    post(HELLO)
    post.answer = JSONResponse({"id": 0, "result": {}}, headers={"Mcp-Session-Id": "t"})
    post(HELLO)
    assert [post(HELLO, {"Mcp-Session-Id": name}).status_code for name in "st"] == [404, 200]


def test_cancelling_a_call_ends_the_stream_of_its_question(post):
    session = {"Mcp-Session-Id": post(HELLO).headers["mcp-session-id"]}
    call = REFUND | {"params": {"name": "refund", "arguments": {"amount": 80}}}
    with post.client.stream("POST", post.url, json=call, headers=session) as stream:
        lines = stream.iter_lines()
        yes = {"jsonrpc": "2.0", "id": json.loads(next(lines)[6:])["id"], "result": rig.YES.model_dump()}
        post(yes)  # from outside the session
        post({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}, session)
        assert list(lines) == [""]
    assert post(yes, session).status_code == 202
    assert post.stage.rows("approval") == []


@pytest.mark.parametrize(
    ("answer", "status", "ok"),
    [
        (Response("Who?", 401, {"WWW-Authenticate": "Bearer"}), 401, False),
        (Response(None, 307, {"Location": "/elsewhere"}), 502, False),
        (Response("Oops", 500), 500, None),
        (JSONResponse([{"id": 1, "result": {}}]), 502, None),
        (Response(": gone\n\n", media_type="text/event-stream"), 200, None),
        (None, 502, False),
    ],
)
def test_a_call_without_an_answer_is_no_success(post, answer, status, ok):
    post.answer = answer or post.server.close()
    got = post()
    assert (got.status_code, "location" in got.headers) == (status, False)
    assert ("www-authenticate" in got.headers) == (status == 401)
    assert rig.eventually(lambda: post.stage.outcomes()) == [ok]


def read_events(*chunks):
    async def arrive():
        for chunk in chunks:
            yield chunk

    async def gather():
        return [event async for event in events.read_events(arrive())]

    return asyncio.run(gather())


@pytest.mark.parametrize("end", ["\n", "\r", "\r\n"])
def test_events_read_the_same_wherever_the_stream_is_cut(end, monkeypatch):
    stream = "\ufeffdata:a\u2028\x0c\ndata:  b\nid: 1\n\n: alive\nevent: m\ndata: c\n\ndata: cut".replace(
        "\n", end
    ).encode()
    meant = [("a\u2028\x0c\n b".encode(), (b"id: 1",)), (b"", (b": alive",)), (b"c", (b"event: m",))]
    for cut in range(len(stream)):
        assert read_events(stream[:cut], stream[cut:]) == meant
    assert read_events(*(events.ServerSentEvent(*event).encode() for event in meant)) == meant
    monkeypatch.setattr(events, "MAX_MESSAGE_BYTES", 20)
    with pytest.raises(ValueError, match="larger than"):
        read_events(stream)
