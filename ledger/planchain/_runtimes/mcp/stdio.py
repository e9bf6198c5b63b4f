"""The gateway between a client on standard input and output, and a server that it starts."""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import IO

from planchain._errors import PlanchainError
from planchain_verifier.explain import printable

from .connection import Connection, Outgoing
from .gateway import Gateway
from .messages import INTERNAL_ERROR, MAX_MESSAGE_BYTES, TOO_LARGE, Rejected, encode, failure, parse

DRAIN_SECONDS = 30  # for the server's last answers, once the client's input has ended
GRACE_SECONDS = 1  # between SIGTERM and SIGKILL; clients wait little longer for the gateway itself


def serve(gateway: Gateway, command: Sequence[str], workspace: str) -> int:
    """Until the client or the server stops. Returns the server's exit status if it stopped first, and otherwise 0."""
    # The server is not to learn the ledger's password or token.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PLANCHAIN_")}
    pipe = subprocess.PIPE
    server = subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=workspace, env=environment, process_group=0)
    return _Relay(Connection(gateway), server).run()


class _Relay:
    """The client's messages are judged one after another, so the server gets them in the order that they were sent."""

    def __init__(self, connection: Connection, server: "subprocess.Popen[bytes]") -> None:
        assert server.stdin and server.stdout
        self._connection, self._server = connection, server
        self._to_server, self._from_server = server.stdin, server.stdout
        self._writing = threading.Lock()
        self._stopped: queue.SimpleQueue[str | Exception] = queue.SimpleQueue()

    def run(self) -> int:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: self._stopped.put("signal"))
        self._start(self._read_client, "client")
        answers = self._start(self._read_server, "server")
        first = self._stopped.get()
        if first == "client":  # it may still be reading, as after `printf … | planchain mcp`
            with contextlib.suppress(queue.Empty):
                self._stopped.get(timeout=DRAIN_SECONDS)
        elif first == "server":  # its output ends a moment before it has an exit status
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._server.wait(GRACE_SECONDS)
        self._stop_server()
        answers.join(GRACE_SECONDS)
        for request in self._connection.close():
            cause = first if isinstance(first, Exception) else "the server has stopped"
            self._tell(encode(failure(request, INTERNAL_ERROR, f"Planchain: no answer will come: {cause}")))
        if isinstance(first, Exception):
            raise PlanchainError(f"the gateway has stopped: {first}")
        return self._server.returncode if first == "server" else 0

    def _start(self, read: Callable[[], None], name: str) -> threading.Thread:
        def work() -> None:
            try:
                read()
                self._stopped.put(name)
            except Exception as error:
                self._stopped.put(error)

        (thread := threading.Thread(target=work, daemon=True)).start()
        return thread

    def _read_client(self) -> None:
        # A reader of its own: Python cannot exit while a thread is blocked in `sys.stdin`.
        for line in _lines(open(sys.stdin.fileno(), "rb", closefd=False)):  # noqa: SIM115
            try:
                if line is None:
                    raise Rejected(TOO_LARGE)
                outgoing = self._connection.from_client(parse(line))
            except Rejected as rejected:
                outgoing = Outgoing([self._connection.reject(rejected)])
            for message in outgoing.to_client:
                self._tell(encode(message))
            if outgoing.to_server is not None:
                with contextlib.suppress(BrokenPipeError):  # the other thread sees the server stop
                    self._to_server.write(encode(outgoing.to_server) + b"\n")
                    self._to_server.flush()
        with contextlib.suppress(BrokenPipeError):
            self._to_server.close()

    def _read_server(self) -> None:
        for line in _lines(self._from_server):
            if line is None:  # nobody can tell which request it answers
                raise PlanchainError(f"from the server, {TOO_LARGE}")
            if (shown := self._connection.from_server(line)) is not None:
                self._tell(shown)
            else:
                text = printable(line[:200].decode(errors="replace"))
                warnings.warn(f"the server printed a line that is no MCP message: {text}", stacklevel=1)

    def _tell(self, line: bytes) -> None:
        with self._writing, contextlib.suppress(BrokenPipeError):
            rest = memoryview(line + b"\n")
            while rest:
                rest = rest[os.write(sys.stdout.fileno(), rest) :]

    def _stop_server(self) -> None:
        """The whole process group, since `npx` and `uvx` leave the work to a child."""
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self._server.poll() is None:
                os.killpg(self._server.pid, number)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._server.wait(GRACE_SECONDS)


def _lines(stream: IO[bytes]) -> Iterator[bytes | None]:
    """None stands for a line that is too long, which is skipped without being held."""
    while line := stream.readline(MAX_MESSAGE_BYTES + 1):
        if len(line) > MAX_MESSAGE_BYTES:
            yield None
            while line and not line.endswith(b"\n"):
                line = stream.readline(2**20)
        elif line := line.strip():
            yield line
