"""Verdicts, rules and state in words. Nothing here decides anything."""

from .._text import (
    describe_counting,
    duration,
    flow,
    looks_like_pattern,
    moment,
    plain_arguments,
    plain_constraint,
    printable,
)
from ..kinds._call import describe_call
from ..kinds._rule_set import describe_effect, describe_rule
from ._brief import brief, spending
from ._dropped import may_match_under
from ._messages import (
    cause,
    describe_task,
    explain_call,
    explain_refusal,
    nearest_allowed,
    place,
    rules_for_tool,
    their_reason,
)

__all__ = [
    "brief", "cause", "describe_call", "describe_counting", "describe_effect", "describe_rule", "describe_task",
    "duration", "explain_call", "explain_refusal", "flow", "looks_like_pattern", "may_match_under", "moment",
    "nearest_allowed", "place", "plain_arguments", "plain_constraint", "printable", "rules_for_tool", "spending",
    "their_reason",
]  # fmt: skip
