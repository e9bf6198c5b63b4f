"""The translation for bubblewrap, on Linux."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from planchain._errors import PlanchainError

from .availability import NAMESPACES
from .engine import DiskChanged, Launch, Network
from .levels import Level
from .mounts import Mounts

Word = str | list[str]  # a path in a list is opened, and passed as a descriptor

_LINKED_INTO_USR = ("/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")


def options(mounts: Mounts, launch: Launch) -> Iterator[Word]:
    yield from ("--unshare-user", "--cap-drop", "ALL", "--new-session")
    for path, mount in mounts.items():
        if mount.level != Level.HIDDEN:
            yield from ("--bind-fd" if mount.level == Level.WRITE else "--ro-bind-fd", [mount.private or path], path)
        elif not mount.is_folder:
            yield from ("--ro-bind", os.devnull, path)  # no device can be opened on such a mount
        elif path != "/":
            yield from ("--perms", "0111", "--tmpfs", path)
    if mounts["/"].level == Level.HIDDEN:
        for link in filter(os.path.islink, _LINKED_INTO_USR):
            yield from ("--symlink", os.readlink(link), link)
        for link, target in _links_on_the_way(
            mounts, [launch.directory, *launch.environment.get("PATH", "").split(":")]
        ):
            yield from ("--symlink", target, link)
    # Root could otherwise write the kernel's settings, which ask for no capability.
    yield from ("--dev", "/dev", "--ro-bind", "/proc", "/proc")
    for path, mount in mounts.items():
        if mount.level == Level.HIDDEN and mount.is_folder:
            yield from ("--remount-ro", path)
    yield from ("--chdir", launch.directory)
    for name, value in launch.environment.items():
        yield from ("--setenv", name, value)


def _links_on_the_way(mounts: Mounts, paths: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Symlinks in hidden folders that lead to a visible one, as `/home` does on some systems."""
    found = {}
    for path in filter(os.path.isabs, paths):
        if (real := os.path.realpath(path)) != path and mounts.around(real)[1].level != Level.HIDDEN:
            link = next(
                (above for above in map(str, (*reversed(Path(path).parents), path)) if os.path.islink(above)), ""
            )
            if link and link not in _LINKED_INTO_USR and mounts.around(link)[1].level == Level.HIDDEN:
                found[link] = os.path.realpath(link)
    return iter(found.items())


class _Process:
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._reply: bytes | None = None

    def signal(self, number: int) -> None:
        with suppress(OSError):
            self._channel.send(b"%d" % number)

    def wait(self) -> int:
        if self._reply is None:
            try:
                self._reply = self._channel.recv(4096)
            except ConnectionResetError:  # a signal was on its way as it ended, and the status is still there
                self._reply = self._channel.recv(4096)
            self._channel.close()
        status = int(_checked(self._reply or b"-9"))
        return 128 - status if status < 0 else status


class Bubblewrap:
    replaces_folders = True

    def __init__(self, program: str) -> None:
        self._program = program
        self.network: Network | None = self
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        python = [os.path.realpath(sys.executable), "-I", "-S", str(Path(__file__).with_name("holder.py"))]
        whole_disk = ["--as-pid-1", "--dev-bind", "/", "/", "--proc", "/proc"]
        with theirs:
            self._holder = subprocess.Popen(
                [program, *NAMESPACES, *whole_disk, *python, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={"LANG": "C.UTF-8"},
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def start(self, mounts: Mounts, launch: Launch, proxy_port: int) -> _Process:
        order = {"program": self._program, "command": launch.command, "umask": launch.umask}
        with open(os.memfd_create("order"), "w+") as file:
            json.dump({**order, "options": list(options(mounts, launch))}, file)
            file.seek(0)
            channel = self._ask("start", [file.fileno(), *launch.files])
        try:
            _checked(channel.recv(4096), DiskChanged)
        except BaseException:
            channel.close()
            raise
        return _Process(channel)

    def is_busy(self) -> bool:
        with self._ask("processes") as channel:
            return int(_checked(channel.recv(4096))) > 0

    def end_processes(self) -> None:
        with self._ask("end") as channel:
            _checked(channel.recv(4096))

    def table(self, name: str) -> str:
        with open(self._descriptor(f"/proc/net/{name}")) as table:
            return table.read()

    def close(self) -> None:
        with self._control, suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        self._holder.wait()

    def _descriptor(self, request: str) -> int:
        with self._ask(request) as channel:
            reply, files, _, _ = socket.recv_fds(channel, 4096, 1)
        if not files:
            raise OSError(reply[1:].decode())
        os.set_inheritable(files[0], False)
        return files[0]

    def _ask(self, request: str, files: Sequence[int] = ()) -> socket.socket:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            try:
                socket.send_fds(self._control, [request.encode()], [theirs.fileno(), *files])
            except OSError:
                ours.close()
                raise
        return ours

    def socket(self, family: socket.AddressFamily = socket.AF_INET) -> socket.socket:
        return socket.socket(fileno=self._descriptor(str(int(family))))


def _checked(reply: bytes, error: type[PlanchainError] = PlanchainError) -> bytes:
    if reply[:1] in (b"", b"!"):
        raise error(f"the sandbox did not start: {reply[1:].decode() or 'its first process has ended'}")
    return reply
