"""Where a ledger's files lie when the user names no place."""

import ipaddress
import os
from pathlib import Path


def default_location() -> str:
    """`$PLANCHAIN_HOME`, which may also be a URL, else the user's data folder."""
    return os.environ.get("PLANCHAIN_HOME") or _data_folder()


def local_folder(location: str) -> Path:
    """The folder that holds this machine's keys for the ledger at `location`."""
    for candidate in (location, os.environ.get("PLANCHAIN_HOME")):
        if candidate and "://" not in candidate:
            return full_path(candidate)
    return Path(_data_folder()).resolve()


def check_location(location: str) -> str:
    """Taken for a folder, `host:port` would make a local ledger that its user believes to be the server's."""
    import re  # a hook imports this module, and must start quickly

    if re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:]+\]):\d+(/.*)?", location) and not Path(location).is_dir():
        from ._errors import PlanchainError

        scheme = "http" if is_loopback(location.partition("/")[0].rpartition(":")[0].strip("[]")) else "https"
        raise PlanchainError(
            f"{location} looks like a server; write {scheme}://{location}, or ./{location} for a folder"
        )
    return location


def hooks_folder(location: str) -> Path:
    return local_folder(location) / "hooks"


def full_path(path: str | os.PathLike[str]) -> Path:
    try:
        return Path(path).expanduser().resolve()
    except (RuntimeError, ValueError) as error:  # `~nobody`, a loop of symlinks, a NUL
        from ._errors import PlanchainError  # a hook imports this module, and must start quickly

        raise PlanchainError(f"cannot use the path {path}: {error}") from None


def _data_folder() -> str:
    import platformdirs

    return platformdirs.user_data_dir("planchain")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
