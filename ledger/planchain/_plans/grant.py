"""A request for more: only the difference, which the owner then signs."""

from planchain_schemas.scope import Grant, Limits
from planchain_verifier.rules import Lineage, amend

from .document import PlanSource, read_document
from .expiry import Expiry, read_expiry
from .load import check_size, stated_rules, top_fields, with_values
from .node import Node, code, suggest
from .params import read_limit_params
from .rules import RuleReader
from .slips import check_grant
from .steps import BUDGET_KEYS, LIMITS, STEP_KEYS, read_budget, read_limits

_KEYS = ("allow", "steps", "budget", "expires", "$schema")
_WHAT_IT_HOLDS = "a request holds more `allow`, higher numbers for `steps` or `budget`, or a later `expires`"


def load_grant(source: PlanSource, lineage: Lineage, now: int) -> Grant:
    document = read_document(source)
    fields = top_fields(document)
    for key, node in fields.items():
        if key not in _KEYS:
            raise node.key_error(f"a request cannot change `{key}`", _WHAT_IT_HOLDS)
    reader = RuleReader.under(lineage)
    expiry = read_expiry(fields["expires"], now) if "expires" in fields else Expiry()
    steps = fields["steps"].entries("a map of step names to numbers") if "steps" in fields else {}
    for key, node in fields["budget"].fields(BUDGET_KEYS).items() if "budget" in fields else ():
        if all(getattr(plan.scope.budget, key, None) is None for plan in lineage.plans):
            raise node.key_error(f"no plan has a budget of `{key}` to raise", "leave it out")
    grant = Grant(
        allow=stated_rules(reader, fields["allow"], "a request") if "allow" in fields else (),
        steps={name: _limits(name, node, lineage) for name, node in steps.items()} or None,
        budget=read_budget(fields.get("budget")),
        expires=expiry.expires,
        lifetime=expiry.lifetime,
        limit_params=read_limit_params(fields, reader.params),
    )
    grant = with_values(document, grant, lineage)
    if all(amend(plan.scope, grant) == plan.scope for plan in lineage.plans):
        hint = _WHAT_IT_HOLDS + ". A number is the new limit, and a duration counts from now"
        raise document.error("the request asks for nothing more than the plan has", hint)
    check_size(document, grant)
    check_grant(lineage, grant.allow)
    return grant


def _limits(name: str, node: Node, lineage: Lineage) -> Limits:
    steps = [compiled.step for compiled in lineage.steps if compiled.name == name]
    if not steps:
        raise node.key_error(f"there is no step {code(name)}", suggest(name, {step.name for step in lineage.steps}))
    fields = node.fields(STEP_KEYS, "numbers such as {max_calls: 10}")
    for key, item in fields.items():
        if key not in LIMITS:
            raise item.key_error(f"a request cannot change a step's `{key}`", "give only `max_calls` or `max_total`")
    limits = Limits(**read_limits(fields))
    if limits.max_calls is not None and all(step.max_calls is None for step in steps):
        raise fields["max_calls"].key_error(f"step {code(name)} has no `max_calls` to raise", "leave it out")
    totals = {argument for step in steps for argument in step.max_total or ()}
    for argument in limits.max_total or ():
        if argument not in totals:
            problem = f"step {code(name)} has no total of {code(argument)} to raise"
            raise fields["max_total"].error(problem, suggest(argument, totals))
    return limits
