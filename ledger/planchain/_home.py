"""Where a ledger's files lie when the user names no place."""

import os
from pathlib import Path


def default_location() -> str:
    """`$PLANCHAIN_HOME`, which may also be a URL, else the user's data folder."""
    return os.environ.get("PLANCHAIN_HOME") or _data_folder()


def local_folder(location: str) -> Path:
    """The folder that holds this machine's keys for the ledger at `location`."""
    for candidate in (location, os.environ.get("PLANCHAIN_HOME")):
        if candidate and "://" not in candidate:
            return Path(candidate).expanduser().resolve()
    return Path(_data_folder()).resolve()


def _data_folder() -> str:
    import platformdirs

    return platformdirs.user_data_dir("planchain")
