"""Whether one plan allows anything that another does not, decided exactly.

The search makes up a call that the child allows, and asks the real matcher which of the ancestor's rules covers it. If
none does, that call is the example. Otherwise it branches on each way to escape that rule, until no branch is left.
Texts come from the product of the globs' automata, and numbers and times from at and between their bounds.
"""

from ._index import CallIndex
from ._overlap import maps_overlap, names_overlap, names_within
from ._work import MAX_WORK, Unprovable, Work

__all__ = ["MAX_WORK", "CallIndex", "Unprovable", "Work", "maps_overlap", "names_overlap", "names_within"]
