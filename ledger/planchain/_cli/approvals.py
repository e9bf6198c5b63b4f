"""Commands for the person who answers an agent's questions."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from planchain._errors import PlanchainError
from planchain._files import write_whole
from planchain_verifier.explain import flow

from .inputs import KeyOption, load_key, open_ledger, output_file
from .output import NO, AsJson, Location, console, done, print_json, say, text

if TYPE_CHECKING:
    from planchain._api.ledger import Ledger
    from planchain._approvals.pending import Pending

PANEL = "Answer questions"
_LISTED, _WHOLE = 200, 2**26  # characters of a value: in a list, and before a signature

QuestionId = Annotated[str, typer.Argument(metavar="ID", help="The id of a call or request, or its first 8 digits.")]
IdOrFile = Annotated[str, typer.Argument(metavar="ID_OR_FILE", help="An id, or an answer that `sign` wrote.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation at a terminal.")]


def pending(
    id: Annotated[str | None, typer.Argument(help="Show just this one, in full.")] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Write it for `sign` on another machine.")] = None,
    ledger: Location = None,
    as_json: AsJson = False,
) -> None:
    """List the calls and requests that wait for a person.

    Example: planchain pending
    """
    from planchain._approvals.answer_files import question_file

    if save and id is None:
        raise PlanchainError("--save needs the id of one call or request")
    with open_ledger(ledger) as opened:
        waiting = opened.pending() if id is None else list(filter(None, [_waiting(opened, id)]))
        if id is not None and not waiting:
            raise PlanchainError(f"{id} no longer waits: it was answered, or it lapsed")
        if save:
            write_whole(output_file(save), [question_file(opened._backend, waiting[0])])
    if as_json:
        return print_json(waiting)
    for item in waiting:
        show_pending(item, _LISTED if id is None else _WHOLE)
        say()
    if save:
        return say(f"Wrote {save}. On the approver's machine: planchain sign {save} --key KEY")
    return say("Answer with `planchain approve ID` or `planchain reject ID`." if waiting else "Nothing is waiting.")


def approve(
    id: IdOrFile, yes: Yes = False, key: KeyOption = None, ledger: Location = None, as_json: AsJson = False
) -> None:
    """Approve one exact call, once, or grant a request.

    Example: planchain approve 3f9a1c07b2e4
    """
    _answer(id, key, ledger, approved=True, yes=yes, as_json=as_json)


def reject(
    id: IdOrFile, yes: Yes = False, key: KeyOption = None, ledger: Location = None, as_json: AsJson = False
) -> None:
    """Reject a waiting call or request.

    Example: planchain reject 3f9a1c07b2e4
    """
    _answer(id, key, ledger, approved=False, yes=yes, as_json=as_json)


def grant(
    id: QuestionId, yes: Yes = False, key: KeyOption = None, ledger: Location = None, as_json: AsJson = False
) -> None:
    """Allow calls like a waiting or refused one for the rest of the run, as the owner.

    Example: planchain grant 3f9a1c07b2e4
    """
    from planchain._approvals.similar import offer_similar

    with open_ledger(ledger, key) as opened:
        offer = offer_similar(opened._backend, id)
        if not as_json:
            say(("For ", "bold"), (offer.agent, "bold"), (" and what it later delegates, this will:", "bold"))
            for change in offer.changes:
                say("  ", change)
            _confirm("Grant it?", yes)
        offer.sign(opened._backend, opened._owner())
    done("Granted. The agent can make the call again.", as_json, run=offer.agent, changes=offer.changes)


def sign(
    question: Annotated[Path, typer.Argument(help="A file that `pending ID --save` wrote.")],
    key: Annotated[str, typer.Option("--key", metavar="KEY", help="The approver's key, by name or file.")] = "owner",
    rejected: Annotated[bool, typer.Option("--reject", help="Reject it instead.")] = False,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: QUESTION.answer")] = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Answer a question from a file, on a machine that has the key and no ledger.

    Example: planchain sign question.json --key approver.pem
    """
    from planchain._approvals.answer_files import answer_file, open_question
    from planchain._approvals.answers import sign_answer

    asked, shown, owner = open_question(question)
    signer, output = load_key(key, None), output or question.with_name(f"{question.name}.answer")
    target = output_file(output)
    if not as_json:
        show_pending(shown, _WHOLE)
        _field("Owner", [owner])
        say(("The call or request and its lineage are signed. The other lines are the ledger's word.", "dim"))
        _confirm("Reject it?" if rejected else "Approve it?", yes)
    write_whole(target, [answer_file(sign_answer(asked, signer, approved=not rejected))])
    verb = "reject" if rejected else "approve"
    done(f"Wrote {output}. Where the ledger is: planchain {verb} {output}", as_json, id=shown.id, file=str(output))


def show_pending(item: "Pending", limit: int = _LISTED) -> None:
    say((item.id[:12], "bold yellow"), f"  {item.kind} by {item.agent}, waiting until {item.lapses:%H:%M} UTC")
    if item.tool is not None:
        _field("Call", [item.tool])
        _field("Arguments", [f"{flow(name, limit)}: {flow(value, limit)}" for name, value in (item.args or {}).items()])
    _field("Directory", [item.directory] if item.directory else [])
    _field("Effects", item.effects)
    _field("Would", item.changes or (["change nothing"] if item.kind == "request" else []))
    _field("Rule", [item.rule] if item.rule else [])
    _field("Lineage", [" → ".join(dict.fromkeys(item.lineage))])
    _field("Spent", item.spent)
    _field("Approvals", [f"{item.approvals} of {item.quorum}"] if item.quorum > 1 else [])
    _field("Reason", [f"(the agent's words, unverified) {item.why[:limit]}"] if item.why else [])


def _field(title: str, values: list[str] | tuple[str, ...]) -> None:
    for position, value in enumerate(values):
        console().print(text((f"  {'' if position else title:<11}", "dim"), value))


def _waiting(ledger: "Ledger", id: str) -> "Pending | None":
    from planchain._approvals.answers import question_row
    from planchain._approvals.pending import describe_pending

    return describe_pending(ledger._backend, question_row(ledger._backend, id))


def _answer(id: str, key: str | None, location: str | None, *, approved: bool, yes: bool, as_json: bool) -> None:
    from planchain._approvals.answer_files import open_answer
    from planchain._writer.drafts import accepted

    with open_ledger(location, key) as ledger:
        submission = None
        if Path(id).is_file():
            submission, id = open_answer(Path(id), approved=approved)
        if (shown := _waiting(ledger, id)) and not as_json:
            show_pending(shown, _WHOLE)
            _confirm("Approve it?" if approved else "Reject it?", yes or submission is not None)
        if submission:
            accepted(ledger._backend.submit(submission))
        else:
            (ledger.approve if approved else ledger.reject)(id)
        still = _waiting(ledger, id)
    message = "Granted." if shown and shown.kind == "request" else "Approved. The agent can make the call again, once."
    if shown is None:
        message = "Signed, but it no longer waited: it had already been answered."
    elif still:
        message = f"Signed: {still.approvals} of {still.quorum} approvals."
    done(
        message if approved else "Rejected.",
        as_json,
        id=shown.id if shown else id,
        approved=approved,
        waiting=bool(still),
    )


def _confirm(question: str, yes: bool) -> None:
    if not yes and sys.stdin.isatty() and not typer.confirm(question):
        raise typer.Exit(NO)


commands = [pending, approve, reject, grant, sign]
