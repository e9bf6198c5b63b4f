"""Where a key's passphrase comes from. Only the command line ever asks, and only a person who can answer."""

import getpass
import os
import threading
from pathlib import Path

from planchain._errors import PlanchainError
from planchain._home import full_path

VARIABLE, FILE_VARIABLE = "PLANCHAIN_PASSPHRASE", "PLANCHAIN_PASSPHRASE_FILE"
MAX_BYTES = 1023  # OpenSSL's own limit

_may_prompt = False
_typed: dict[Path, bytes] = {}  # a command may open one key several times


class Locked(PlanchainError):
    """A key has a passphrase, and there is nowhere to get it from."""


def allow_prompts() -> None:
    global _may_prompt
    _may_prompt = True


def passphrase_of(path: Path) -> bytes:
    if stated := _stated():
        return stated
    if path not in _typed:
        if not _can_prompt():
            raise Locked(f"{path} has a passphrase; set ${FILE_VARIABLE} to a file that holds it, or ${VARIABLE}")
        _typed[path] = _ask(f"Passphrase of {path.name}: ")
    return _typed[path]


def new_passphrase(file: Path | None = None, *, unlike_stated: bool = False) -> bytes:
    """From `file`, the environment or the terminal. With `unlike_stated`, the environment holds the old one."""
    if file is not None:
        return _read(file)
    if not unlike_stated and (stated := _stated()):
        return stated
    if not _can_prompt():
        advice = "give --new-passphrase-file" if unlike_stated else f"set ${FILE_VARIABLE} or ${VARIABLE}"
        raise PlanchainError(f"there is no terminal on which to ask for the new passphrase; {advice}")
    if (typed := _ask("New passphrase: ")) != _ask("The same again: "):
        raise PlanchainError("the two passphrases differ")
    return typed


def _stated() -> bytes | None:
    text, file = os.environ.get(VARIABLE), os.environ.get(FILE_VARIABLE)
    if text and file:
        raise PlanchainError(f"both ${VARIABLE} and ${FILE_VARIABLE} are set; keep one")
    return _read(Path(file)) if file else _checked(os.fsencode(text), f"${VARIABLE}") if text else None


def _read(file: Path) -> bytes:
    """The first line, whichever editor saved it."""
    try:
        with full_path(file).open(encoding="utf-8-sig") as lines:
            return _checked(lines.readline(MAX_BYTES + 1).removesuffix("\n").encode(), str(file))
    except OSError as error:
        raise PlanchainError(f"cannot read the passphrase in {file}: {error.strerror}") from None
    except UnicodeError:
        raise PlanchainError(f"the passphrase in {file} is not UTF-8 text") from None


def _can_prompt() -> bool:
    """A job in the background would be stopped by its first read, and wait for ever."""
    if not _may_prompt or threading.current_thread() is not threading.main_thread():
        return False
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # standard input is not our terminal
        return False


def _ask(prompt: str) -> bytes:
    try:
        return _checked(os.fsencode(getpass.getpass(prompt)), "what was typed")
    except EOFError:
        raise PlanchainError("no passphrase was typed") from None


def _checked(passphrase: bytes, source: str) -> bytes:
    if not 0 < len(passphrase) <= MAX_BYTES:
        raise PlanchainError(f"a passphrase has 1 to {MAX_BYTES} bytes, and {source} has {'more' if passphrase else 0}")
    return passphrase
