"""From what was seen to patterns that allow it and calls like it."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any, assert_never

from planchain_schemas.effects import Effect, FetchEffect, PathEffect, ShellEffect, Word
from planchain_schemas.scope import OTHER_ARGUMENTS, Constraint, FetchRule, PathRule, Rule, ShellRule
from planchain_verifier.patterns import escape_glob
from planchain_verifier.rules import LONG_TEXT

from .constraints import ANY

MAX_LITERALS = 40
MAX_LITERAL = 100
MAX_COMMAND = 400
MAX_DEPTH = 4

_SUBCOMMAND = re.compile(r"[A-Za-z][\w:-]*")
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
_CODE_NAME = re.compile(r"(.*_)?(command|cmd|script|code|sql)", re.IGNORECASE)
_SQL = re.compile(r"\s*(select\s|insert\s+into\s|update\s+\S+\s+set\s|delete\s+from\s)", re.IGNORECASE)


def effect_rules(effects: Sequence[Effect], workspace: str, home: str | None) -> list[Rule]:
    """By kind, and within a kind the widest first."""
    paths: dict[str, list[PathEffect]] = {}
    urls, commands = set(), set()
    for effect in effects:
        if isinstance(effect, PathEffect):
            paths.setdefault(effect.kind, []).append(effect)
        elif isinstance(effect, FetchEffect):
            urls.add(fetch_rule(effect))
        elif isinstance(effect, ShellEffect):
            commands.add(command_rule(effect))
        else:
            assert_never(effect)
    return [
        *(rule for kind in sorted(paths) for rule in path_rules(paths[kind], workspace, home)),
        *sorted(filter(None, urls), key=lambda rule: (rule.url.removesuffix("/**"), not rule.url.endswith("/**"))),
        *sorted(filter(None, commands), key=lambda rule: (rule.words, rule.exact)),
    ]


def path_rules(effects: Sequence[PathEffect], workspace: str, home: str | None) -> list[PathRule]:
    """A file stands for its folder, but not at the top of the workspace, in a hidden folder, or alone outside."""
    inside = workspace.rstrip("/") + "/"
    neighbours = Counter(posixpath.dirname(path) for path in {effect.path for effect in effects})
    trees: set[str] = set()
    folders: set[str] = set()
    for effect in effects:
        folder = posixpath.dirname(effect.path)
        if effect.beneath is not None:
            trees.add(effect.path)
        elif folder in (workspace, home, "/") or "/." in "/" + folder.removeprefix(inside):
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


def fetch_rule(effect: FetchEffect) -> FetchRule | None:
    if "*" in effect.host:
        return None
    folder = effect.path.rpartition("/")[0]
    path = escape_glob(folder) + "/**" if folder else escape_glob(effect.path)
    port = "" if effect.port is None else f":{effect.port}"
    return FetchRule(kind="fetch", url=f"{effect.scheme}://{effect.host}{port}{path}")


def command_rule(effect: ShellEffect) -> ShellRule | None:
    """The command up to its subcommand, or all of it where the further words say what runs, or that nothing does."""
    rule = _shell_rule(effect)
    if rule is None or rule.exact:
        return rule
    assignments, kept = rule.words[: len(effect.assignments)], rule.words[len(effect.assignments) :]
    known = [word for word in effect.words if isinstance(word, str)]
    if len(kept) == 1 or not (_runs_the_rest(kept) or any(map(_ONLY_PRETENDS.fullmatch, known[len(kept) :]))):
        return rule
    if len(known) < len(effect.words) or sum(map(len, known)) > MAX_COMMAND:
        return None
    return ShellRule(kind="shell", words=(*assignments, *map(escape_glob, known)), exact=True)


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


def call_constraints(seen: Sequence[dict[str, Any]], secret: Collection[str]) -> dict[str, Constraint]:
    """Code and long addresses are no prose, whatever their length: they stay as they were seen."""
    constraints = _argument_constraints(seen, secret)
    for name, constraint in constraints.items():
        values = [args[name] for args in seen if name in args]
        if constraint != ANY or name in secret or name == OTHER_ARGUMENTS:
            continue
        texts = sorted({value for value in values if _can_be_quoted(value)})
        words = all(_can_be_quoted(value) and len(value.split()) < 2 for value in values) and len(texts) <= MAX_LITERALS
        if words or any(_is_code(name, value) for value in values):
            choices = tuple(Constraint(equals=text) for text in texts)
            constraints[name] = Constraint(any_of=choices, optional=len(values) < len(seen))
    return constraints


def holds_long_code(args: dict[str, Any], secret: Collection[str]) -> bool:
    """Only `any` would allow such a call."""
    return any(
        _is_code(name, value) and not _can_be_quoted(value) for name, value in args.items() if name not in secret
    )


def _is_code(name: str, value: Any) -> bool:
    if isinstance(value, str) and _SQL.match(value):
        return True
    return isinstance(value, str | bytes) and _CODE_NAME.fullmatch(name) is not None


def _can_be_quoted(value: Any) -> bool:
    return isinstance(value, str) and len(value) <= LONG_TEXT


def _argument_constraints(
    seen: Sequence[dict[str, Any]], free: Collection[str] = (), depth: int = 0
) -> dict[str, Constraint]:
    sent: dict[str, list[Any]] = {}
    for args in seen:
        for name, value in args.items():
            sent.setdefault(name if len(name) <= MAX_LITERAL else OTHER_ARGUMENTS, []).append(value)
    return {
        name: ANY if name in free or name == OTHER_ARGUMENTS else _constraint(values, len(values) < len(seen), depth)
        for name, values in sent.items()
    }


def _constraint(values: Sequence[Any], optional: bool, depth: int) -> Constraint:
    def of(*types: type) -> list[Any]:
        return [value for value in values if type(value) in types]

    texts, numbers, lists, maps = sorted(set(of(str))), of(int, Decimal), of(list), of(dict)
    if of(bytes) or depth > MAX_DEPTH or len(texts) > MAX_LITERALS or any(map(_is_prose, texts)):
        return ANY
    choices = [Constraint(equals=value) for value in (*texts, *sorted(set(of(bool))))]
    if numbers:
        choices.append(Constraint(min=min(numbers), max=max(numbers)))
    if lists:
        items = [item for value in lists for item in value]
        choices.append(Constraint(each=_constraint(items, any(item is None for item in items), depth + 1)))
    if maps:
        choices.append(Constraint(fields=_argument_constraints(maps, (), depth + 1)))
    if len(choices) == 1:
        return choices[0].model_copy(update={"optional": optional})
    return Constraint(any_of=tuple(choices), optional=optional or not choices)


def _is_prose(text: str) -> bool:
    return len(text) > MAX_LITERAL or len(text.split()) > 3
