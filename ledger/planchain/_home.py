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
