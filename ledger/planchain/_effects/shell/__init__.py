"""Shell lines: scanned into words, parsed into a tree, and walked for the commands that they may run."""

from .walk import read_lines

__all__ = ["read_lines"]
