"""The kinds of effect. Each has one module, which says how its rules match, narrow and read."""

from ._kind import Subject
from ._rule_set import RuleSet, check_rule, find_widening

__all__ = ["RuleSet", "Subject", "check_rule", "find_widening"]
