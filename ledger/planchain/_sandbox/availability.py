"""Whether a sandbox starts on this machine, and if not, how to mend that."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from planchain._effects.system_programs import system_program

RUNTIME_VARIABLE = "PLANCHAIN_SANDBOX_RUNTIME"
NAMESPACES = ("--unshare-user", "--unshare-net", "--unshare-pid", "--unshare-ipc")
_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_INSTALL = {"apt-get": "apt-get install", "dnf": "dnf install", "pacman": "pacman -S", "apk": "apk add"}

_working: set[str] = set()


class Obstacle(NamedTuple):
    reason: str
    remedy: str  # a command

    def __str__(self) -> str:
        return f"No sandbox starts here: {self.reason}. To mend that, run `{self.remedy}`."


def bash(line: str) -> list[str]:
    return [system_program("bash") or "/bin/bash", "--norc", "-c", line]


def uses_runtime() -> bool:
    """Whether the sandbox is Anthropic's sandbox-runtime, and not bubblewrap."""
    return sys.platform == "darwin" or bool(os.environ.get(RUNTIME_VARIABLE))


def program() -> str | None:
    if not uses_runtime():
        return system_program("bwrap")
    return shutil.which(os.environ.get(RUNTIME_VARIABLE) or system_program("srt") or os.devnull)


def obstacle() -> Obstacle | None:
    found = program()
    if found in _working:
        return None
    if uses_runtime():
        reason = f"sandbox-runtime is in no system folder, and {RUNTIME_VARIABLE} does not name it"
        return None if found else Obstacle(reason, "npm install -g @anthropic-ai/sandbox-runtime")
    if found is None:
        return Obstacle("bubblewrap is not installed", _install())
    if failure := _failure(found):
        return _explained(found, failure)
    _working.add(found)
    return None


def _failure(bwrap: str) -> str:
    """Try what a command needs: one sandbox within another, and a mount by descriptor."""
    inner = '"$0" --unshare-user --cap-drop ALL --ro-bind-fd 3 / --dev /dev /bin/sh -c : 3</'
    command = [bwrap, *NAMESPACES, "--dev-bind", "/", "/", "--proc", "/proc", "/bin/sh", "-c", inner, bwrap]
    try:
        tried = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env={}, timeout=10)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return "" if tried.returncode == 0 else tried.stderr.decode(errors="replace").strip()[:200] or "it failed"


def _explained(bwrap: str, failure: str) -> Obstacle:
    if "Unknown option" in failure:
        return Obstacle("this bubblewrap is too old to have `--bind-fd`", _install())
    if os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv"):
        options = (f"--security-opt {name}=unconfined" for name in ("seccomp", "apparmor", "systempaths"))
        return Obstacle(f"this container forbids it ({failure})", f"docker run {' '.join(options)} …")
    if _APPARMOR.exists() and _APPARMOR.read_text().strip() == "1":
        profile = f"abi <abi/4.0>, profile bwrap {bwrap} flags=(unconfined) {{ userns, }}"
        remedy = f"echo '{profile}' | sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap"
        return Obstacle(f"AppArmor forbids user namespaces ({failure})", remedy)
    settings = "user.max_user_namespaces=15000 kernel.unprivileged_userns_clone=1"
    return Obstacle(f"bubblewrap cannot make its namespaces ({failure})", f"sudo sysctl -e -w {settings}")


def _install() -> str:
    found = (command for name, command in _INSTALL.items() if shutil.which(name, path=f"{os.defpath}:/sbin"))
    return f"sudo {next(found, _INSTALL['apt-get'])} bubblewrap"
