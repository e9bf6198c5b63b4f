"""Guarding an MCP server."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from typing import Annotated

import typer

from planchain._api.ledger import Ledger
from planchain._errors import PlanchainError
from planchain._plans import load_root
from planchain._plans.params import typed
from planchain._runtimes.costs import Costs
from planchain._runtimes.gate import Gate
from planchain._runtimes.mcp.gateway import Gateway
from planchain._runtimes.mcp.stdio import serve
from planchain._runtimes.mcp.subjects import FILE_CONTRACT, READ_FILE
from planchain._runtimes.mcp.unheard import check_unheard
from planchain._writer.stores.opening import needs_extra

from .inputs import Params, Subject, param_texts, plan_source
from .locations import KeyOption, Location, open_ledger
from .output import NO, done, fail, note, warn

PANEL = "MCP servers"


def mcp(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="-- COMMAND", help="The server to start, in the workspace.")
    ] = None,
    plan: Annotated[
        str | None, typer.Option("--plan", metavar="FILE", help="Start a run, which ends with the gateway.")
    ] = None,
    run: Annotated[str | None, typer.Option("--run", metavar="ID", help="Join this run or delegate instead.")] = None,
    workspace: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Where the plan's paths start. Default: this folder.")
    ] = None,
    param: Params = None,
    subject: Subject = None,
    url: Annotated[str | None, typer.Option(help="A streamable HTTP server, in place of a command.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="With --url, on loopback. 0 takes any free port.")] = 0,
    elicit: Annotated[
        bool, typer.Option(help="Put questions to the client's user. Otherwise they wait for `planchain approve`.")
    ] = True,
    usage_reported: Annotated[
        bool, typer.Option("--usage-reported", help="Another program reports the joined run's tokens and cost.")
    ] = False,
    key: KeyOption = None,
    ledger: Location = None,
) -> None:
    """Stand between an MCP client and a server, and let through only what the plan allows.

    Example: planchain mcp --plan plan.yaml -- mcp-server-git
    """
    if (plan is None) == (run is None):
        raise PlanchainError("give either --plan FILE, to start a run, or --run ID, to join one")
    if bool(command) == (url is not None):
        raise PlanchainError("give either the server's command, after `--`, or its --url")
    if run is not None and workspace is not None:
        raise PlanchainError("a run keeps the workspace that it began with; leave --workspace out")
    if run is not None and (param or subject is not None):
        raise PlanchainError("a run keeps the parameters and the subject that it began with; leave them out")
    if usage_reported and run is None:
        raise PlanchainError("--usage-reported goes with --run, since no other program knows a run that starts here")
    costs = Costs("reported" if usage_reported else None, reports=())
    costs.give_tokens = "have the agent's own runtime report use, and join its run with `--run ID --usage-reported`"

    @contextlib.contextmanager
    def opened() -> Iterator[Gateway]:
        with (
            open_ledger(ledger, key, create=run is None) as book,
            _gateway(book, plan, run, workspace, costs, elicit, param_texts(param), subject) as made,
        ):
            yield made

    if url is not None:
        _serve_http(opened(), url, port)
    elif command:
        _serve_stdio(opened(), command, port)


@contextlib.contextmanager
def _gateway(
    ledger: Ledger,
    plan: str | None,
    run_id: str | None,
    workspace: str | None,
    costs: Costs,
    elicit: bool,
    params: dict[str, str],
    subject: str | None,
) -> Iterator[Gateway]:

    if plan is None:
        run = ledger.resume(run_id or "")
        run._signer()  # without the agent's key every call would be refused
    else:
        root = load_root(plan_source(plan), ledger._backend.now(), own={READ_FILE: FILE_CONTRACT})
        run = ledger.start(
            root, params=typed(root.params, params), subject=subject, workspace=workspace, context={"runtime": "mcp"}
        )
    try:
        (gate := Gate(run, "mcp", costs=costs)).check_budget()
        if warning := check_unheard(run._lineage(), joined=plan is None):
            warn(warning)
        note(f"Planchain guards this server under the run {run.id}.")
        with contextlib.closing(Gateway(gate, elicit=elicit)) as gateway:
            yield gateway
    finally:
        try:
            if plan is not None:
                run.close("disconnected")
        except PlanchainError as error:
            warn(f"{run.id} was not closed: {error}")


def _serve_stdio(opened: contextlib.AbstractContextManager[Gateway], command: list[str], port: int) -> None:

    if port:
        raise PlanchainError("--port goes with --url; a server that is started by a command is served over stdio")
    if (program := shutil.which(command[0])) is None:
        raise PlanchainError(f"cannot start the server: {command[0]} is not a program, here or on the PATH")
    with opened as gateway:
        status = serve(gateway, [os.path.abspath(program), *command[1:]], gateway.gate.run._lineage().root.workspace)
    if status:
        fail(f"the server stopped with status {status}", NO)


def _serve_http(opened: contextlib.AbstractContextManager[Gateway], url: str, port: int) -> None:

    with needs_extra("server"):
        from planchain._http.server.serve import listen, run
        from planchain._runtimes.mcp.http import PATH, build_server, check_url

    check_url(url)
    with listen("127.0.0.1", port) as listener, opened as gateway:
        server = build_server(gateway, url, os.environ.get("PLANCHAIN_MCP_AUTHORIZATION"))
        local = f"http://127.0.0.1:{listener.getsockname()[1]}{PATH}"
        done(local, url=local, run=gateway.gate.run.id)
        run(server, listener)


commands = [mcp]
