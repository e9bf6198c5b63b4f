"""A stray is a file that a confined line changed although nobody allowed it. The next covered call asks."""

from collections.abc import Iterator
from contextlib import suppress

from .._text import printable
from ..log import Absent
from ._attempt import Attempt
from ._cells import STRAYS_KEY, Strays
from ._lineage import Lineage
from ._state import State
from ._verdicts import Finding

STRAYS = b"strays/"


def stray_objection(state: State, lineage: Lineage, attempt: Attempt) -> Iterator[Finding]:
    """With no `task` key, every call is covered that has any effect."""
    if (strays := state.cell(STRAYS_KEY, Strays)) is None or not (effects := attempt.effects(lineage)):
        return
    subjects = [attempt.by_name, *(reached for effect in effects for reached in attempt.reached_by(effect))]
    if lineage.root.scope.task and not any(plan.covers(it) for plan in lineage.needing_task for it in subjects):
        return
    names = ""
    with suppress(Absent):  # they are only for the message
        changed = state.read_detail(strays.outcome, lambda detail: detail.changed) or ()
        paths = (changed[place] for place in strays.places if place < len(changed))
        names = ", ".join(printable(path.removeprefix(f"{lineage.root.workspace}/"), 100) for path in paths)
    note = "An earlier command changed files that the plan or the task did not allow" + (f": {names}" if names else "")
    yield Finding("needs_approval", note, lineage.plans[0], asks=STRAYS + strays.outcome.id)
