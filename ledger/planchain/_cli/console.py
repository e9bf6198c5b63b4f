"""The command that serves the console."""

from typing import Annotated

import typer

from planchain._errors import PlanchainError

from .inputs import KeyOption, open_ledger
from .output import AsJson, Location, console, print_json, text

PANEL = "Answer questions"


def console_(
    key: KeyOption = None,
    ledger: Location = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 0,
    url: Annotated[str | None, typer.Option(help="The address in the browser, behind a tunnel or TLS proxy.")] = None,
    as_json: AsJson = False,
) -> None:
    """Watch runs and answer their questions in a browser. The key stays on this machine.

    Example: planchain console --key approver.pem
    """
    from planchain._home import is_loopback
    from planchain._writer.stores.opening import needs_extra

    with needs_extra("server"):
        from planchain._http.server.serve import address_of, configure, listen
        from planchain._views.console.app import build_console
        from planchain._views.console.desk import Desk

    if not is_loopback(host) and not (url or "").lower().startswith("https://"):
        raise PlanchainError(f"{host} is not loopback, so the console needs a TLS proxy and --url https://…")
    with open_ledger(ledger, key) as opened, listen(host, port) as listener:
        local = address_of(listener, host)
        app, link = build_console(desk := Desk(opened, opened._owner()), url or local)
        if as_json:
            print_json({"link": link, "listening": local, "signer": desk.signer.key_id})
        else:
            notice = f"Listening on {local} and signing as {desk.signer.key_id}. This link logs one browser in, once:"
            console(stderr=True).print(text(notice))
            print(link, flush=True)
        configure(app).run([listener])


commands = [console_]
