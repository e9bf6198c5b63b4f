"""Server-sent events, as the HTML standard defines them. Only CR and LF end a line, unlike in `str.splitlines`."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from planchain_schemas.errors import TooLarge

from .messages import MAX_MESSAGE_BYTES, TOO_LARGE


class ServerSentEvent(NamedTuple):
    data: bytes = b""
    others: tuple[bytes, ...] = ()  # its remaining lines: `id`, `event`, `retry` and comments

    @property
    def is_resumable(self) -> bool:
        return any(line.startswith(b"id:") for line in self.others)

    def encode(self) -> bytes:
        data = [b"data: " + line for line in self.data.split(b"\n")] if self.data or self.is_resumable else []
        return b"\n".join([*self.others, *data]) + b"\n\n"


async def read_events(chunks: AsyncIterator[bytes]) -> AsyncIterator[ServerSentEvent]:
    data: list[bytes] = []
    others: list[bytes] = []
    line, size, ended_in_cr, first = bytearray(), 0, False, True
    async for chunk in chunks:
        pieces = (chunk.removeprefix(b"\n") if ended_in_cr else chunk).splitlines(keepends=True)
        ended_in_cr = chunk.endswith(b"\r") if chunk else ended_in_cr
        for piece in pieces:
            line += piece
            if (size := size + len(piece)) > MAX_MESSAGE_BYTES:
                raise TooLarge(TOO_LARGE)
            if not piece.endswith((b"\r", b"\n")):
                continue
            whole = bytes(line).rstrip(b"\r\n").removeprefix(b"\xef\xbb\xbf" if first else b"")
            line, first = bytearray(), False
            name, _, value = whole.partition(b":")
            if name == b"data":
                data.append(value.removeprefix(b" "))
            elif whole:
                others.append(whole)
            # A comment that keeps the stream alive need not be followed by a blank line.
            if not whole or (not name and not data and len(others) == 1):
                if data or others:
                    yield ServerSentEvent(b"\n".join(data), tuple(others))
                data, others, size = [], [], 0
