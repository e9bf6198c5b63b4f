"""A process that keeps one agent's sandbox between commands, for the hooks and for `planchain exec`.

It runs only the lines that have a ticket. It ends when nothing has run for a while, or its socket has been removed.
"""

import contextlib
import json
import os
import signal
import socket
import sys
import threading
import time
from pathlib import Path

from planchain._api.ledger import Ledger
from planchain._api.run import Run
from planchain._api.shell import reading_of, sandbox_of
from planchain._background import listening
from planchain._errors import PlanchainError
from planchain._sandbox import tickets
from planchain._sandbox.client import NOT_RUN
from planchain._sandbox.command import Command
from planchain._sandbox.sandbox import Line

_IDLE_SECONDS = 900
_POLL_SECONDS = 0.2
_MOST_REQUEST_BYTES = 1 << 24


class _Server:
    def __init__(self, run: Run, location: str) -> None:
        self._run, self._location = run, location

    def serve(self, listener: socket.socket, address: Path) -> None:
        with contextlib.suppress(OSError, PlanchainError):  # the first line meets it again, and is told
            sandbox_of(self._run).warm_up()
        listener.settimeout(_POLL_SECONDS)
        used, answering = time.monotonic(), list[threading.Thread]()
        while address.exists():
            with contextlib.suppress(TimeoutError):
                answering.append(threading.Thread(target=self._answer, args=(listener.accept()[0],), daemon=True))
                answering[-1].start()
            answering = [thread for thread in answering if thread.is_alive()]
            if answering or not all(it.is_idle or it.is_closed for it in self._run._session.sandboxes.values()):
                used = time.monotonic()
            elif time.monotonic() - used > _IDLE_SECONDS:
                if not tickets.has_waiting(self._location, self._run.id):
                    address.unlink()
                used = time.monotonic()

    def _answer(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError), contextlib.ExitStack() as closing:
            connection.settimeout(None)
            size, files, _, _ = socket.recv_fds(connection, 8, 3)
            for number in files:
                os.set_inheritable(number, False)
                closing.callback(os.close, number)
            if len(files) != 3 or not 0 < int.from_bytes(size) < _MOST_REQUEST_BYTES:
                return
            request = b""
            while (left := int.from_bytes(size) - len(request)) and (more := connection.recv(left)):
                request += more
            try:
                status, text = self._confine([*map(os.fsdecode, request.split(b"\0"))], files, connection)
            except (OSError, PlanchainError) as error:
                status, text = NOT_RUN, f"planchain: {error}\n"
            with contextlib.suppress(OSError):
                os.write(files[2], text.encode(errors="replace"))
            closing.close()
            connection.send(bytes([status]))
            connection.shutdown(socket.SHUT_RDWR)

    def _confine(self, request: list[str], files: list[int], connection: socket.socket) -> tuple[int, str]:
        ticket, directory, umask, *variables = request
        issued, running, ended, last_directory = (
            tickets.ticket_file(self._location, ticket, stage) for stage in ("issued", "running", "ended", "directory")
        )
        try:
            order = json.loads(issued.read_text())
            if order["agent"] != self._run.id:
                raise FileNotFoundError
            issued.rename(running)
        except FileNotFoundError:
            raise PlanchainError("this command has run before, or was never judged; make the call again") from None
        last_directory.symlink_to(directory)
        environment = {name: value for name, _, value in (variable.partition("=") for variable in variables) if name}
        line = Line(order["line"], reading_of(self._run, order["action"]), directory, environment, files, int(umask))
        sandbox = sandbox_of(self._run)
        command = sandbox.start(line)
        threading.Thread(target=_pass_signals, args=(connection.dup(), command), daemon=True).start()
        report = sandbox.finish(command, lambda: running.exists() and not running.with_suffix(".left").exists())
        last_directory.unlink()
        last_directory.symlink_to(report.directory)
        ended.write_text(json.dumps(tickets.Report(True, report.changed, report.notes, report.questions)))
        running.unlink(missing_ok=True)
        return report.status, report.text


def _pass_signals(connection: socket.socket, command: Command) -> None:
    """A client that is killed takes its line with it."""
    with connection, contextlib.suppress(OSError):
        while numbers := connection.recv(16):
            for number in numbers:
                command.signal(number)
    command.signal(signal.SIGKILL)


def main(address: Path, agent: str) -> None:
    location = os.fsdecode(sys.stdin.buffer.read())
    with listening(address) as listener, Ledger(location) as ledger:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        _Server(ledger.resume(agent), location).serve(listener, address)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
