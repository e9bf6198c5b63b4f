"""What a plan cannot do behind the gateway, which sees calls and never the user's messages."""

from planchain._errors import PlanchainError
from planchain._runtimes.hearing import tools_naming_user
from planchain_schemas.scope import USER, CallRule, Constraint, Rule
from planchain_verifier.explain import printable
from planchain_verifier.rules import Lineage

_JOIN = "join a run that the agent's own runtime hears, with `--run ID`"


def check_unheard(lineage: Lineage, *, joined: bool) -> str | None:
    """A warning, if there is one to give. Raises if the gateway starts the run, and its plan cannot work here."""
    tools, scope = printable(", ".join(sorted(tools_naming_user(lineage))), 200), lineage.head.scope
    if not (lineage.needing_task or tools):
        return None
    if joined:
        return (
            "the gateway hears no user, so a task ends and `from: user` fits only when the agent's own runtime, or "
            "`planchain hear`, logs what the user says"
        )
    if lineage.needing_task:
        raise PlanchainError(
            "the plan has a `task`, which follows the user's messages, and the gateway hears no user; "
            f"remove `task`, or {_JOIN}"
        )
    problem = f"the gateway hears no user, so no value fits `from: user` in the rules for {tools}"
    if not (scope.ask or scope.otherwise or lineage.root.observe) and all(map(_needs_user, scope.allow)):
        raise PlanchainError(f"{problem}, and the plan allows nothing else; name the values, or {_JOIN}")
    return f"{problem}; name the values, or {_JOIN}"


def _needs_user(rule: Rule) -> bool:
    def only_heard(constraint: Constraint) -> bool:
        return not constraint.optional and (constraint.host or constraint).origins == (USER,)

    return isinstance(rule, CallRule) and any(map(only_heard, (rule.args or {}).values()))
