"""Whether one plan allows anything that another does not, decided exactly. docs/narrowing.md describes the method."""

from ._index import CallIndex
from ._overlap import maps_overlap, names_overlap, names_within
from ._widening import find_widening
from ._work import Unprovable, Work

__all__ = ["CallIndex", "Unprovable", "Work", "find_widening", "maps_overlap", "names_overlap", "names_within"]
