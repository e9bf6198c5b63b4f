"""Tools whose calls reach no hook. One runs only if the plan accepts every call of it."""

import warnings
from collections.abc import Iterable

from planchain._errors import PlanchainError
from planchain._runtimes.gate import Gate
from planchain_verifier.explain import printable


def check_hosted(gate: Gate, tools: Iterable[str]) -> None:
    for tool in tools:
        _require_accepted(gate, tool, "the provider runs it", "Remove the tool")


def check_unjudged(gate: Gate, tool: str, cause: str, mend: str) -> None:
    """For the application's own code, which `@run.guard` may be judging already."""
    if tool not in gate.run._session.guarded:
        _require_accepted(gate, tool, cause, mend)


def warn_unjudged(tool: str, cause: str) -> None:
    warnings.warn(f"Planchain does not judge or log `{printable(tool, 100)}`: {cause}", stacklevel=2)


def _require_accepted(gate: Gate, tool: str, cause: str, mend: str) -> None:
    name, decision = printable(tool, 100), gate.check(tool, {})
    problem = f"the calls of `{name}` cannot be judged, because {cause}"
    if decision.code == "unavailable":
        raise PlanchainError(f"{problem}. {decision.message}")
    if not decision:
        raise PlanchainError(
            f"{problem}, and the plan does not allow it ({decision.code}). {mend}, or accept every call of it "
            f"with `{name}: any` under `allow.call`"
        )
    if _is_restricted(gate, tool):
        raise PlanchainError(f"{problem}, so the plan's limits on it cannot hold. {mend}, or take those limits off")
    warn_unjudged(tool, cause)


def _is_restricted(gate: Gate, tool: str) -> bool:
    """Whether some call of it would be stopped or counted, though one without arguments is allowed."""
    lineage = gate.run._lineage()
    restrictions = [rules for plan in lineage.plans for rules in (plan.deny, plan.ask)]
    restrictions += (step.rules for step in lineage.steps)
    granting = (call for plan in lineage.plans for call in plan.allow.calls.for_tool(tool))
    return not lineage.root.observe and (
        any(rules.calls.for_tool(tool) for rules in restrictions) or any(call.args.data.named for call in granting)
    )
