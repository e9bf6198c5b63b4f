"""From the effects that were seen to patterns that allow just those, or others like them."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, TypeAlias, assert_never

from planchain_schemas.effects import Effect, FetchEffect, PathEffect, ShellEffect, Word
from planchain_schemas.scope import FetchRule, PathRule, Rule, ShellRule
from planchain_verifier.patterns import escape_glob

# `files` lets a file stand for its folder and frees a command's flags. `similar` also frees what may name a thing or a
# person: the last part of a URL, and a command's operands.
Breadth: TypeAlias = Literal["exact", "files", "similar"]

MAX_COMMAND = 1024

_SUBCOMMAND = re.compile(r"[A-Za-z][\w:-]*")
_FLAG = re.compile(r"--?[A-Za-z][A-Za-z-]*")
# These have no subcommands and run no other program unseen; the files and URLs that they use are judged apart.
_PLAIN_PROGRAMS = re.compile(
    "cat|cd|cp|curl|echo|false|find|grep|head|ln|ls|mkdir|mv|nl|printf|pwd|rg|rm|sed|tail|tee|touch|true|wc|wget"
)
# Each runs whatever it is given, in an argument or in a file that the agent can write.
INTERPRETERS = (
    *("python", "python2", "python3", "pypy3", "node", "deno", "bun", "ruby", "perl", "php", "lua", "Rscript", "java"),
    *("awk", "gawk", "bash", "sh", "zsh", "dash", "ksh", "fish", "pwsh", "osascript", "npx", "bunx", "uvx", "ssh"),
)
_LAUNCHES = re.compile("|".join((*INTERPRETERS, r"python[\d.]+", "run", "run-script", "exec", "dlx", "eval", "api")))
# These name a host, a database or a container first, and what to do there afterwards.
_ELSEWHERE = re.compile(r"(ssh|su|psql|mysql|sqlite3|mongosh|redis-cli|(docker\S*|podman|kubectl) (.* )?(run|exec)) ")
_ONLY_PRETENDS = re.compile(r"--?(h|help|check|noop|dry-?run)(=.*)?")


def effect_rules(effects: Sequence[Effect], workspace: str, home: str | None, breadth: Breadth) -> list[Rule]:
    """By kind, and within a kind the widest first."""
    paths: dict[str, list[PathEffect]] = {}
    urls, commands = set(), set()
    for effect in effects:
        if isinstance(effect, PathEffect):
            paths.setdefault(effect.kind, []).append(effect)
        elif isinstance(effect, FetchEffect):
            urls.add(fetch_rule(effect, breadth))
        elif isinstance(effect, ShellEffect):
            commands.add(command_rule(effect, breadth))
        else:
            assert_never(effect)
    return [
        *(rule for kind in sorted(paths) for rule in path_rules(paths[kind], workspace, home, breadth)),
        *sorted(filter(None, urls), key=lambda rule: (rule.url.removesuffix("/**"), not rule.url.endswith("/**"))),
        *sorted(filter(None, commands), key=lambda rule: (rule.words, rule.exact)),
    ]


def path_rules(effects: Sequence[PathEffect], workspace: str, home: str | None, breadth: Breadth) -> list[PathRule]:
    """A file stands for its folder, but not at the top of the workspace, in a hidden folder, or alone outside."""
    inside = workspace.rstrip("/") + "/"
    neighbours = Counter(posixpath.dirname(path) for path in {effect.path for effect in effects})
    trees: set[str] = set()
    folders: set[str] = set()
    for effect in effects:
        folder = posixpath.dirname(effect.path)
        if effect.beneath is not None:
            trees.add(effect.path)
        elif breadth == "exact" or folder in (workspace, home, "/") or "/." in "/" + folder.removeprefix(inside):
            continue
        elif folder.startswith(inside):
            trees.add(folder)
        elif neighbours[folder] > 1:
            folders.add(folder)

    def glob(path: str, *more: str) -> str:
        name = "" if path == workspace else escape_glob(path.removeprefix(inside))
        return posixpath.join(name, *more) or "."

    def in_tree(path: str) -> bool:
        parts = path.split("/")
        return any(("/".join(parts[:end]) or "/") in trees for end in range(1, len(parts) + 1))

    files = {effect.path for effect in effects if posixpath.dirname(effect.path) not in folders}
    globs = {glob(tree, "**") for tree in trees if tree == "/" or not in_tree(posixpath.dirname(tree))}
    globs |= {glob(folder, "*") for folder in folders if not in_tree(folder)}
    globs |= {glob(path) for path in files if not in_tree(path)}
    return [PathRule(kind=effects[0].kind, glob=text) for text in sorted(globs)]


def fetch_rule(effect: FetchEffect, breadth: Breadth) -> FetchRule | None:
    if "*" in effect.host:
        return None
    folder = effect.path.rpartition("/")[0]
    path = escape_glob(folder) + "/**" if folder and breadth == "similar" else escape_glob(effect.path)
    path = "/**" if effect.every_path else path
    port = "" if effect.port is None else f":{effect.port}"
    return FetchRule(kind="fetch", url=f"{effect.scheme}://{effect.host}{port}{path}")


def command_rule(effect: ShellEffect, breadth: Breadth) -> ShellRule | None:
    """The command up to its subcommand, or all of it where the further words say what runs, or that nothing does."""
    rule = None if breadth == "exact" else _shell_rule(effect)
    if rule and not rule.exact:
        kept = rule.words[len(effect.assignments) :]
        rest = effect.words[len(kept) :]
        known = [word for word in rest if isinstance(word, str)]
        only_flags = len(known) == len(rest) and all(map(_FLAG.fullmatch, known))
        matters = len(kept) > 1 and (_runs_the_rest(kept) or any(map(_ONLY_PRETENDS.fullmatch, known)))
        if len(kept) == 1 or (not matters and (only_flags or breadth == "similar")):
            return rule
    words = [word for word in (*effect.assignments, *effect.words) if isinstance(word, str)]
    if len(words) < len(effect.assignments) + len(effect.words) or not 0 < sum(map(len, words)) <= MAX_COMMAND:
        return rule if rule and rule.exact else None
    return ShellRule(kind="shell", words=tuple(map(escape_glob, words)), exact=True)


def _runs_the_rest(words: Sequence[str]) -> bool:
    names = [posixpath.basename(word) for word in words]
    if _ELSEWHERE.match(" ".join(names) + " ") or _LAUNCHES.fullmatch(names[-1]):
        return True
    return words[-2].startswith("-") and any(map(_LAUNCHES.fullmatch, names))  # the last may be a flag's value


def _shell_rule(effect: ShellEffect) -> ShellRule | None:
    """Keep the words up to the last that could be a subcommand, so `terraform plan` never allows another."""
    known: list[str] = []
    for word in effect.words:
        if not isinstance(word, str):
            break
        known.append(word)
    last = max((place for place, word in enumerate(known) if place and _SUBCOMMAND.fullmatch(word)), default=0)
    if known and _PLAIN_PROGRAMS.fullmatch(known[0]):
        kept, exact = known[:1], False
    elif last and (not known[last - 1].startswith("-") or _settled(known)):
        kept, exact = known[: last + 1], False
    elif len(known) == len(effect.words):
        kept, exact = known, True
    else:
        return None
    words = (*map(_assignment, effect.assignments), *map(escape_glob, kept))
    if not words or sum(map(len, words)) > MAX_COMMAND:
        return None
    return ShellRule(kind="shell", words=words, exact=exact)


def _settled(words: Sequence[str]) -> bool:
    """Whether a subcommand is given before any flag. Otherwise the last plain word may be just a flag's value."""
    return _SUBCOMMAND.fullmatch(words[1]) is not None


def _assignment(word: Word) -> str:
    return escape_glob(word) if isinstance(word, str) else f"{escape_glob(word.prefix)}*{escape_glob(word.suffix)}"
