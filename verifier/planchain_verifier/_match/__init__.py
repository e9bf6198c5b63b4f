"""Which rules match an effect: strictly what certainly fits, loosely whatever might.

Strict implies loose, and matching takes time linear in the input.
"""

from ._globs import escape_glob
from ._rules import CallEffect, RuleSet, Subject, check_rule
from ._urls import split_url_pattern

__all__ = ["CallEffect", "RuleSet", "Subject", "check_rule", "escape_glob", "split_url_pattern"]
