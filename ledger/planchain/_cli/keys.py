"""Commands for this machine's keys, and for the keys that a ledger trusts."""

import contextlib
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer

from planchain._admin import rotation
from planchain._api.ledger import Ledger
from planchain._approvals.people import label
from planchain._errors import PlanchainError, Refused
from planchain._home import default_location, local_folder
from planchain._keys.folder import LocalKey, is_encrypted, public_half
from planchain._keys.passphrases import new_passphrase
from planchain._writer.keeper import Keeper
from planchain._writer.trusting import amend_trust
from planchain_schemas.keys import check_key
from planchain_verifier.log import check_person, named_key

from .locations import Database, Location, is_server, key_folder, open_keeper
from .output import NEEDS_APPROVAL, done, emit, say, wants_json, warn

PANEL = "Audit"
_HAND_OUT = "Give auditors, witnesses and tools' hosts the new trust file: `planchain trust`."

Name = Annotated[str, typer.Argument(help="The key's name, from `planchain keys list`.")]


def list_(ledger: Location = None) -> None:
    """Print the public half of each named key on this machine. It needs no passphrase.

    Example: planchain keys list
    """
    keys = key_folder(ledger)
    found = {path.stem: public_half(path) for path in sorted(keys.folder.glob("*.pem"))}
    for name in rotation.unfinished(keys):
        warn(f"the rotation of the {name} key is not finished; run `planchain keys rotate {name}` again")
    emit(found)
    for name, key_id in found.items():
        shown = key_id or f"unknown until `planchain keys encrypt {name}` writes it again"
        say(f"{name:<12} {shown}", "  (encrypted)" * is_encrypted(keys.path(name)))
    if not found:
        say("There are no keys yet. `planchain start` makes them, as does `planchain keys new`.")


def new(
    name: Annotated[str, typer.Argument(help="`owner`, or a name for an approver's or a remote agent's key.")],
    encrypt: Annotated[bool, typer.Option("--encrypt", help="Give it a passphrase.")] = False,
    ledger: Location = None,
) -> None:
    """Make a key, and print its public half.

    Example: planchain keys new approver --encrypt
    """
    keys = key_folder(ledger)
    if (path := keys.path(_checked(name, to_encrypt=encrypt))).exists():
        raise PlanchainError(f"there is already a key named {name}; `planchain keys list` shows it")
    keys.save(key := LocalKey(), path, new_passphrase() if encrypt else None)
    done(key.key_id, name=name, key=key.key_id, file=str(path))


def encrypt(
    name: Name,
    new_passphrase_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read the new passphrase from this file's first line.")
    ] = None,
    ledger: Location = None,
) -> None:
    """Give a key a passphrase, or change it.

    Example: planchain keys encrypt owner
    """
    path = _existing(_checked(name, to_encrypt=True), ledger)
    with rotation.changing(key_folder(ledger)):
        if name in rotation.unfinished(key_folder(ledger)):  # its other key would stay as it is
            raise PlanchainError(f"finish the key's rotation first: run `planchain keys rotate {name}` again")
        key = LocalKey.load(path)
        passphrase = new_passphrase(new_passphrase_file, unlike_stated=is_encrypted(path))
        key.save(path.resolve(), passphrase=passphrase, replace=True)
        for draft in path.parent.glob(f".{path.name[:64]}.*"):  # a crash may have left a plain copy
            draft.unlink()
    done(f"Encrypted {path}. Copies and backups of it are as they were.", name=name, key=key.key_id)


def decrypt(name: Name, ledger: Location = None) -> None:
    """Take a key's passphrase off.

    Example: planchain keys decrypt owner
    """
    path = _existing(_checked(name), ledger)
    with rotation.changing(key_folder(ledger)):
        (key := LocalKey.load(path)).save(path.resolve(), replace=True)
    done(f"{path} has no passphrase now.", name=name, key=key.key_id)


def rotate(
    name: Annotated[Literal["owner", "log"], typer.Argument(help="Which key: owner or log.")],
    ledger: Annotated[
        list[str] | None,
        typer.Option("--ledger", "--db", metavar="LOCATION", help="Repeat it for each ledger that uses the key."),
    ] = None,
) -> None:
    """Replace a key with a new one. Old entries still verify, and open runs go on. If it is cut short, run it again.

    Example: planchain keys rotate owner
    """
    places = ledger or [os.environ.get("PLANCHAIN_DB") or default_location()]
    keys, servers = key_folder(places[0]), [place for place in places if is_server(place)]
    if len({local_folder(place) for place in places}) > 1:
        raise PlanchainError("these ledgers keep their keys in different folders; rotate each by itself")
    if servers and name == "log":
        raise PlanchainError("a server's log key is rotated on the server, with --db")
    path = _existing(name, places[0])
    with rotation.changing(keys), contextlib.ExitStack() as stack:
        change = rotation.Rotation(keys, name)
        old, keepers = change.old, _keepers_that_trust(stack, places, change.old)
        successor = change.successor(lambda: new_passphrase() if is_encrypted(path) else None)
        new = rotation.identity(successor)
        if waiting := [url for url in servers if not _server_trusts(url, successor, old)]:
            command = f"planchain keys trust {new} --replaces {old}"
            message = f"Ask the operator of {', '.join(waiting)} to run `{command}`. Then run this command again."
            done(message, name=name, key=new, old=old, finished=False)
            raise typer.Exit(NEEDS_APPROVAL)
        for keeper in keepers:
            rotation.add_successor(keeper, new, old)
        change.switch()
        for keeper in keepers:
            rotation.distrust(keeper, old)
        retired = change.finish()
    emit({"name": name, "key": new, "old": old, "finished": True, "retired": str(retired)})
    say(f"The {name} key is now {new}. {_HAND_OUT}")
    if servers:
        say(f"Ask the operator of {', '.join(servers)} to run `planchain keys distrust {old}`.")
    say(f"Delete {retired} once no other ledger or machine needs it.")


def trust(
    key: Annotated[str, typer.Argument(metavar="DID", help="From `planchain keys list` on its holder's machine.")],
    name: Annotated[str | None, typer.Option(help="Whose key it is.")] = None,
    replaces: Annotated[
        str | None, typer.Option(metavar="DID", help="It follows this owner's or log key, which stays trusted.")
    ] = None,
    db: Database = None,
) -> None:
    """Trust another owner, or the successor of a key.

    Example: planchain keys trust did:key:z6Mk… --name payments
    """
    if name is not None and replaces is not None:
        raise PlanchainError("a successor keeps the name of the key that it replaces; leave --name out")
    with open_keeper(db) as keeper:
        if replaces is None:
            rotation.add_owner(keeper, check_key(key), name)
        else:
            rotation.add_successor(keeper, check_key(key), named_key(replaces))
    done(f"Trusted {key}. {_HAND_OUT}", key=key)


def name(
    key: Annotated[str, typer.Argument(metavar="DID", help="An owner's or an approver's key.")],
    person: Annotated[str, typer.Argument(metavar="NAME", help="What to call its holder.")],
    db: Database = None,
) -> None:
    """Put a person's name in the trust file. Views show it beside the key, and it gives no rights.

    Example: planchain keys name did:key:z6Mk… "Dana Okafor"
    """
    line = f"name {check_key(key)} {check_person(person)}"
    with open_keeper(db) as keeper:
        amend_trust(keeper, lambda _: line)
    done(f"Named {label(key, person)}.", key=key, name=person)


def distrust(
    key: Annotated[str, typer.Argument(metavar="DID", help="An owner's, approver's, agent's, witness's or log key.")],
    start: Annotated[
        int | None, typer.Option("--from", metavar="ENTRY", min=0, help="The first entry in doubt. Default: the next.")
    ] = None,
    db: Database = None,
) -> None:
    """Stop trusting a key, for good. What it signed before the given entry still counts.

    Example: planchain keys distrust did:key:z6Mk… --from 1200
    """
    with open_keeper(db) as keeper:
        start = rotation.distrust(keeper, key := named_key(key), start)
        signed = rotation.disowned(keeper, key, start)
        still_open = [run for run in signed.runs if not keeper.lineage(run).agent.ended]
    emit({"key": key, "from": start, **signed._asdict(), "open_runs": still_open})
    say(f"Distrusted {key} from entry {start}. {_HAND_OUT}")
    if signed.entries:
        say(f"It has signed {signed.entries} of the entries since, so an audit now fails at entry {signed.first}.")
    for run in still_open:
        say(f"Calls under its plans in {run} are denied. End the run: planchain revoke {shlex.quote(run)}")


def _checked(name: str, *, to_encrypt: bool = False) -> str:
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
        raise PlanchainError(f"{name!r} cannot name a key: use letters, digits, `.`, `@`, `_` and `-`")
    if to_encrypt and name.lower() == "log":
        raise PlanchainError("the log key takes no passphrase: it signs agents' receipts when nobody is there")
    return name


def _existing(name: str, location: str | None) -> Path:
    if not (path := key_folder(location).path(name)).exists():
        raise PlanchainError(f"there is no key named {name} in {path.parent}; `planchain keys list` shows the others")
    return path


def _keepers_that_trust(stack: contextlib.ExitStack, places: list[str], key_id: str) -> Sequence[Keeper]:
    """Those named, and the ledger in the keys' own folder, which would otherwise be left without its key."""

    def uses_key(keeper: Keeper) -> bool:
        return keeper.trust().name_of(key_id) is not None or rotation.is_log_key(keeper.trust(), key_id)

    keepers = [stack.enter_context(open_keeper(place)) for place in places if not is_server(place)]
    for keeper in keepers:
        if moved := keeper.store.setting("sealed"):
            raise PlanchainError(f"this ledger's keys cannot be changed: {moved}")
        if not uses_key(keeper):
            raise PlanchainError(f"the log {keeper.trust().origin} does not know {key_id}, so nothing was rotated")
    if ((home := local_folder(places[0])) / "ledger.db").exists() and all("://" in place for place in places):
        keeper = stack.enter_context(open_keeper(str(home)))
        keepers += [keeper] if uses_key(keeper) and not keeper.store.setting("sealed") else []
    return keepers


def _server_trusts(url: str, successor: Path, old: str) -> bool:

    with Ledger(url, owner=(key := LocalKey.load(successor))) as server:
        try:
            server._backend.enrol(key.key_id)
        except Refused:
            return False
        if not rotation.succeeds(server._backend.trust(), key.key_id, old):
            raise PlanchainError(f"{url} trusts {key.key_id}, but not in the place of {old}; delete {successor}")
    return True


def keys(context: typer.Context, ledger: Location = None) -> None:
    """List, make, encrypt and rotate keys, and say whose keys a ledger trusts."""
    if context.invoked_subcommand is None:
        list_(ledger)
    elif ledger is not None or wants_json():  # left unread, it would change the keys of another ledger
        raise PlanchainError(f"write the options after `{context.invoked_subcommand}`, not before it")


groups = {"keys": (keys, [list_, new, encrypt, decrypt, rotate, trust, name, distrust])}
