"""Commands for the person who answers an agent's questions."""

from pathlib import Path
from typing import Annotated

import typer

from planchain._api.ledger import Ledger
from planchain._approvals.answer_files import answer_file, open_answer, open_question, question_file
from planchain._approvals.answers import question_row, sign_answer
from planchain._approvals.pending import Pending, describe_pending
from planchain._approvals.similar import offer_grant
from planchain._errors import PlanchainError
from planchain._files import write_whole
from planchain._plans.document import parse_document
from planchain._views.history.terminal import Line, labelled, pending_lines
from planchain._writer.drafts import accepted

from .inputs import output_file, pairs
from .locations import KeyOption, Location, load_key, open_ledger
from .output import confirm, done, emit, say, say_lines

PANEL = "Answer questions"

QuestionId = Annotated[str, typer.Argument(metavar="ID", help="The id of a call or request, or its first 8 digits.")]
IdOrFile = Annotated[str, typer.Argument(metavar="ID_OR_FILE", help="An id, or an answer that `sign` wrote.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation at a terminal.")]


def pending(
    id: Annotated[str | None, typer.Argument(help="Show just this one, in full.")] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Write it for `sign` on another machine.")] = None,
    ledger: Location = None,
) -> None:
    """List the calls and requests that wait for a person.

    Example: planchain pending
    """
    if save and id is None:
        raise PlanchainError("--save needs the id of one call or request")
    with open_ledger(ledger) as opened:
        waiting = opened.pending() if id is None else list(filter(None, [_waiting(opened, id)]))
        if id is not None and not waiting:
            raise PlanchainError(f"{id} no longer waits: it was answered, or it lapsed")
        if save:
            write_whole(output_file(save, "question"), [question_file(opened._backend, waiting[0])])
    emit(waiting)
    for item in waiting:
        say_lines(pending_lines(item, whole=id is not None))
        say()
    if save:
        say(f"Wrote {save}. On the approver's machine: planchain sign {save} --key KEY")
    else:
        say("Answer with `planchain approve ID` or `planchain reject ID`." if waiting else "Nothing is waiting.")


def approve(id: IdOrFile, yes: Yes = False, key: KeyOption = None, ledger: Location = None) -> None:
    """Approve one exact call, once, or grant a request.

    Example: planchain approve 3f9a1c07b2e4
    """
    _answer(id, key, ledger, approved=True, yes=yes)


def reject(id: IdOrFile, yes: Yes = False, key: KeyOption = None, ledger: Location = None) -> None:
    """Reject a waiting call or request.

    Example: planchain reject 3f9a1c07b2e4
    """
    _answer(id, key, ledger, approved=False, yes=yes)


def grant(
    id: QuestionId,
    widen: Annotated[
        list[str] | None,
        typer.Option(metavar="ARG=CONSTRAINT", help="Such as note=any, or 'amount={min: 0, max: 50}'. Repeatable."),
    ] = None,
    similar: Annotated[
        bool, typer.Option("--similar", help="Also a file's or a URL's folder, and a command's further words.")
    ] = False,
    always: Annotated[
        bool, typer.Option("--always", help="Add the rule to a coding agent's plan file, so that it lasts.")
    ] = False,
    yes: Yes = False,
    key: KeyOption = None,
    ledger: Location = None,
) -> None:
    """Allow a waiting or refused call for the rest of the run, as the owner. Its values stay exact unless widened.

    Example: planchain grant 3f9a1c07b2e4 --widen note=any
    """
    constraints = {name: parse_document(text, "--widen").data() for name, text in pairs("--widen", widen).items()}
    with open_ledger(ledger, key) as opened:
        if always:
            from planchain._runtimes.hooks.always import close_question, offer_rule

            rule = offer_rule(opened, id, similar=similar, widen=constraints)
            confirm([[(rule.path, "bold")], *([line] for line in rule.lines)], "Add it to the plan?", yes=yes)
            rule.save()
            close_question(opened, id)
            done("Added. The agent can make the call again.", file=rule.path, changes=rule.rules)
            return
        offer = offer_grant(opened._backend, id, similar=similar, widen=constraints)
        heading = [(f"For {offer.agent} and what it later delegates, this will:", "bold")]
        confirm([heading, *(["  ", change] for change in offer.changes)], "Grant it?", yes=yes)
        offer.sign(opened._backend, opened._owner())
    done("Granted. The agent can make the call again.", run=offer.agent, changes=offer.changes)


def sign(
    question: Annotated[Path, typer.Argument(help="A file that `pending ID --save` wrote.")],
    key: Annotated[str, typer.Option("--key", metavar="KEY", help="The approver's key, by name or file.")] = "owner",
    rejected: Annotated[bool, typer.Option("--reject", help="Reject it instead.")] = False,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: QUESTION.answer")] = None,
    yes: Yes = False,
) -> None:
    """Answer a question from a file, on a machine that has the key and no ledger.

    Example: planchain sign question.json --key approver.pem
    """
    asked, shown, owner = open_question(question)
    signer, output = load_key(key, None), output or question.with_name(f"{question.name}.answer")
    target = output_file(output, "answer")
    source: Line = [("The call or request and its lineage are signed. The other lines are the ledger's word.", "dim")]
    lines = [*pending_lines(shown, whole=True), *labelled({"Owner": [owner]}, "  "), source]
    confirm(lines, "Reject it?" if rejected else "Approve it?", yes=yes)
    write_whole(target, [answer_file(sign_answer(asked, signer, approved=not rejected))])
    verb = "reject" if rejected else "approve"
    done(f"Wrote {output}. Where the ledger is: planchain {verb} {output}", id=shown.id, file=str(output))


def _waiting(ledger: Ledger, id: str) -> Pending | None:

    return describe_pending(ledger._backend, question_row(ledger._backend, id))


def _answer(id: str, key: str | None, location: str | None, *, approved: bool, yes: bool) -> None:

    with open_ledger(location, key) as ledger:
        submission = None
        if Path(id).is_file():
            submission, id = open_answer(Path(id), approved=approved)
        if shown := _waiting(ledger, id):
            question = "Approve it?" if approved else "Reject it?"
            confirm(pending_lines(shown, whole=True), question, yes=yes or submission is not None)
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
        id=shown.id if shown else id,
        approved=approved,
        waiting=bool(still),
    )


commands = [pending, approve, reject, grant, sign]
