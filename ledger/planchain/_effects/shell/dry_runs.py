"""Whether a command only shows what it would publish or deploy."""

import re
from collections.abc import Sequence
from itertools import pairwise

from planchain_schemas.effects import Word

from .contracts import Program
from .routes import Route

_NEED_THE_CLUSTER = ("kubectl apply", "kubectl delete")
_FLAGS = {
    "kubectl apply": ("--dry-run=client", "--dry-run=server"),
    # Some servers ignore that a deletion is a dry run.
    **dict.fromkeys(("kubectl delete", "kubectl create", "kubectl run"), ("--dry-run=client",)),
    **{f"{program} publish": ("--dry-run",) for program in ("npm", "pnpm", "cargo", "uv", "poetry")},
}
# kubectl sends a `--raw` request whatever else it is told, and npm takes the start of a flag for all of it.
_OVERRULES = re.compile(r"--raw(=|$)|-+(no-)*dr?(=|$)", re.IGNORECASE)


def dry_run(words: Sequence[Word], found: list[Route]) -> dict[str, object]:
    """The fields of a command's effect. Only what needs the cluster's word on it may run outside the sandbox."""
    last = found[0][-1].program
    command = [str(words[0]), *last.paths[0]]
    flags = _FLAGS.get(" ".join(command[:2]))
    if not flags or len(found) > 1 or not _surely_has(words, flags, last):
        return {}
    if " ".join(command[:2]) in _NEED_THE_CLUSTER:
        return {"dry_run": True}
    return {"dry_run": True, "steered": "a dry run may run or print files that are not judged"}


def _surely_has(words: Sequence[Word], flags: Sequence[str], program: Program) -> bool:
    """False wherever another word might take the flag for its value, give it one, or overrule it."""
    texts = [word for word in words if isinstance(word, str)]
    if len(texts) < len(words) or "--" in texts or sum("dry" in text.lower() for text in texts) != 1:
        return False
    if any(map(_OVERRULES.match, texts)):
        return False
    for (before, word), after in zip(pairwise(texts), [*texts[2:], ""], strict=True):
        if word in flags and after != "false":
            known = program.flags.get(before)
            return not known.takes if known else before == "-" or not before.startswith("-") or "=" in before
    return False
