"""Whether a tool is of any use to an agent, so that a runtime can leave it out of what the model is offered."""

from ._lineage import CompiledPlan, Lineage


def can_ever_run(lineage: Lineage, tool: str) -> bool:
    """False only if no arguments could get the tool allowed or asked about."""
    if lineage.root.observe:
        return True
    if any(call.rule.args is None for plan in lineage.denying for call in plan.deny.calls.for_tool(tool)):
        return False
    contract = lineage.contract(tool)
    if contract is None or not contract.gives_effects:
        needed = {"call"}
    else:
        needed = {"write" if item.role == "patch" else item.role for item in contract.arguments if not item.optional}
        needed -= {"directory", "shell"} if lineage.root.ask_unreadable else {"directory"}
    return all(plan.scope.otherwise == "ask" or needed <= _kinds_in_scope(plan, tool) for plan in lineage.plans)


def _kinds_in_scope(plan: CompiledPlan, tool: str) -> set[str]:
    sets = (plan.allow, plan.ask, plan.otherwise)
    kinds: set[str] = {rule.kind for rules in sets for rule in rules.rules if rule.kind != "call"}
    return kinds | {"call" for rules in sets if rules.calls.for_tool(tool)}
