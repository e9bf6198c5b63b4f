"""While the server is busy, a second process checks the signatures of records, on another core.

It is sent envelopes, each after its length, and answers each with one byte. It only ever saves work: a record that it
does not vouch for, whatever the reason, is checked by the server itself.
"""

import asyncio
import contextlib
import socket
import subprocess
import sys
from collections import deque

from planchain_verifier.log import Invalid, check_signature

from .telemetry import log

QUIET_SECONDS = 10.0  # with no answer for this long, the process is idle or stuck, and is ended
_HOLDS, _FAILS, _READY, _LENGTH_BYTES = b"y", b"n", b"r", 4


class SignatureChecker:
    def __init__(self) -> None:
        self._running: asyncio.Task[None] | None = None
        self._output: asyncio.StreamWriter | None = None  # once the process is ready
        self._asked: deque[asyncio.Future[bool]] = deque()

    async def vouches_for(self, envelope: bytes) -> bool:
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._run())
        if self._output is None or self._output.is_closing():
            return False
        answer: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._asked.append(answer)
        self._output.write(len(envelope).to_bytes(_LENGTH_BYTES) + envelope)
        return await answer

    async def close(self) -> None:
        if self._running is not None:
            self._running.cancel()
            await asyncio.wait([self._running])

    async def _run(self) -> None:
        try:
            with contextlib.ExitStack() as stack:
                ours, theirs = (stack.enter_context(end) for end in socket.socketpair())
                # Not asyncio's own, which under uvloop runs the hooks of a fork, and so closes the store.
                command = [sys.executable, "-P", "-m", __name__]
                process = subprocess.Popen(command, stdin=theirs.fileno(), stderr=subprocess.DEVNULL, process_group=0)
                stack.callback(process.wait)
                stack.callback(process.kill)
                theirs.close()
                await self._listen(*await asyncio.open_unix_connection(sock=ours.dup()))
        except TimeoutError:
            pass
        except (OSError, EOFError) as error:
            log("warning", message=f"the process that checks signatures failed ({error!r}); this one checks them")
            await asyncio.sleep(QUIET_SECONDS)  # before another is started

    async def _listen(self, answers: asyncio.StreamReader, output: asyncio.StreamWriter) -> None:
        try:
            await asyncio.wait_for(answers.readexactly(len(_READY)), 6 * QUIET_SECONDS)
            self._output = output
            while True:
                async with asyncio.timeout(QUIET_SECONDS):
                    if not (read := await answers.read(4096)):
                        raise EOFError("it has ended")
                for byte in read:
                    self._answer(holds=byte == _HOLDS[0])
        finally:
            self._output = None
            output.transport.abort()
            while self._asked:
                self._answer(holds=False)

    def _answer(self, *, holds: bool) -> None:
        if not (answer := self._asked.popleft()).cancelled():
            answer.set_result(holds)


def _check_all(link: socket.socket) -> None:
    envelopes = link.makefile("rb")
    link.sendall(_READY)
    while length := envelopes.read(_LENGTH_BYTES):
        try:
            check_signature(envelopes.read(int.from_bytes(length)))
        except Invalid:
            link.sendall(_FAILS)
        else:
            link.sendall(_HOLDS)


if __name__ == "__main__":
    _check_all(socket.socket(fileno=sys.stdin.fileno()))
