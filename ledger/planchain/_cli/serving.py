"""Commands for whoever operates a server or a database."""

import os
import time
from pathlib import Path
from typing import Annotated, Literal

import typer

from planchain._errors import PlanchainError
from planchain._home import is_loopback
from planchain._http.server.tokens import Token, create_token, read_tokens, revoke_token
from planchain._keys.folder import LocalKey, public_half
from planchain._writer.drafts import check_name
from planchain._writer.stores import copying
from planchain._writer.stores.opening import needs_extra
from planchain._writer.stores.sqlite import SqliteStore
from planchain._writer.trusting import amend_trust
from planchain_schemas.keys import check_key
from planchain_verifier.explain import moment

from .inputs import Host, Port, output_file, read_checkpoints, read_trust
from .locations import Database, key_folder, open_keeper, own_place, own_store
from .output import done, emit, say, warn

PANEL = "Serve a fleet"
_DAY = 86_400_000


def serve(
    db: Database = None,
    host: Host = "127.0.0.1",
    port: Port = 8750,
    owner: Annotated[
        list[str] | None, typer.Option(metavar="DID[=NAME]", help="Trust this owner from now on. May be repeated.")
    ] = None,
    log_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The key that signs checkpoints. Replicas share it.")
    ] = None,
    tls_cert: Annotated[Path | None, typer.Option(metavar="FILE", help="Speak HTTPS with this PEM chain.")] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="The certificate's key.")] = None,
    webhook: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="PLANCHAIN_WEBHOOK",
            help="Announce waiting approvals here, signed with $PLANCHAIN_WEBHOOK_SECRET.",
        ),
    ] = None,
    rate: Annotated[int, typer.Option(min=1, help="Requests a second from one key or token.")] = 1000,
) -> None:
    """Keep the ledger out of the agents' reach, behind an HTTP API.

    Example: planchain serve --port 8750
    """
    with needs_extra("server"):
        from planchain._http.server.routes import build_app
        from planchain._http.server.serve import address_of, configure, listen, run
        from planchain._http.server.service import Service
        from planchain._http.server.telemetry import log
        from planchain._http.server.webhooks import Webhooks
    if tls_key and not tls_cert:
        raise PlanchainError("--tls-key needs --tls-cert")
    place = own_place(db)
    owners = [(check_key(key), " ".join(name.split())) for key, _, name in (o.partition("=") for o in owner or ())]
    webhooks = Webhooks(webhook, os.environ.get("PLANCHAIN_WEBHOOK_SECRET", "")) if webhook else None
    keys = key_folder(place)

    def load_log_key(create: bool) -> LocalKey:
        if not (log_key or create or keys.path("log").exists()):
            raise PlanchainError(f"this log's key is not at {keys.path('log')}; name its file with --log-key")
        return LocalKey.load(log_key) if log_key else keys.named("log", create=create)

    with listen(host, port) as listener:
        service = Service(place, load_log_key, time.time, webhooks)
        if not owners and not service.keeper.trust().owners:
            if not is_loopback(host):
                raise PlanchainError("nobody could start a run: add --owner DID, from `planchain keys new owner`")
            owners = [(_local_owner(), "")]
        if owners:
            amend_trust(
                service.keeper,
                lambda trust: "\n".join(
                    f"owner {key} {name}" for key, name in owners if name or key not in trust.owners
                ),
            )
        server = configure(build_app(service, rate), tls_cert, tls_key)
        if not tls_cert and not is_loopback(host):
            log("warning", message="this is plain HTTP beyond loopback; put a TLS proxy in front, or add --tls-cert")
        url = address_of(listener, host, "https" if tls_cert else "http")
        log("serving", url=url, log=service.access.origin, owners=list(service.keeper.trust().owners))
        print(url, flush=True)
        run(server, listener)


def migrate(
    to: Annotated[str, typer.Argument(metavar="URL", help="An empty database: postgresql://…")],
    db: Annotated[
        str | None, typer.Option("--db", "--ledger", metavar="FOLDER", help="Default: $PLANCHAIN_HOME.")
    ] = None,
) -> None:
    """Move a folder's ledger to PostgreSQL. Its checkpoints stay valid, and the folder takes no more entries.

    Example: planchain migrate postgresql://planchain@db.example/planchain
    """
    with own_store(db) as source, own_store(to, create=True) as target:
        if not isinstance(source, SqliteStore) or isinstance(target, SqliteStore):
            raise PlanchainError("this moves a folder to postgresql://…; for other moves, use `backup` and `restore`")
        size, key = copying.migrate(source, target, target.name), key_folder(db).path("log")
        message = f"Moved {size} entries to {target.name}. Serve it with --log-key {key}"
    done(message, entries=size, log_key=str(key))


def backup(
    file: Annotated[Path, typer.Argument(help="The file to write.")],
    db: Database = None,
    all_keys: Annotated[bool, typer.Option("--all-keys", help="Add this machine's owner and agent keys.")] = False,
) -> None:
    """Copy a ledger, while it is in use, into one file. The file holds details and the log's key: keep it secret.

    Example: planchain backup ledger.backup
    """
    keys = key_folder(db)
    if file.resolve().is_relative_to(keys.folder):
        raise PlanchainError(f"{file} is part of the ledger itself")
    with own_store(db) as source:
        size, names = copying.backup(source, keys, output_file(file, "backup"), all_keys=all_keys)
    if "log.pem" not in names:
        warn(f"the log's key is not at {keys.path('log')}, so the backup lacks it; keep a copy of it too")
    others = "" if all_keys else " Owner and agent keys are left out; --all-keys adds them."
    done(f"Wrote {size} entries to {file}.{others}", entries=size, file=str(file), keys=len(names))


def restore(
    file: Annotated[Path, typer.Argument(help="A file from `planchain backup`.")],
    db: Database = None,
    checkpoint: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Refuse a backup that lacks what this checkpoint covers.")
    ] = None,
    trust: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The log's latest trust file, for keys that changed since.")
    ] = None,
    unsafe_trust_backup: Annotated[
        bool, typer.Option("--unsafe-trust-backup", help="With no trust file, take it that no key has changed.")
    ] = False,
) -> None:
    """Fill an empty folder or database from a backup. Keys that were distrusted since stay so.

    Example: planchain restore ledger.backup --db restored --trust trust.txt
    """
    notes, latest = read_checkpoints(checkpoint), read_trust(trust) if trust else None
    with own_store(db, create=True) as target:
        restored = copying.restore(file, target, key_folder(db), notes, latest, unsafe_trust_backup=unsafe_trust_backup)
    warn(
        "whatever was logged after the backup is gone: budgets, approvals and revocations are as they were then. "
        "Never write to the old copy again, or the log forks"
    )
    keys = (*restored.trust.owners, *(key.key_id for key in restored.trust.logs))
    trusted, distrusted = [key for key in keys if key not in restored.trust.distrusted], restored.distrusted_since
    done(f"Restored {restored.entries} entries.", entries=restored.entries, trusted=trusted, distrusted=distrusted)
    say(f"It trusts these keys of its owners and its log: {', '.join(trusted) or 'none'}.")
    for key in distrusted:
        say(f"{key} stays distrusted. If it is in the key folder, put its successor there, or run `keys rotate`.")
    if restored.revoked_tokens:
        say("Its tokens are revoked, since any of them may have been. `planchain token create` makes new ones.")


def create(
    name: Annotated[str, typer.Argument(help="Whose it is.")],
    role: Annotated[
        Literal["auditor", "approver", "monitor"],
        typer.Option(help="auditor reads everything, approver answers one key's runs, and monitor reads metrics."),
    ],
    key: Annotated[str | None, typer.Option(metavar="DID", help="The approver's key, as plans name it.")] = None,
    days: Annotated[int | None, typer.Option(min=1, max=36_500, help="Default: until it is revoked.")] = None,
    db: Database = None,
) -> None:
    """Make a token, and print it once. Its holder sets $PLANCHAIN_TOKEN.

    Example: planchain token create audit-team --role auditor
    """
    if (role == "approver") != (key is not None):
        raise PlanchainError(
            "an approver's token, and no other, needs --key: it shows the runs that the key answers for"
        )
    with open_keeper(db) as keeper:
        token = Token(
            name=check_name(name, "a token"),
            role=role,
            key=key and check_key(key),
            created=keeper.now(),
            expires=days and keeper.now() + days * _DAY,
        )
        secret = create_token(keeper, token)
    done(secret, **token.model_dump(), token=secret)


def list_(db: Database = None) -> None:
    """List the tokens. The ledger keeps only their digests.

    Example: planchain token list
    """
    with open_keeper(db) as keeper:
        tokens = list(read_tokens(keeper.store).values())
    emit([token.model_dump() for token in tokens])
    for token in tokens:
        until = f"until {moment(token.expires)}" if token.expires else "until revoked"
        say(f"{token.name:<20} {token.role:<9} {until}  {token.key or ''}".rstrip())
    if not tokens:
        say("There are no tokens. `planchain token create` makes one.")


def revoke(name: Annotated[str, typer.Argument(help="The token's name.")], db: Database = None) -> None:
    """Revoke a token. Every replica refuses it from its next request.

    Example: planchain token revoke audit-team
    """
    with open_keeper(db) as keeper:
        revoke_token(keeper, name)
    done(f"Revoked {name}.", name=name)


def _local_owner() -> str:
    """The public half alone, so a key that has a passphrase stays closed."""

    keys = key_folder("http://")
    return (keys.path("owner").exists() and public_half(keys.path("owner"))) or keys.named("owner", create=True).key_id


commands = [serve, migrate, backup, restore]
groups = {"token": ("Make, list and revoke the tokens of auditors, approvers and monitors.", [create, list_, revoke])}
