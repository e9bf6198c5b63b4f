"""What begins a run."""

import secrets

from planchain._errors import PlanError
from planchain._plans.masks import Masks
from planchain._writer.drafts import check_name


def new_run_id(given: str | None, masks: Masks) -> str:
    if given is None:
        return f"run-{secrets.token_hex(6)}"
    if found := masks.spelled_in(check_name(given, "a run")):
        raise PlanError(
            f"the run's id spells out {found}, and an id is never erased", hint="leave it out, or use another"
        )
    return given
