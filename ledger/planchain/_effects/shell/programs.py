"""Applies a program's contract: its own effects, or those of the command that it wraps."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from planchain._effects.findings import Unreadable, shown
from planchain._effects.searches.find import Term, find_filter
from planchain_schemas.effects import Unknown

from .arguments import Arguments, check_single, missing_value, sort_arguments, split, unknown_flag
from .builtins import check_shell_option
from .contracts import Program, contract_of
from .file_programs import FILE_ACTS, TRANSFERS
from .git import GIT_ACTS, git_site
from .globs import expand_globs
from .invocation import Context, Runner, Site, Spot, union
from .launchers import launch, run_repeatedly, with_input
from .named_files import format_folders, name_files, use_loosely
from .network_programs import NETWORK_ACTS
from .routes import Route, grammar
from .words import ASSIGNMENT, Found, Value, as_word, as_written, known

_ACTS = FILE_ACTS | NETWORK_ACTS | GIT_ACTS
_LAUNCHERS = ("launch", "repeat", "parallel")


def has_exact_effects(route: Route) -> bool:
    """Whether every word must be understood. For other programs, a word counts as far as it is known."""
    program = route[-1].program
    if program.acts == "names":
        return program.has_role("read", "write", "refused")
    return program.acts not in ("", "any", *_LAUNCHERS)


def apply_contract(route: Route, context: Context, runner: Runner) -> None:
    program, values = route[-1]
    if wrapper := _WRAPPERS.get(program.acts):
        wrapper(program, values, context, runner)
        return
    files = runner.files
    command = files.part, files.vouched, files.repeats, files.possible
    for directory in _directories(route, context, runner):
        files.part, files.vouched, files.repeats, files.possible = command  # other commands may run in between
        site = Site(files, directory)
        here = replace(context, spots=(Spot(directory),))
        if route[0].program.acts == "git":
            site = git_site(route, site)
            here = replace(context, spots=(Spot(site.directory),))
        else:
            for step in route[:-1]:
                use_loosely(grammar(step.program, route), step.values, site, here, runner)
        if program.acts in _LAUNCHERS:
            launch(program, values, site, here, runner)
        elif not has_exact_effects(route):
            use_loosely(program, values, site, here, runner)
            format_folders(program, values, site, here)
        elif program.acts == "find":
            _find(program, expand_globs(values, directory, files), site, here, runner)
        elif program.acts != "git":
            arguments = sort_arguments(program, expand_globs(values, directory, files), files.findings)
            _use_flag_files(arguments, site)
            if program.acts != "names":
                _ACTS[program.acts](arguments, site, context)
            for flag in arguments.implied:
                runner.imply(flag, context)
    if program.acts in TRANSFERS:
        files.changes.transferred()


def _directories(route: Route, context: Context, runner: Runner) -> list[str]:
    """Programs differ in which of their words they look up before they move, so both folders count."""
    directories = context.directories
    moves = set(route[0].program.moves.split())
    for step in route if moves else ():
        for given in split(grammar(step.program, route), step.values):
            if moves.intersection(given.names) and isinstance(given.value, str) and given.value:
                moved = [runner.files.locate(Site(runner.files, each).path(given.value)).real for each in directories]
                directories = [spot.directory for spot in union(map(Spot, (*directories, *moved)))]
    return directories


def _use_flag_files(arguments: Arguments, site: Site) -> None:
    for value in arguments.values("read"):
        site.use("read", value)
    for value in arguments.values("write"):
        if value != "-":
            site.use("write", value)


def _wrap(program: Program, values: list[Value], context: Context, runner: Runner) -> None:
    arguments = sort_arguments(program, values, runner.files.findings, flags_first=True)
    for operand in arguments.operands[: program.own]:
        known(operand, f"the argument of `{program.name}`")
    command = arguments.operands[program.own :]
    assignments = []
    for word in map(as_word, command if program.assignments else ()):
        start = word if isinstance(word, str) else word.prefix
        if "=" not in start:
            break
        if not ASSIGNMENT.match(start):  # `env` would set it, where `time` and `sudo` would run it
            raise Unreadable(f"{as_written(word)} may be a variable or a program; write `NAME=value`")
        check_single(word)
        assignments.append(word)
    command = command[len(assignments) :]
    if command and isinstance(command[0], str) and command[0].startswith("-"):  # sudo takes flags here too
        raise Unreadable(f"{shown(command[0])} is not understood as a program; put the flags of `{program.name}` first")
    inner = replace(
        context,
        assignments=(*context.assignments, *assignments),
        home=None if program.homeless or arguments.has("homeless") else context.home,
        vouched=context.vouched and not arguments.has("information", "unvouched"),
        builtins=False,
    )
    if command or assignments:  # `time PATH=.` sets the shell's own variable
        runner.run(command, inner)


def _xargs(program: Program, values: list[Value], context: Context, runner: Runner) -> None:
    arguments = sort_arguments(program, values, runner.files.findings, flags_first=True)
    for directory in context.directories:
        _use_flag_files(arguments, Site(runner.files, directory))
    command = arguments.operands or ["echo"]
    for marker in arguments.values("replace")[-1:]:
        command = [with_input(value, known(marker, "the marker") or "{}") for value in command]
    if not arguments.has("replace") or arguments.has("batch"):  # a batch size cancels `-I`
        inner = contract_of(command[0], runner.files.findings.rules_version) if isinstance(command[0], str) else None
        if inner and inner.acts in FILE_ACTS:
            runner.files.findings.refuse(
                f"the files that xargs gives `{inner.name}` are not known; use `find … -exec {inner.name} … {{}} +`"
            )
        command = [*command, Unknown(text="(the input of xargs)", splits=True)]
    run_repeatedly(command, context, runner)


def _find(program: Program, values: list[Value], site: Site, context: Context, runner: Runner) -> None:
    start = 0
    while start < len(values) and values[start] in ("-H", "-L", "-P"):
        start += 1
    end = start
    while end < len(values) and not _starts_expression(values[end]):
        end += 1
    roots = tuple(site.path(root) for root in values[start:end] or ["."])
    for root in roots:
        site.use("read", root)
    arguments = Arguments()
    commands = []
    terms: list[Term] = []
    rest = iter(values[end:])
    for value in rest:
        flag = known(value, "the argument of `find`")
        role, given = _primary(program, flag, rest)
        arguments.add(role, given)
        terms.append((flag, given if type(given) is str else None))
        if role == "listing":  # it is emptied before the search starts, whatever follows
            site.use("write", given)
        if role.startswith("run"):
            command: list[Value] = []
            for word in rest:
                if word == ";" or (word == "+" and command[-1:] == ["{}"] and flag.startswith("-exec")):
                    commands.append((command, word == "+", len(terms) - 1))
                    break
                if not isinstance(word, str):  # it could be the `;`
                    known(word, "the argument of `find`")
                command.append(word)
            else:
                raise Unreadable(f"the {shown(flag)} of `find` never ends; end it with `\\;` or `{{}} +`")
    follows = arguments.has("follow") or "-L" in values[:start] or "-H" in values[:start]

    def found(action: int, *, batched: bool = False) -> Found:
        word = Unknown(text="{}", prefix=_shared_start(values[start:end]), splits=batched)
        filters = (None if follows else find_filter(terms, action, str(root)) for root in values[start:end] or ["."])
        return Found(word, roots, follows, tuple(filters))

    for action in (action for action, (flag, _) in enumerate(terms) if flag == "-delete"):
        site.remove(found(action), recursive=False)  # it removes a folder only once that is empty
    if arguments.has("run_elsewhere"):
        runner.files.findings.refuse("`-execdir` runs in directories that are not known; use `-exec`")
    for command, batched, action in commands:
        each = found(action, batched=batched)
        if command:
            run_repeatedly([each if word == "{}" else with_input(word, "{}") for word in command], context, runner)


def _primary(program: Program, flag: str, rest: Iterator[Value]) -> tuple[str, Value]:
    """The role of a test or an action of `find`, and its first value."""
    if (entry := program.flags.get(flag)) is None:
        raise unknown_flag(program, flag)
    taken = list(islice(rest, len(entry.takes)))
    if len(taken) < len(entry.takes):
        raise missing_value(program, flag)
    for value in taken:
        check_single(value)
    return entry.role, taken[0] if taken else ""


def _starts_expression(value: Value) -> bool:
    return isinstance(value, str) and (value in ("!", "(") or (value.startswith("-") and value != "-"))


def _shared_start(roots: list[Value]) -> str:
    return posixpath.commonprefix([str(root) for root in roots or ["."]])


def _shell(program: Program, values: list[Value], context: Context, runner: Runner) -> None:
    arguments = sort_arguments(program, values, runner.files.findings, flags_first=True)
    for option in arguments.values("option"):
        check_shell_option(option)
    inner = replace(
        context,
        spots=union(Spot(directory) for directory in context.directories),
        posix=program.posix,
        vouched=context.vouched and not arguments.has("information", "unvouched"),
        builtins=True,
    )
    if arguments.operands:
        first = known(arguments.operands[0], "the script")
        if first.startswith(("+", "-")):
            raise Unreadable(f"what the flag {shown(first)} of `{program.name}` does is not known; do without it")
        if arguments.has("command"):
            runner.script(first, inner)
        else:
            for directory in context.directories:  # a script that is really standard input is refused here
                runner.files.locate(Site(runner.files, directory).path(first))
            if runner.files.findings.rules_version > 1:
                for directory in context.directories:
                    name_files([first], Site(runner.files, directory), context)
            runner.launch(arguments.operands, context)
    elif not arguments.has("information"):
        runner.files.findings.refuse(f"`{program.name}` would run whatever it reads; pass the commands with `-c`")
        if isinstance(context.heredoc, str):
            runner.script(context.heredoc, inner)


_WRAPPERS = {"wrap": _wrap, "xargs": _xargs, "shell": _shell}
