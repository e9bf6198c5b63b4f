"""A line that is one command and nothing else."""

from ..findings import Findings
from .scan import parse
from .syntax import Command, Pipeline
from .words import unsplit


def plain_words(line: str, rules_version: int) -> list[str] | None:
    """Its words, with globs and braces as written. None if it has a second command, a redirect or an expansion."""
    node = parse(line, findings := Findings(rules_version), depth=0, posix=False)
    if isinstance(node, Pipeline) and len(node.stages) == 1:
        node = node.stages[0]
    if findings.fault or not isinstance(node, Command) or node.redirects:
        return None
    words = [word for word in map(unsplit, node.words) if isinstance(word, str)]
    return words if len(words) == len(node.words) else None
