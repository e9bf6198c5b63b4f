"""Commands that hand a log to an auditor, and the auditor's own."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from planchain._auditing.processes import audit_file
from planchain_verifier.auditing import Audit
from planchain_verifier.explain import moment
from planchain_verifier.log import Invalid, cosigning_times

from .inputs import output_file, read_checkpoints, read_trust
from .locations import Location, open_ledger
from .output import NO, done, emit, print_file, progress_bar, say

PANEL = "Audit"


def export(
    file: Annotated[Path, typer.Argument(help="Where to write it.")],
    run: Annotated[str | None, typer.Option(metavar="ID", help="This run alone, with nothing of the others.")] = None,
    checkpoint: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="With --run: prove that the log extends this checkpoint. May be repeated."),
    ] = None,
    after: Annotated[
        int, typer.Option(metavar="N", min=0, help="Leave out the first N entries, which `verify --state` has saved.")
    ] = 0,
    ledger: Location = None,
) -> None:
    """Write the log, or one run, as a file that anyone can verify offline.

    Example: planchain export log.export
    """
    target, earlier = output_file(file, "export"), read_checkpoints(checkpoint)
    with open_ledger(ledger) as opened, progress_bar("Exporting", None) as bar:
        opened.export(target, run=run, checkpoints=earlier, after=after, progress=bar and partial(bar, None))
    options = "--trust TRUST_FILE" + " --state STATE_FILE" * bool(after)
    done(f"Wrote {file}. Check it with: planchain verify {file} {options}", file=str(file))


def prove(
    id: Annotated[str, typer.Argument(help="An allowed call's id, or its first 8 or more digits.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: ID.receipt")] = None,
    ledger: Location = None,
) -> None:
    """Write a receipt: one allowed call, its lineage and their inclusion proofs, for the tool's host to check.

    Example: planchain prove 3f9a61c0 -o refund.receipt
    """
    with open_ledger(ledger) as opened:
        receipt, file = opened._backend.receipt(id), output or Path(f"{id}.receipt")
        opened._write(output_file(file, "receipt"), [receipt])
    done(f"Wrote {file}, {len(receipt):,} bytes.", file=str(file), bytes=len(receipt))


def trust(ledger: Location = None) -> None:
    """Print the public keys that an auditor needs.

    Example: planchain trust > trust.txt
    """
    with open_ledger(ledger, create=ledger is None) as opened:
        content = opened.trust()
    print_file(content, trust=content)


def checkpoint(ledger: Location = None) -> None:
    """Print the log's signed head. Keep it elsewhere, and a later audit can tell that nothing was rolled back.

    Example: planchain checkpoint > monday.checkpoint
    """
    with open_ledger(ledger) as opened:
        content = opened.checkpoint()
    print_file(content, checkpoint=content)


def verify(
    file: Annotated[Path, typer.Argument(metavar="EXPORT", help="A file that `planchain export` wrote.")],
    trust: Annotated[Path, typer.Option(metavar="FILE", help="The public keys, from `planchain trust`.")],
    checkpoint: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="An earlier checkpoint that the log must extend.")
    ] = None,
    allow_missing: Annotated[
        bool, typer.Option("--allow-missing", help="Accept details absent with no erasure.")
    ] = False,
    jobs: Annotated[int | None, typer.Option(min=1, max=64, help="Processes to use. Default: one a core.")] = None,
    state: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Your own record of the last audit: go on from it, and bring it up to date."),
    ] = None,
) -> None:
    """Check every signature, link and decision in an export, offline.

    Example: planchain verify log.export --trust trust.txt --checkpoint monday.checkpoint
    """
    keys, earlier = read_trust(trust), read_checkpoints(checkpoint)
    try:
        with progress_bar("Verifying", file.stat().st_size) as progress:
            result = audit_file(
                file, keys, checkpoints=earlier, allow_missing=allow_missing, jobs=jobs, state=state, progress=progress
            )
    except Invalid as error:
        emit({"ok": False, "code": error.code, "entry": error.index, "error": str(error)})
        say(("Failed: ", "bold red"), str(error))
        raise typer.Exit(NO) from None
    emit({"ok": True, **vars(result)})
    show_audit(result, cosigning_times(result.checkpoint, keys.witnesses))
    if state:
        say(f"Saved the state in {state}. The next audit needs only: planchain export FILE --after {result.size}")


def show_audit(result: Audit, cosigned: Mapping[str, int] | None = None) -> None:
    scope = f"the run {result.run}" if result.run else f"{result.runs} run{'s' * (result.runs != 1)}"
    scope = f"the log after its first {result.began_at}, in which {scope} began" if result.began_at else scope
    calls = "{allow} allowed, {ask} asked, {deny} denied".format(**result.calls)
    entries = "1 entry" if result.entries == 1 else f"{result.entries} entries"
    say(("Verified: ", "bold green"), f"{entries} of {scope}; calls: {calls}.")
    for name in result.witnesses:
        say(f"Witnessed by {name}", f" at {moment(cosigned[name] * 1000)}." if cosigned else ".")
    for sentence in result.unchecked.values():
        say(("Not checked: ", "yellow"), sentence)


commands = [export, trust, checkpoint, verify, prove]
