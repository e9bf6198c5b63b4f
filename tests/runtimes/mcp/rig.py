"""Gateways and servers on loopback, and the official client in front of them."""

import contextlib
import os
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

pytest.importorskip("mcp", reason="needs the mcp package")

import anyio
import uvicorn
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.server import Server
from mcp.types import ElicitResult

from planchain._http.server.serve import listen
from planchain._runtimes.gate import Gate
from planchain._runtimes.mcp.gateway import Gateway
from planchain._runtimes.mcp.http import build_server

MODERN, EARLIER = "2026-07-28", "2025-11-25"
MODES = {MODERN: "auto", EARLIER: "legacy"}
GATEWAY = [sys.executable, "-m", "planchain", "mcp"]
TILL = [sys.executable, str(Path(__file__).with_name("till.py"))]
PATIENCE = 120  # seconds, before a test that would hang fails instead

YES = ElicitResult(action="accept", content={"approve": True})
NO, DISMISSED = ElicitResult(action="decline"), ElicitResult(action="cancel")


def npm_server(name):
    if not (folder := os.environ.get("PLANCHAIN_TEST_MCP")):
        pytest.skip(f"needs @modelcontextprotocol/server-{name}; source .ci/setup/mcp.sh")
    return f"{folder}/mcp-server-{name}"


def started(*command):
    command = list(map(str, command))
    return StdioServerParameters(command=command[0], args=command[1:], env=dict(os.environ))


@contextlib.contextmanager
def serving(server):
    """Yields the address of a uvicorn server, or of an ASGI app, in a thread."""
    if not isinstance(server, uvicorn.Server):
        server = uvicorn.Server(uvicorn.Config(server, log_config=None, ws="none", timeout_graceful_shutdown=1))
    with listen("127.0.0.1", 0) as listener:
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            eventually(lambda: server.started or not thread.is_alive())
            server.should_exit = True
            thread.join()


@contextlib.contextmanager
def gateway_thread(run, url, authorization=None):
    with contextlib.closing(Gateway(Gate(run, "mcp"))) as gateway:  # noqa: SIM117
        with serving(build_server(gateway, url, authorization)) as local:
            yield local


@contextlib.contextmanager
def gateway_process(*options):
    with subprocess.Popen([*GATEWAY, *map(str, options)], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
    assert process.returncode == 0


def over_http(*command):
    """The SDK's HTTP server, of both eras, in front of a server that has only stdio."""

    @contextlib.asynccontextmanager
    async def connected(_):
        async with Client(started(*command), mode="legacy") as client:
            yield client

    async def list_tools(context, _):
        return await context.lifespan_context.list_tools()

    async def call_tool(context, params):
        return await context.lifespan_context.call_tool(params.name, params.arguments)

    return Server("bridge", lifespan=connected, on_list_tools=list_tools, on_call_tool=call_tool).streamable_http_app()


def eventually(look):
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def text_of(result):
    return "".join(part.text for part in result.content)


class User(contextlib.ExitStack):
    """The official client, for tests that are not async. With `forms`, questions gather in `questions`."""

    def __init__(self, server, era, *, forms=False, **options):
        super().__init__()
        self.questions, self.answers = [], queue.SimpleQueue()
        self.portal = self.enter_context(start_blocking_portal())
        options |= {"elicitation_callback": self._elicit} if forms else {}
        try:
            client = Client(server, mode=MODES[era], read_timeout_seconds=PATIENCE, **options)
            self.client = self.enter_context(self.portal.wrap_async_context_manager(client))
        except BaseException:
            self.close()
            raise

    def begin(self, tool, arguments=None, **options):
        return self.portal.start_task_soon(lambda: self.client.call_tool(tool, arguments, **options))

    def call(self, tool, **arguments):
        return self.begin(tool, arguments).result()

    def tools(self):
        return {tool.name for tool in self.portal.call(self.client.list_tools).tools}

    async def _elicit(self, _, params):
        self.questions.append(params.message)
        while self.answers.empty():
            await anyio.sleep(0.01)
        return self.answers.get()
