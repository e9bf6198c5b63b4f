"""Which rules match an effect: strictly what certainly fits, loosely whatever might.

Strict implies loose, and matching takes time linear in the input.
"""

from ._constraints import CallEffect
from ._globs import escape_glob, glob_matcher, parse_glob
from ._paths import Route
from ._patterns import literal, spellings
from ._urls import DEFAULT_PORTS

__all__ = [
    "DEFAULT_PORTS", "CallEffect", "Route", "escape_glob", "glob_matcher", "literal", "parse_glob", "spellings",
]  # fmt: skip
