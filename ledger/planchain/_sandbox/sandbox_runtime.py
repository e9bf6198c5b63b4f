"""The translation for Anthropic's sandbox-runtime, on macOS. It is tested on Linux, and has not run on a Mac."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from planchain._errors import PlanchainError

from .engine import Launch, Network
from .levels import Level
from .mounts import Mounts

_WILDCARD = re.compile(r"[*?\[\]]")
_SYSTEM_PATH = "/usr/local/bin:/opt/homebrew/bin:/usr/bin:/bin:/usr/sbin:/sbin"


def settings(mounts: Mounts, proxy_port: int) -> dict[str, Any]:
    """There a denial of writing holds for all beneath it, and a read is decided by the nearest entry."""
    lists: dict[str, list[str]] = {"denyRead": [], "allowRead": ["/dev"], "allowWrite": [], "denyWrite": []}
    for path, mount in mounts.items():
        outer = mounts.around(os.path.dirname(path))[1].level if path != "/" else Level.READ
        if mount.level != outer and _WILDCARD.search(path):
            if mount.level > outer:
                continue
            raise PlanchainError(f"sandbox-runtime would take the restricted path {path} for a pattern; rename it")
        if (mount.level == Level.HIDDEN) != (outer == Level.HIDDEN):
            lists["denyRead" if mount.level == Level.HIDDEN else "allowRead"].append(path)
        if (mount.level == Level.WRITE) != (outer == Level.WRITE):
            lists["allowWrite" if mount.level == Level.WRITE else "denyWrite"].append(path)
    if sys.platform == "linux":  # there a command reaches the proxy through a socket
        lists["allowRead"].append("/tmp/claude-http-*.sock")
    # Its own proxy is left with nothing to allow. Listening would let a command reach every port of this machine.
    network = {"allowedDomains": [], "deniedDomains": [], "httpProxyPort": proxy_port, "allowLocalBinding": False}
    return {"filesystem": lists, "network": network}


class _Process:
    def __init__(self, process: subprocess.Popen[bytes], settings_file: str) -> None:
        self._process, self._settings_file = process, settings_file

    def signal(self, number: int) -> None:
        with suppress(OSError):
            os.killpg(self._process.pid, number)

    def wait(self) -> int:
        status = self._process.wait()
        os.unlink(self._settings_file)
        return 128 - status if status < 0 else status


class SandboxRuntime:
    replaces_folders = False
    network: Network | None = None

    def __init__(self, program: str, scratch: Path) -> None:
        self._program, self._scratch = program, scratch
        self._groups: set[int] = set()

    def start(self, mounts: Mounts, launch: Launch, proxy_port: int) -> _Process:
        mounts = Mounts(mounts)
        mounts.setdefault(str(Path(self._program).resolve().parents[1]), mounts["/usr"])  # its helpers run inside
        with tempfile.NamedTemporaryFile("w", dir=self._scratch, suffix=".json", delete=False) as file:
            json.dump(settings(mounts, proxy_port), file)
        # The command's variables must not choose what runs outside, so they are set only inside.
        own = [f"{name}={value}" for name, value in launch.environment.items() if "PROXY" not in name.upper()]
        line = f"cd {shlex.quote(launch.directory)} && exec {shlex.join(['/usr/bin/env', *own, *launch.command])}"
        outside = {
            "PATH": f"{os.path.dirname(self._program)}:{_SYSTEM_PATH}",
            "HOME": launch.environment.get("HOME", "/"),
            "PLANCHAIN_LINE": f"unset PLANCHAIN_LINE NO_PROXY no_proxy; {line}",
        }
        process = subprocess.Popen(
            [self._program, "--settings", file.name, "-c", 'eval "$PLANCHAIN_LINE"'],
            stdin=launch.files[0],
            stdout=launch.files[1],
            stderr=launch.files[2],
            cwd=self._scratch,  # it adds rules of its own for where it starts
            env=outside,
            umask=launch.umask,
            start_new_session=True,
        )
        self._groups.add(process.pid)
        return _Process(process, file.name)

    def is_busy(self) -> bool:
        self._groups = set(filter(_is_alive, self._groups))
        return bool(self._groups)

    def close(self) -> None:
        self.end_processes()

    def end_processes(self) -> None:
        for group in filter(_is_alive, self._groups):
            with suppress(OSError):
                os.killpg(group, signal.SIGKILL)


def _is_alive(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except OSError:
        return False
    return True
