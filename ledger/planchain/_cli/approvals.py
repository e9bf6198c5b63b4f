"""Commands for the person who answers an agent's questions."""

from pathlib import Path
from typing import Annotated

import typer

from planchain._api.ledger import Ledger
from planchain._approvals.answer_files import answer_file, open_answer, open_question, question_file
from planchain._approvals.answered import Choice
from planchain._approvals.answers import give_answer, log_answer, question_row, sign_answer
from planchain._approvals.pending import Pending, describe_pending
from planchain._approvals.similar import offer_grant
from planchain._errors import PlanchainError, Refused
from planchain._files import write_whole
from planchain._plans.document import parse_document
from planchain._views.history.terminal import Line, pending_lines

from .inputs import output_file, pairs
from .locations import KeyOption, Location, load_key, open_ledger
from .output import confirm, done, emit, say, say_lines

PANEL = "Answer questions"

QuestionId = Annotated[str, typer.Argument(metavar="ID", help="The id of a call or request, or its first 8 digits.")]
IdOrFile = Annotated[str, typer.Argument(metavar="ID_OR_FILE", help="An id, or an answer that `sign` wrote.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
Why = Annotated[str | None, typer.Option(metavar="TEXT", help="Your reason. The agent reads that of a rejection.")]

_QUESTIONS = {"approved": "Approve it?", "rejected": "Reject it?", "withdrawn": "Withdraw your approval?"}
_RESULTS = {
    "approved": "Approved. The agent can make the call again, once.",
    "granted": "Granted.",
    "rejected": "Rejected.",
    "withdrawn": "Withdrawn. The call waits again.",
}


def pending(
    id: Annotated[str | None, typer.Argument(help="Show just this one, in full.")] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Write it for `sign` on another machine.")] = None,
    approved: Annotated[bool, typer.Option("--approved", help="List the approvals that are not yet used.")] = False,
    ledger: Location = None,
) -> None:
    """List the calls and requests that wait for a person.

    Example: planchain pending
    """
    if save and id is None:
        raise PlanchainError("--save needs the id of one call or request")
    with open_ledger(ledger) as opened:
        waiting = (
            opened.pending(approved=approved)
            if id is None
            else list(filter(None, [_open_question(opened, id, approved=approved)]))
        )
        if id is not None and not waiting:
            cause = "has no unused approval" if approved else "no longer waits: it was answered, or it lapsed"
            raise PlanchainError(f"{id} {cause}")
        if save:
            write_whole(output_file(save, "question"), [question_file(opened._backend, waiting[0])])
    emit(waiting)
    for item in waiting:
        say_lines(pending_lines(item, whole=id is not None))
        say()
    if save:
        say(f"Wrote {save}. On the approver's machine: planchain sign {save} --key KEY")
    elif approved:
        say("Take one back with `planchain approve ID --withdraw`." if waiting else "No approval is unused.")
    else:
        say("Answer with `planchain approve ID` or `planchain reject ID`." if waiting else "Nothing is waiting.")


def approve(
    id: IdOrFile,
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Take back an approval that is not yet used.")] = False,
    why: Why = None,
    yes: Yes = False,
    key: KeyOption = None,
    ledger: Location = None,
) -> None:
    """Approve one exact call, once, or grant a request.

    Example: planchain approve 3f9a1c07b2e4
    """
    _answer(id, "withdrawn" if withdraw else "approved", why, key, ledger, yes=yes)


def reject(id: IdOrFile, why: Why = None, yes: Yes = False, key: KeyOption = None, ledger: Location = None) -> None:
    """Reject a waiting call or request.

    Example: planchain reject 3f9a1c07b2e4 --why "Offer a voucher first"
    """
    _answer(id, "rejected", why, key, ledger, yes=yes)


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
        try:
            offer = offer_grant(opened._backend, id, similar=similar, widen=constraints)
        except Refused as refusal:
            if refusal.code != "repeated":
                raise
            done(refusal.message, run=opened._backend.find(id).agent, changes=(), repeated=True)
            return
        heading = [(f"For {offer.agent} and what it later delegates, this will:", "bold")]
        confirm([heading, *(["  ", change] for change in offer.changes)], "Grant it?", yes=yes)
        offer.sign(opened._backend, opened._owner())
    done("Granted. The agent can make the call again.", run=offer.agent, changes=offer.changes)


def sign(
    question: Annotated[Path, typer.Argument(help="A file that `pending ID --save` wrote.")],
    key: Annotated[str, typer.Option("--key", metavar="KEY", help="The approver's key, by name or file.")] = "owner",
    rejected: Annotated[bool, typer.Option("--reject", help="Reject it instead.")] = False,
    why: Why = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: QUESTION.answer")] = None,
    yes: Yes = False,
) -> None:
    """Answer a question from a file, on a machine that has the key and no ledger.

    Example: planchain sign question.json --key approver.pem
    """
    asked, detail, shown = open_question(question)
    signer, output = load_key(key, None), output or question.with_name(f"{question.name}.answer")
    target = output_file(output, "answer")
    source: Line = [("The call or request and its lineage are signed. The other lines are the ledger's word.", "dim")]
    lines = [*pending_lines(shown, whole=True), source]
    choice: Choice = "rejected" if rejected else "approved"
    confirm(lines, _QUESTIONS[choice], yes=yes, reads_pipe=False)  # the file counts only once it is handed in
    write_whole(target, [answer_file(sign_answer(asked, signer, choice, why, asked_detail=detail))])
    verb = "reject" if rejected else "approve"
    done(f"Wrote {output}. Where the ledger is: planchain {verb} {output}", id=shown.id, file=str(output))


def _open_question(ledger: Ledger, id: str, *, approved: bool = False) -> Pending | None:
    return describe_pending(ledger._backend, question_row(ledger._backend, id), approved=approved)


def _answer(id: str, choice: Choice, why: str | None, key: str | None, location: str | None, *, yes: bool) -> None:
    with open_ledger(location, key) as ledger:
        backend, signed = ledger._backend, None
        if Path(id).is_file():
            if why or choice == "withdrawn":
                raise PlanchainError(f"{id} is already signed, so it takes no --why or --withdraw")
            signed, id = open_answer(Path(id), approved=choice == "approved")
        shown = _open_question(ledger, id) or (
            None if choice == "approved" else _open_question(ledger, id, approved=True)
        )
        if shown:
            lines = pending_lines(shown, whole=True)
            confirm(lines, _QUESTIONS[choice], yes=yes or signed is not None, reads_pipe=choice == "approved")
        if signed:
            given = log_answer(backend, question_row(backend, id), signed)
        else:
            given = give_answer(backend, id, ledger._owner(), choice, why=why)
        still, unused = _open_question(ledger, id), _open_question(ledger, id, approved=True)
    message = given.sentence if given.repeated else _RESULTS[given.answer]
    if given.repeated and given.answer == "approved" and not (still or unused):
        message += " That approval has been used, or has lapsed."
    elif still and choice == "approved":
        message = f"{given.sentence if given.repeated else 'Signed:'} {still.approvals} of {still.quorum} approvals."
    done(
        message,
        id=given.question,
        approved=choice == "approved",
        waiting=bool(still),
        answer=given.answer,
        repeated=given.repeated,
    )


commands = [pending, approve, reject, grant, sign]
