"""Passes a command's input and output on unchanged, and keeps the lines that may tell of a blocked file."""

import fcntl
import os
import select
import struct
import termios
import threading
from collections.abc import Callable
from contextlib import suppress

from .streams import CHUNK


def piped(file: int) -> int:
    """A pipe with the rest of a file. Given the file itself, a command could open it again for writing, in /proc."""
    source, (output, pipe) = os.dup(file), os.pipe()

    def feed(offset: int) -> None:
        with suppress(OSError), open(source, "rb"), open(pipe, "wb") as target:
            while data := os.pread(source, CHUNK, offset):
                offset += target.write(data)

    threading.Thread(target=feed, args=(os.lseek(file, 0, os.SEEK_CUR),), daemon=True).start()
    return output


class Relay:
    """It outlives the command for as long as a background process holds its pipe."""

    def __init__(self, target: int, watch: Callable[[bytes], None]) -> None:
        self._target, self._watch, self._lock = os.dup(target), watch, threading.Lock()
        self._source, self.pipe = os.pipe()
        self._is_open = True
        threading.Thread(target=self._run, daemon=True).start()

    def flush(self) -> None:
        """Pass on all that has been written so far."""
        with self._lock:
            if self._is_open:
                self._pass(struct.unpack("i", fcntl.ioctl(self._source, termios.FIONREAD, bytes(4)))[0])

    def _run(self) -> None:
        waiting = select.poll()
        waiting.register(self._source, select.POLLIN)
        while self._is_open:
            waiting.poll()
            with self._lock:
                if self._is_open and waiting.poll(0):
                    self._pass(CHUNK)
        os.close(self._source)  # so a writer whose reader has gone gets its SIGPIPE
        os.close(self._target)

    def _pass(self, most: int) -> None:
        if not most:
            return
        self._watch(data := os.read(self._source, most))
        self._is_open = bool(data)
        while data and self._is_open:
            try:
                data = data[os.write(self._target, data) :]
            except BlockingIOError:
                room = select.poll()
                room.register(self._target, select.POLLOUT)
                room.poll()
            except OSError:
                self._is_open = False
