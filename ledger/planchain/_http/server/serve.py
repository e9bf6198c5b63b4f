"""Running the server."""

import gc
import logging
import signal
import socket
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from planchain._errors import PlanchainError

from .telemetry import LibraryLog, log

SHUTDOWN_SECONDS = 20
MAX_HEADER_BYTES = 2**17


class BoundedHeaders(HttpToolsProtocol):
    """httptools gathers headers and trailers without limit, before anyone has been asked for a credential.

    h11 has such a limit, but makes each decision cost the server a fifth more.
    """

    _gathered = 0

    def data_received(self, data: bytes) -> None:
        self._gathered += len(data)
        super().data_received(data)
        if self._gathered > MAX_HEADER_BYTES:
            self.transport.abort()

    def on_headers_complete(self) -> None:
        self._gathered = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._gathered = 0
        super().on_body(body)


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise PlanchainError(f"cannot listen on {host}, port {port}: {error.strerror}") from None


def address_of(listener: socket.socket, host: str, scheme: str = "http") -> str:
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


def configure(app: ASGIApp, certificate: Path | None = None, key: Path | None = None) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=BoundedHeaders,
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than a load balancer's usual 60, so that it is never the server that hangs up
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        ssl_certfile=certificate,
        ssl_keyfile=key,
    )
    try:
        config.load()
    except OSError as error:
        raise PlanchainError(f"cannot use the TLS certificate {certificate} and its key: {error}") from None
    return uvicorn.Server(config)


def run(server: uvicorn.Server, listener: socket.socket) -> None:
    """Until SIGTERM or SIGINT. Requests that are under way are answered first."""
    logging.basicConfig(level=logging.WARNING, handlers=[LibraryLog()])
    logging.captureWarnings(True)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, server.handle_exit)  # uvicorn raises it again once it has shut down
    gc.freeze()
    gc.set_threshold(20_000)  # at the default, the requests in flight are searched for garbage in every group
    server.run([listener])
    log("stopped")
