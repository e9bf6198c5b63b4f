"""Commands that mirror `Ledger.start` and `Run`."""

from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Annotated, Any

import typer

from planchain._errors import PlanchainError
from planchain._plans import load_root
from planchain._plans.params import typed
from planchain._views.history.terminal import VERDICT_STYLES, pending_lines

from .inputs import Params, Subject, json_object, labels, param_texts, plan_source
from .locations import KeyOption, Location, load_key, open_ledger
from .output import NEEDS_APPROVAL, STATUS, done, emit, say, say_lines

PANEL = "Run an agent"

RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run or one of its delegates, such as PR-42/tester.")]
PlanFile = Annotated[str, typer.Argument(metavar="PLAN", help="A YAML or JSON file, or the plan itself as JSON.")]
Why = Annotated[str | None, typer.Option(help="The reason, for the log.")]
Evidence = Annotated[list[str] | None, typer.Option(metavar="ID_OR_URI", help="An earlier action, or a source.")]
Context = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="A label, such as model=….")]


def start(
    plan: Annotated[
        str | None, typer.Argument(metavar="PLAN", help="A YAML or JSON file, or the plan itself as JSON.")
    ] = None,
    issued: Annotated[
        str | None, typer.Option("--from", metavar="NAME", help="An issued plan. A starter's key then signs.")
    ] = None,
    id: Annotated[str | None, typer.Option(help="The run's id. Default: a random one.")] = None,
    param: Params = None,
    subject: Subject = None,
    workspace: Annotated[
        Path | None, typer.Option(help="Where the plan's relative paths start. Default: here.")
    ] = None,
    why: Why = None,
    evidence: Evidence = None,
    context: Context = None,
    key: KeyOption = None,
    ledger: Location = None,
) -> None:
    """Sign a plan as its owner, or start from one that was issued, and print the new run's id.

    Example: planchain start plan.yaml --id PR-42
    """
    if (plan is None) == (issued is None):
        raise PlanchainError("give either a PLAN, to sign it as its owner, or --from NAME, for one that was issued")
    if issued is not None and workspace is not None:
        raise PlanchainError("the owner chose the workspace when the plan was issued; leave --workspace out")
    texts = param_texts(param)
    run_fields: dict[str, Any] = {
        "id": id,
        "subject": subject,
        "why": why,
        "evidence": evidence,
        "context": labels(context),
    }
    if issued is None:
        with open_ledger(ledger, key, create=True) as opened:
            root = load_root(plan_source(plan or ""), opened._backend.now())
            run = opened.start(root, params=typed(root.params, texts), workspace=workspace, **run_fields)
    else:
        with open_ledger(ledger) as opened:
            starter = None if key is None else load_key(key, ledger)
            declared = opened._issued(issued, starter).root.params or {}
            run = opened.start_from(issued, params=typed(declared, texts), key=starter, **run_fields)
    done(run.id, run=run.id)


def refine(
    run: RunId,
    plan: PlanFile,
    why: Why = None,
    evidence: Evidence = None,
    context: Context = None,
    ledger: Location = None,
) -> None:
    """Narrow an agent's plan for good.

    Example: planchain refine PR-42 staging.yaml --why "Only staging has duplicates"
    """
    with open_ledger(ledger) as opened:
        opened.resume(run).refine(plan_source(plan), why=why, evidence=evidence, context=labels(context))
    done(f"Refined {run}.", run=run)


def delegate(
    run: RunId,
    name: Annotated[str, typer.Argument(help="The new agent's name.")],
    plan: Annotated[str | None, typer.Argument(help="A file or JSON. Default: all that RUN may do.")] = None,
    to: Annotated[str | None, typer.Option(metavar="DID", help="The key of an agent on another machine.")] = None,
    why: Why = None,
    evidence: Evidence = None,
    context: Context = None,
    ledger: Location = None,
) -> None:
    """Give part of an agent's scope to a new one, and print its id.

    Example: planchain delegate PR-42 tester '{"allow": {"shell": "pytest"}}'
    """
    source = None if plan is None else plan_source(plan)
    with open_ledger(ledger) as opened:
        child = opened.resume(run).delegate(name, source, to, why=why, evidence=evidence, context=labels(context))
    done(child.id, run=child.id)


def authorize(
    run: RunId,
    tool: Annotated[str, typer.Argument(help="The tool's name.")],
    args: Annotated[str, typer.Argument(metavar="[ARGS_JSON]", help="Its arguments; - reads them from stdin.")] = "{}",
    directory: Annotated[Path | None, typer.Option(help="Where the call starts. Default: the workspace.")] = None,
    why: Why = None,
    evidence: Evidence = None,
    context: Context = None,
    ledger: Location = None,
) -> None:
    """Judge, charge and log one call. Exits with 0 to allow, 1 to deny and 3 when it needs approval.

    Example: planchain authorize PR-42 bash '{"command": "terraform plan"}'
    """
    arguments, start = json_object(args, "the arguments"), directory and directory.absolute()
    with open_ledger(ledger) as opened:
        decision = opened.resume(run).authorize(
            tool, arguments, why=why, evidence=evidence, context=labels(context), directory=start
        )
    emit(decision)
    say((decision.verdict, VERDICT_STYLES[decision.verdict]), " ", decision.id[:12])
    if not decision:
        say(decision.message)
    elif decision.observed:
        say(f"Only observed: the plan's answer would be {decision.observed}.")
    raise typer.Exit(STATUS[decision.verdict])


def finish(
    id: Annotated[str, typer.Argument(help="The id that `authorize` printed.")],
    ok: Annotated[bool, typer.Option("--ok/--failed", help="Whether the call succeeded.")] = True,
    result: Annotated[str | None, typer.Option(help="What it returned. Only a digest is kept.")] = None,
    undone: Annotated[
        bool, typer.Option("--undone", help="With --failed: it had no effect, so give its charges back.")
    ] = False,
    ledger: Location = None,
) -> None:
    """Log how an allowed call ended.

    Example: planchain finish 3f9a1c07b2e4 --failed
    """
    with open_ledger(ledger) as opened:
        row = opened._backend.find(id)
        opened.resume(row.agent).finish(id, ok, result, undone=undone)
    done(f"Logged that {id} {'succeeded' if ok else 'failed'}.", id=row.id, ok=ok)


def request(
    run: RunId,
    more: Annotated[str, typer.Argument(help="The difference, as a file or JSON: allow, steps, budget, expires.")],
    why: Why = None,
    evidence: Evidence = None,
    context: Context = None,
    ledger: Location = None,
) -> None:
    """Ask the owner for more scope. Exits with 3, as the request then waits.

    Example: planchain request PR-42 '{"allow": {"shell": "make"}}' --why "The tests need a build"
    """
    with open_ledger(ledger) as opened:
        pending = opened.resume(run).request(plan_source(more), why=why, evidence=evidence, context=labels(context))
    emit(pending)
    say_lines(pending_lines(pending))
    raise typer.Exit(NEEDS_APPROVAL)


def spend(
    run: RunId,
    tokens: Annotated[int, typer.Option(help="Tokens that the model used.")] = 0,
    usd: Annotated[str, typer.Option(metavar="AMOUNT", help="What they cost.")] = "0",
    context: Context = None,
    ledger: Location = None,
) -> None:
    """Report model use against the budget.

    Example: planchain spend PR-42 --tokens 1200 --usd 0.02
    """
    try:
        cost = Decimal(usd)
    except InvalidOperation:
        raise PlanchainError(f"--usd takes a number such as 0.02, not {usd!r}") from None
    with open_ledger(ledger) as opened:
        opened.resume(run).spend(tokens=tokens, usd=cost, context=labels(context))
    done(f"Logged {tokens} tokens and {cost} usd.", run=run, tokens=tokens, usd=cost)


def brief(run: RunId, ledger: Location = None) -> None:
    """Print an agent's goal, what it may do now and what is left.

    Example: planchain brief PR-42
    """
    with open_ledger(ledger) as opened:
        summary = opened.resume(run).brief()
    emit({"run": run, "brief": summary})
    for line in summary.split("\n"):
        say(line)


def close(
    run: RunId,
    disposition: Annotated[str, typer.Argument(help="How the work ended.")] = "done",
    ledger: Location = None,
) -> None:
    """End an agent whose work is over, and its delegates.

    Example: planchain close PR-42 merged
    """
    with open_ledger(ledger) as opened:
        opened.resume(run).close(disposition)
    done(f"Closed {run}.", run=run, disposition=disposition)


def revoke(run: RunId, why: Why = None, key: KeyOption = None, ledger: Location = None) -> None:
    """Stop an agent and everything delegated from it, as the owner.

    Example: planchain revoke PR-42/tester
    """
    with open_ledger(ledger, key) as opened:
        opened.revoke(run, why=why)
    done(f"Revoked {run} and its delegates.", run=run)


commands = [start, authorize, finish, refine, delegate, request, spend, brief, close, revoke]
