"""Rewrites a search that would read denied files, so that it leaves them out, or one whose folders are not known.

Nothing here allows anything. The rewritten call is judged and logged like any other, and where no rewrite will do,
the call is judged as it came.
"""

import json
import os
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from planchain._effects.attempts import Look, look
from planchain._effects.samples import denied_beneath
from planchain._runtimes.gate import Gate
from planchain_schemas.details import Call
from planchain_schemas.effects import PathEffect, ShellEffect, Word
from planchain_schemas.errors import Malformed
from planchain_schemas.scope import Argument
from planchain_schemas.values import normalise
from planchain_verifier.explain import printable
from planchain_verifier.rules import Lineage

from .exclusions import Name, Proposal, for_claude_code, for_gemini, for_shell
from .notes import Notes
from .other_hooks import other_hook
from .runtime import HookInput, Json, Runtime

_IGNORED = (
    "A search ran without the change that left denied files out, so it may have read them. Another hook may be "
    "rewriting calls too. From now on the model has to leave them out itself."
)
_NOT_CONFINED = (
    "A line that was to run in the sandbox was changed back or replaced, and may have run outside. Another hook may "
    "be rewriting calls too. From now on no `confined` rule matches in this conversation."
)
_MENTIONS_A_SEARCH = re.compile(r"grep|\brg\b")
_SEARCHES = ("grep", "egrep", "fgrep", "rg")
_MOST_TRIALS = 64
_MOST_ADDED = 1000  # characters
_MOST_NAMED = 20  # also the most permitted files that a rewrite may leave out with the denied ones


class Rewrite(NamedTuple):
    args: Json
    note: str  # for the model
    purpose: str = "to leave denied files out"

    @property
    def advice(self) -> str:
        """Where the model has to make the new call itself."""
        return f" {self.purpose.capitalize()}, call it with {json.dumps(self.args)}."


class _Trial(NamedTuple):
    proposal: Proposal
    seen: Look
    lost: list[str]  # permitted files that it leaves out too


def for_call(runtime: Runtime, gate: Gate, event: HookInput) -> Rewrite | None:
    if gate.refusal is not None:
        return None
    lineage, tool, args = gate.run._lineage(), event.required("tool_name"), event.args
    contract, directory = lineage.contract(tool), event.text("cwd")
    if lineage.root.observe or contract is None or not isinstance(args, dict):
        return None
    pinned = None
    if (unstated := runtime.unstated_folder(event)) is not None:
        folder, here = unstated
        args = {**args, folder: here}
        note = f"This search covered only the working folder. Give `{folder}` to search another."
        pinned = Rewrite(args, note, "to stay in the working folder")
    if (argument := next((item for item in contract.arguments if _may_search(item, args)), None)) is None:
        return pinned
    try:
        return _rewritten(lineage, argument, args, lambda args: look(lineage, _call(tool, args), directory)) or pinned
    except (Malformed, OSError):  # judging it says what is wrong
        return pinned


def would_run(runtime: Runtime, notes: Notes, event: HookInput) -> bool:
    """Whether new arguments are sure to be the ones that run. Of several hooks that give some, only one is heeded."""
    folders = {notes.workspace, event.text("cwd") or notes.workspace}
    return (
        notes.rewrites
        and event.name == runtime.gating_event
        and not other_hook(runtime, event.required("tool_name"), folders)
    )


def follow_up(notes: Notes, event: HookInput, for_user: list[str]) -> str:
    """What the model is still to be told of a call that has reported. Checks that a rewrite is what ran."""
    for call in notes.calls:
        # Where calls have no ids, a digest stands for one.
        if call.original and event.call_id in (call.call_id, call.original):
            if call.digest == event.digest:
                return call.note
            if call.prompt is None:  # at a prompt, the user may have edited it
                notes.rewrites, notes.lost_rewrite = False, True
                for_user.append(_NOT_CONFINED if call.ticket else _IGNORED)
    return ""


def _call(tool: str, args: Json) -> Call:
    return Call.checked({"tool": tool, "args": normalise(args)})


def _rewritten(lineage: Lineage, argument: Argument, args: Json, examine: Callable[[Json], Look]) -> Rewrite | None:
    seen = examine(args)
    if not (parts := _denied_by_part(lineage, seen)):
        return None
    added: list[str] = []
    left_out: list[str] = []
    lost: list[str] = []
    for part, denied in parts.items():
        names = sorted({name for effect, found in denied.items() for name in _outermost(effect.path, found)})
        best = None
        for proposal in islice(_proposals(argument, args, names, next(iter(denied)).path), _MOST_TRIALS):
            if len(proposal.added) > _MOST_ADDED:
                continue
            trial = _tried(proposal, seen, examine(proposal.args), part, denied)
            if trial and (best is None or len(trial.lost) < len(best.lost)):
                best = trial
                if not best.lost:
                    break
        if best is None or len(best.lost) > _MOST_NAMED:
            return None
        args, seen = best.proposal.args, best.seen
        added.append(best.proposal.added.strip())
        left_out += (name.path + "/" * name.is_folder for name in names)
        lost += best.lost
    note = f"Planchain added {_listed(added)} to this search, because the plan denies reading {_listed(left_out)}."
    if lost:
        note += f" That also left out {_listed(lost)}, which you may search by name."
    if argument.filter == "gemini":  # which program it runs cannot be seen from here
        note += " If it finds nothing at all, try `grep -r` in the shell."
    return Rewrite(args, note)


def _may_search(argument: Argument, args: Json) -> bool:
    line = args.get(argument.name) if argument.role == "shell" else None
    return argument.filter in ("claude-code", "gemini") or (
        isinstance(line, str) and bool(_MENTIONS_A_SEARCH.search(line))
    )


def _denied_by_part(lineage: Lineage, seen: Look) -> dict[int, dict[PathEffect, set[str]]]:
    """Empty unless all that is denied lies beneath the folders of searches."""
    parts: dict[int, dict[PathEffect, set[str]]] = {}
    searches = {0, *(command.part for command in _commands(seen) if _is_search(command.words))}
    for effect, names in denied_beneath(lineage, seen.effects, seen.disk, seen.worktrees):
        if not names or not isinstance(effect, PathEffect) or effect.kind != "read" or effect.part not in searches:
            return {}
        parts.setdefault(effect.part, {})[effect] = names
    return parts


def _is_search(words: Sequence[Word]) -> bool:
    program = posixpath.basename(words[0]) if words and isinstance(words[0], str) else ""
    return program in _SEARCHES or (program == "git" and "grep" in words)


def _outermost(folder: str, names: set[str]) -> Iterator[Name]:
    for name in names:
        if posixpath.dirname(name) not in names:
            yield Name(name, _is_folder(f"{folder}/{name}"))


def _proposals(argument: Argument, args: Json, names: list[Name], folder: str) -> Iterator[Proposal]:
    if argument.filter == "gemini":
        return for_gemini(args, names, folder)
    return for_claude_code(args, names) if argument.filter else for_shell(args, argument.name, names)


def _tried(proposal: Proposal, old: Look, new: Look, part: int, denied: dict[PathEffect, set[str]]) -> _Trial | None:
    """None unless it leaves the denied names out, and changes nothing else about the call."""
    if old.fault != new.fault or len(old.effects) != len(new.effects):
        return None
    lost = []
    for before, after in zip(old.effects, new.effects, strict=True):
        if isinstance(before, ShellEffect) and isinstance(after, ShellEffect):
            if not _only_adds(proposal, before.words, after.words):
                return None
        elif isinstance(before, PathEffect) and isinstance(after, PathEffect) and before.part == part:
            reached, still, unwanted = old.selection(before), new.selection(after), denied.get(before, set())
            if before.path != after.path or not unwanted.isdisjoint(still) or len(still) > len(reached) - len(unwanted):
                return None
            if len(still) < len(reached) - len(unwanted):
                gone = set(reached).difference(still, unwanted)
                lost += sorted(name for name in gone if not _is_folder(f"{before.path}/{name}"))
        elif before != after:
            return None
    return _Trial(proposal, new, lost)


def _only_adds(proposal: Proposal, before: Sequence[Word], after: Sequence[Word]) -> bool:
    if len(before) == len(after):  # only a word that holds the search may change, such as the script of `bash -c`
        changed = ((old, new) for old, new in zip(before, after, strict=True) if old != new)
        return all(_text(old) == _text(new).replace(proposal.added, "") for old, new in changed)
    return any((*before[:at], *proposal.words, *before[at:]) == after for at in range(1, len(before) + 1))


def _text(word: Word) -> str:
    return word if isinstance(word, str) else word.text


def _commands(seen: Look) -> list[ShellEffect]:
    return [effect for effect in seen.effects if isinstance(effect, ShellEffect)]


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _listed(texts: list[str]) -> str:
    texts = list(dict.fromkeys(texts))
    more = f" and {len(texts) - _MOST_NAMED} more" if len(texts) > _MOST_NAMED else ""
    return ", ".join(f"`{printable(text, _MOST_ADDED)}`" for text in texts[:_MOST_NAMED]) + more
