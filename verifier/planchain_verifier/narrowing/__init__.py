"""Whether one plan allows anything that another does not, decided exactly. docs/narrowing.md describes the method."""

from ._index import CallIndex
from ._overlap import maps_overlap, names_overlap, names_within
from ._work import MAX_WORK, Unprovable, Work

__all__ = ["MAX_WORK", "CallIndex", "Unprovable", "Work", "maps_overlap", "names_overlap", "names_within"]
