"""The first process of an agent's network and process namespaces, which its commands share. They end when it does.

It starts each command's own bubblewrap, and makes sockets in that network. Commands run in user namespaces below
its own, so they can neither trace it nor open its files. It runs as a script, and imports nothing of Planchain.
"""

import json
import os
import select
import signal
import socket
import sys
from contextlib import suppress
from typing import Any, BinaryIO

# Until then standard error is ours, so that a sandbox that could not be made is told from a command that failed.
_READY = b"ready\n"
_SAY_READY = ["/bin/sh", "-c", 'echo ready >&2; exec "$@" 2>&3 3>&-', "sh"]


class Holder:
    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._channels: dict[int, socket.socket] = {}  # by the process id of a command's bubblewrap
        self._groups: dict[socket.socket, int] = {}  # the command's own process group

    def serve(self) -> None:
        woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a first process gets only the signals that it handles
        while True:
            watched: list[Any] = [self._control, woken, *self._groups]
            ready, _, _ = select.select(watched, [], [])
            if woken in ready:
                os.read(woken, 4096)
            for channel in self._groups.keys() & set(ready):
                self._signal(channel)
            self._reap()
            if self._control in ready:
                message, files, _, _ = socket.recv_fds(self._control, 4096, 8)
                if not message:
                    return
                for number in files:
                    os.set_inheritable(number, False)
                self._answer(message.decode(), socket.socket(fileno=files[0]), files[1:])

    def _answer(self, request: str, channel: socket.socket, files: list[int]) -> None:
        try:
            if request == "start":
                self._start(channel, files)
                return
            if request == "processes":
                channel.send(b"%d" % (sum(map(str.isdecimal, os.listdir("/proc"))) - 1))
            elif request == "end":
                if os.getpid() == 1:  # where this means the processes of its own namespace, and no others
                    with suppress(ProcessLookupError):
                        os.kill(-1, signal.SIGKILL)
                channel.send(b"0")
            elif request.startswith("/proc/net/"):
                with open(request) as table:
                    socket.send_fds(channel, [b"0"], [table.fileno()])
            else:
                with socket.socket(int(request)) as made:
                    socket.send_fds(channel, [b"0"], [made.fileno()])
        except OSError as error:
            with suppress(OSError):
                channel.send(f"!{error}".encode(errors="replace"))
        finally:
            for number in files:
                os.close(number)
        channel.close()

    def _start(self, channel: socket.socket, files: list[int]) -> None:
        """`files` are the order, then standard input, output and error. It answers once the sandbox is made."""
        with open(files[0], "rb", closefd=False) as written:
            order: dict[str, Any] = json.load(written)
        (reported, report), (said, say) = os.pipe(), os.pipe()
        with open(reported, "rb") as information, open(said, "rb") as complaints:
            opened = [report, say]
            try:
                options = [_opened(word, opened) if isinstance(word, list) else word for word in order["options"]]
                opened.append(listed := os.memfd_create("options"))
                with open(listed, "wb", closefd=False) as file:
                    file.write(b"".join(os.fsencode(word) + b"\0" for word in options))
                os.lseek(listed, 0, os.SEEK_SET)
                standard, passed = [*files[1:3], say, files[3]], [number for number in opened if number != say]
                process = _spawn(order, ["--args", str(listed), "--info-fd", str(report)], standard, passed)
            finally:
                for number in opened:
                    os.close(number)
            if not (complaint := _read_to(complaints, _READY)).endswith(_READY):
                raise OSError(complaint.decode(errors="replace").strip()[:1000])
            group = json.loads(_read_to(information, b"}\n"))["child-pid"]
        with suppress(OSError):
            channel.send(b"0")
        self._channels[process], self._groups[channel] = channel, group

    def _signal(self, channel: socket.socket) -> None:
        """A channel that closes before its command has ended kills it."""
        try:
            number = int(channel.recv(16) or 0)
        except OSError:
            number = 0
        group = self._groups[channel] if number else self._groups.pop(channel)
        with suppress(OSError):
            os.killpg(group, number or signal.SIGKILL)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if channel := self._channels.pop(ended[0], None):
                    self._groups.pop(channel, None)
                    with channel, suppress(OSError):
                        channel.send(b"%d" % os.waitstatus_to_exitcode(ended[1]))


def _read_to(pipe: BinaryIO, end: bytes) -> bytes:
    text = b""
    while not text.endswith(end) and (line := pipe.readline()):
        text += line
    return text


def _opened(source: list[str], opened: list[int]) -> str:
    """A command that still runs could swap a path for a symlink, so bubblewrap gets the very file that was meant."""
    opened.append(number := os.open(source[0], os.O_PATH | os.O_NOFOLLOW))
    if os.readlink(f"/proc/self/fd/{number}") != source[0] or os.path.islink(source[0]):
        raise OSError(f"{source[0]} changed while the sandbox was being made")
    return str(number)


def _spawn(order: dict[str, Any], options: list[str], standard: list[int], passed: list[int]) -> int:
    for number in passed:
        os.set_inheritable(number, True)
    os.umask(order["umask"])
    return os.posix_spawn(
        order["program"],
        [order["program"], *options, "--", *_SAY_READY, *order["command"]],
        {},
        file_actions=[(os.POSIX_SPAWN_DUP2, number, place) for place, number in enumerate(standard)],
        setsid=True,
        setsigdef=signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP},
        setsigmask=(),
    )


if __name__ == "__main__":
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))  # one for each mount
    os.set_inheritable(int(sys.argv[1]), False)
    Holder(socket.socket(fileno=int(sys.argv[1]))).serve()
