"""A program without an exact contract may open any file that one of its words names."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from glob import escape

from planchain._effects.changes import Stale
from planchain._effects.disk import NOT_IN_A_PATH
from planchain._effects.files import Files, Kind
from planchain._effects.findings import Unreadable
from planchain._effects.limits import MAX_PATH
from planchain._effects.resolve import Place, tidy
from planchain._effects.searches.filters import EVERYTHING, AllNames, Filter, Rule, Rules
from planchain._effects.searches.wildcards import Wildcard

from .arguments import Given, split
from .contracts import Program
from .globs import expand_globs
from .invocation import Context, Runner, Site
from .words import Found, Glob, Value, as_word, known

_AROUND_A_NAME = re.compile(r"file://|[=@:,]")  # as in `if=.env`, `@.env` and `.env:/app/.env`
_AFTER_AN_EXPANSION = re.compile(r"""[^/]/([^$`'"(){}*?\[\\]+)\Z""")
_NEVER_FORMATTED = Wildcard((".git", ".venv", "node_modules"))
_NO_FILE = re.compile(r"//|/dev/")


def use_loosely(program: Program, values: list[Value], site: Site, context: Context, runner: Runner) -> None:
    givens = list(split(program, values))
    rewrites = _rewrites(program, givens)
    for role, names, value, *_ in givens:
        if value is None or role in ("text", "inline", "script"):
            continue
        if role == "write" and isinstance(value, str):
            with site.files.possibly():
                site.use("write", value)
        elif role == "named" or program.acts != "names":
            name_files([value], site, context, kinds=("read", "write") if rewrites and not names else ("read",))
    _use_operands(program, _operands(givens), site, context)
    for given in givens:
        if given.role == "script" and given.value is not None:
            inner = replace(context, possible=True, vouched=False, repeats=True, builtins=True)
            runner.script(known(given.value, "the command"), inner)


def format_folders(program: Program, values: list[Value], site: Site, context: Context) -> None:
    if not program.formats or not _rewrites(program, givens := list(split(program, values))):
        return
    names = Wildcard(tuple(f"*.{extension}" for extension in program.formats.split()))
    its_files = Rules((Rule(True, names),), (Rule(False, _NEVER_FORMATTED),), takes_others=False)
    folders = _operands(givens) or (["."] if program.defaults_here else [])
    name_files(folders, site, context, kinds=("write",), beneath=its_files)


def _rewrites(program: Program, givens: list[Given]) -> bool:
    roles = {given.role for given in givens}
    return (program.rewrites or "rewrite" in roles) and "spares" not in roles


def _operands(givens: list[Given]) -> list[Value]:
    return [given.value for given in givens if not given.names and given.value]


def _use_operands(program: Program, operands: list[Value], site: Site, context: Context) -> None:
    if program.recurses:
        name_files(operands[:-1] if program.writes_last else operands, site, context, beneath=AllNames())
    if program.writes_last and operands[1:]:
        _write_last(operands, site, context)
    for place, operand in enumerate(operands):
        if not isinstance(operand, str):
            continue
        if program.output and operand.startswith(program.output):
            name_files([operand.removeprefix(program.output)], site, context, kinds=("write",))
        if place == program.new_worktree:  # the facts cannot show it yet, so its paths would escape their rules
            site.files.changes.relink(site.files.locate(site.path(operand), follow=False).real)


def _write_last(operands: list[Value], site: Site, context: Context) -> None:
    """If it is a folder, the others land in it."""
    *sources, last = operands
    names = [posixpath.basename(source) for source in sources if isinstance(source, str)]
    inside = [posixpath.join(last, name) for name in names] if isinstance(last, str) else []
    name_files([last, *inside], site, context, kinds=("write",))


def name_files(
    values: Iterable[Value],
    site: Site,
    context: Context,
    *,
    kinds: Iterable[Kind] = ("read",),
    beneath: Filter | None = None,
) -> None:
    with site.files.possibly():
        for value in values:
            for kind in kinds:
                if isinstance(value, Found):
                    site.use(kind, value)
                for path in _paths(value, site, context.home):
                    _use(kind, path, site.files, even_if_absent=kind == "write" or value == path, beneath=beneath)


def exists(path: str, files: Files) -> bool:
    return is_there(files.locate(path, follow=False).real, files)


def is_there(real: str, files: Files) -> bool:
    """For a path whose folder has been resolved."""
    folder, name = posixpath.split(real)
    return not name or files.changes.may_be_new(real) or bool(files.disk.matches(folder, escape(name)))


def _paths(value: Value, site: Site, home: str | None) -> Iterator[str]:
    word, texts = as_word(value), []
    if isinstance(word, str):
        texts = [word, *_AROUND_A_NAME.split(word)] if len(word) < MAX_PATH and "\n" not in word else []
    elif isinstance(value, Glob):
        with suppress(Unreadable):
            texts = [str(match) for match in expand_globs([value], site.directory, site.files)]
    elif word.suffix.startswith("/"):  # as in "$PWD/.env" and "$HOME/.netrc"
        texts = [word.suffix[1:], "~" + word.suffix]
    elif rest := _AFTER_AN_EXPANSION.search(word.text[:MAX_PATH]):  # the same without quotes, which has no sure suffix
        texts = [rest[1], "~/" + rest[1]]
    for text in dict.fromkeys(texts):
        path = posixpath.join(site.directory, home + text[1:] if home and text.startswith("~/") else text)
        if text and len(path) <= MAX_PATH and not _NO_FILE.match(text) and not NOT_IN_A_PATH.search(text):
            yield path


def _use(kind: Kind, path: str, files: Files, *, even_if_absent: bool, beneath: Filter | None) -> None:
    try:
        if even_if_absent or exists(path, files):
            files.use(kind, path, recursive=beneath is not None, by=beneath or EVERYTHING)
    except Stale as error:
        files.findings.refuse(str(error))
    except Unreadable:  # most words are no files at all, so one that cannot be looked up counts as it is written
        files.add(kind, Place(tidy(path)))
