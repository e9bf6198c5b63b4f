"""The command that serves the console."""

from typing import Annotated

import typer

from planchain._errors import PlanchainError
from planchain._home import is_loopback
from planchain._writer.stores.opening import needs_extra

from .inputs import Host, Port
from .locations import KeyOption, Location, open_ledger
from .output import done, note, wants_json

PANEL = "Answer questions"


def console_(
    key: KeyOption = None,
    ledger: Location = None,
    host: Host = "127.0.0.1",
    port: Port = 0,
    url: Annotated[str | None, typer.Option(help="The address in the browser, behind a tunnel or TLS proxy.")] = None,
) -> None:
    """Watch runs and answer their questions in a browser. The key stays on this machine.

    Example: planchain console --key approver.pem
    """
    with needs_extra("server"):
        from planchain._http.server.serve import address_of, configure, listen
        from planchain._runtimes.hooks import always
        from planchain._views.console.app import build_console
        from planchain._views.console.session import Session

    if not is_loopback(host) and not (url or "").lower().startswith("https://"):
        raise PlanchainError(f"{host} is not loopback, so the console needs a TLS proxy and --url https://…")
    with open_ledger(ledger, key) as opened, listen(host, port) as listener:
        local = address_of(listener, host)
        signer = opened._owner()
        app, link = build_console(Session(opened, signer, always), url or local)
        if not wants_json():
            note(f"Listening on {local} and signing as {signer.key_id}. This link logs one browser in, once:")
        done(link, link=link, listening=local, signer=signer.key_id)
        configure(app).run([listener])


commands = [console_]
