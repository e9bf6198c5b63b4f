"""What Planchain needs of a sandbox program."""

import socket
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from planchain._errors import PlanchainError

from .mounts import Mounts


class DiskChanged(PlanchainError):
    """A path went away, or became a symlink, between being looked at and being mounted. Nothing was run."""


class Launch(NamedTuple):
    command: Sequence[str]
    directory: str
    environment: Mapping[str, str]
    files: Sequence[int]  # standard input, output and error
    umask: int


class Process(Protocol):
    def signal(self, number: int) -> None:
        """To its process group."""

    def wait(self) -> int:
        """Its status, as a shell gives it."""


class Network(Protocol):
    def socket(self, family: socket.AddressFamily = socket.AF_INET) -> socket.socket: ...

    def table(self, name: str) -> str:
        """One of /proc/net."""


class Engine(Protocol):
    replaces_folders: bool  # it can put a private folder in the place of a real one
    network: Network | None  # the commands' own. Without one, they share the machine's loopback

    def start(self, mounts: Mounts, launch: Launch, proxy_port: int) -> Process: ...

    def is_busy(self) -> bool:
        """Whether any process of an earlier command is still running."""

    def end_processes(self) -> None: ...

    def close(self) -> None:
        """End them all, for good."""
