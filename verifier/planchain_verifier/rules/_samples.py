"""Sorts the names beneath a folder into groups that every rule of a lineage treats alike.

Facts may then list one name of each group, with the group's size, and `decide` gives the verdict that it would give
for them all. Most names are grouped without being matched: they lack every text that a pattern looks for.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

from planchain_schemas.details import Worktree
from planchain_schemas.effects import PathEffect

from ..kinds._files import Files
from ..patterns._paths import name_of, restricted_places
from ..patterns._patterns import lines_holding
from ._lineage import Lineage
from ._places import beneath

_FEW = 16  # names that are quicker to match one by one


def alike(
    lineage: Lineage, folders: Sequence[PathEffect], names: Sequence[str], worktrees: Sequence[Worktree]
) -> list[list[str]]:
    """`folders` are effects of one kind, which all count for these names. Each group has its least name first."""
    lists = [rules.of_kind(folders[0].kind) for rules in lineage.rule_sets]
    groups: dict[tuple[object, ...], list[str]] = {}
    for group in _plain_groups([rules for rules in lists if isinstance(rules, Files)], folders, names, worktrees):
        subjects = [beneath(folder, group[0], worktrees) for folder in folders]
        answers = (id(ask(subject)) for subject in subjects for rules in lists for ask in (rules.strict, rules.loose))
        groups.setdefault(tuple(answers), []).extend(group)
    for group in groups.values():
        least = group.index(min(group))
        group[0], group[least] = group[least], group[0]
    return sorted(groups.values())


def alike_paths(
    lineage: Lineage, kind: Literal["read", "write"], paths: Sequence[str], worktrees: Sequence[Worktree]
) -> Iterator[list[str]]:
    """The same for absolute paths. Few patterns leave a mark on a name that starts at the workspace."""
    inside = lineage.root.workspace.rstrip("/") + "/"
    own, others = [path for path in paths if path.startswith(inside)], [it for it in paths if not it.startswith(inside)]
    for start, listed in ((inside, own), ("/", others)):
        names = [path[len(start) :] for path in listed]
        for group in alike(lineage, [PathEffect(kind=kind, path=start[:-1] or "/")], names, worktrees) if names else ():
            yield [start + name for name in group]


def _plain_groups(
    lists: list[Files], folders: Sequence[PathEffect], names: Sequence[str], worktrees: Sequence[Worktree]
) -> Iterator[list[str]]:
    waiting = [("", names)]
    while waiting:
        prefix, names = waiting.pop()
        places = {place for folder in folders for place in _places(beneath(folder, prefix[:-1], worktrees))}
        marks = {mark for rules in lists for glob in rules.globs for place in places for mark in glob.marks(place)}
        for top in (path for worktree in worktrees for path in (worktree.path, worktree.like)):
            marks.update(top[len(place) + 1 :].lower() for place in places if top.startswith(place + "/"))
        marked = _marked(names, marks)
        if len(marked) < len(names):
            plain = [name for name in names if name not in marked] if marked else list(names)
            yield [prefix + name for name in plain] if prefix else plain
        deeper: dict[str, list[str]] = {}
        for name in marked:
            first, slash, rest = name.partition("/")
            deeper.setdefault(prefix + first + slash, []).append(rest)
        for start, rests in deeper.items():
            if len(rests) > _FEW:
                waiting.append((start, rests))
            else:
                yield from ([start + rest] for rest in rests)


def _places(folder: PathEffect) -> Iterator[str]:
    for effect in restricted_places(folder):
        yield from map(name_of, (effect.path, *effect.written))


def _marked(names: Sequence[str], marks: set[str]) -> set[str]:
    """The names that hold a mark, in any letter case, or might once they are folded."""
    if "" in marks:
        return set(names)
    marked = set()
    if not (text := "\0".join(["", *names, ""])).isascii():
        marked = {name for name in names if not name.isascii()}
        text = "\0".join(["", *(name for name in names if name.isascii()), ""])
    return marked.union(lines_holding(text, marks) if marks else ())
