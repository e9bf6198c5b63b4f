"""Commands for this machine's keys."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from .._errors import PlanchainError
from .._home import default_location, local_folder
from .output import AsJson, Location, done, print_json, say

if TYPE_CHECKING:
    from .._keys import KeyFolder

PANEL = "Audit"


def list_(ledger: Location = None, as_json: AsJson = False) -> None:
    """Print the public half of each named key on this machine.

    Example: planchain keys list
    """
    keys = _folder(ledger)
    found = {path.stem: keys.named(path.stem, create=False).key_id for path in sorted(keys.folder.glob("*.pem"))}
    if as_json:
        return print_json(found)
    for name, key_id in found.items():
        say(f"{name:<12} {key_id}")
    return None if found else say("There are no keys yet. `planchain start` makes them, as does `planchain keys new`.")


def new(
    name: Annotated[str, typer.Argument(help="`owner`, or a name for an approver's or a remote agent's key.")],
    ledger: Location = None,
    as_json: AsJson = False,
) -> None:
    """Make a key, and print its public half.

    Example: planchain keys new approver
    """
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
        raise PlanchainError(f"{name!r} cannot name a key: use letters, digits, `.`, `@`, `_` and `-`")
    keys = _folder(ledger)
    if keys.path(name).exists():
        raise PlanchainError(f"there is already a key named {name}; `planchain keys list` shows it")
    key_id = keys.named(name, create=True).key_id
    done(key_id, as_json, name=name, key=key_id, file=str(keys.path(name)))


def _folder(location: str | None) -> "KeyFolder":
    from .._keys import KeyFolder

    return KeyFolder(local_folder(location or default_location()) / "keys")


def keys(context: typer.Context, ledger: Location = None, as_json: AsJson = False) -> None:
    """List and make keys."""
    if context.invoked_subcommand is None:
        list_(ledger, as_json)


groups = {"keys": (keys, [list_, new])}
