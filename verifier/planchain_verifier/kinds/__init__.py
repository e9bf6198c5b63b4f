"""The kinds of effect. Each has one module, which says how its rules match, narrow and read."""

from ._rule_set import RuleSet, Subject, check_rule
from ._widening import find_widening

__all__ = ["RuleSet", "Subject", "check_rule", "find_widening"]
