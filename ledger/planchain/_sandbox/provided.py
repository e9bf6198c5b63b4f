"""What a command needs of this machine in order to work at all: system folders, toolchains and caches."""

import os
import stat
import sys
from collections.abc import Iterator, Mapping
from functools import cache

from planchain._effects.confined import SYSTEM_FOLDERS

CACHES = (
    ".cache", ".npm", ".cargo", "go/pkg", ".m2", ".gradle", ".yarn", ".bun/install", ".nuget", ".terraform.d",
    ".local/share/pnpm/store", ".local/state", "Library/Caches",
)  # fmt: skip
_TOOLCHAINS = (
    ".pyenv", ".nvm", ".rustup", ".rbenv", ".asdf", ".volta", ".sdkman", ".local/lib", ".local/pipx",
    ".local/share/mise/installs", ".local/share/uv/python", ".local/share/uv/tools", ".local/share/pipx",
    ".local/share/fnm", ".cache/ms-playwright", ".cache/node/corepack", ".cache/pypoetry/virtualenvs",
)  # fmt: skip
_OF_MACOS = ("/System", "/Library", "/Applications", "/private/etc", "/private/var/db", "/private/var/select")
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


def readable(environment: Mapping[str, str], workspace: str, home: str) -> frozenset[str]:
    """Real paths. Within the workspace and above it, the plan alone decides."""
    found = [*SYSTEM_FOLDERS, *(_OF_MACOS if sys.platform == "darwin" else ()), sys.base_prefix]
    found += (os.path.join(home, name) for name in _TOOLCHAINS)
    found += filter(None, map(environment.get, _CERTIFICATES))
    for folder in filter(os.path.isabs, environment.get("PATH", "").split(os.pathsep)):
        prefix, name = os.path.split(folder.rstrip("/"))
        is_installation = name == "bin" and prefix != f"{home}/.local" and os.path.isdir(f"{prefix}/lib")
        found += [folder, prefix] if is_installation and _is_toolchain(prefix) else [folder]
    real = {os.path.realpath(path) for path in found if os.path.exists(path)}
    above = {path for path in real - set(SYSTEM_FOLDERS) if is_within(workspace, path) or is_within(home, path)}
    return frozenset(path for path in real - above if not is_within(path, workspace))


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


@cache
def system_secrets() -> tuple[str, ...]:
    """What only privileged users may read in /etc. Root keeps its own files even with no capabilities."""
    return tuple(_closed_to_others(os.path.realpath("/etc")))


def _is_toolchain(prefix: str) -> bool:
    """Many projects have a `bin` and a `lib` too."""
    return not os.path.exists(f"{prefix}/.git")


def _closed_to_others(folder: str) -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                continue
            if not entry.stat().st_mode & stat.S_IROTH:
                yield from [entry.path] if os.access(entry.path, os.X_OK if entry.is_dir() else os.R_OK) else []
            elif entry.is_dir() and os.access(entry.path, os.R_OK | os.X_OK):
                yield from _closed_to_others(entry.path)
