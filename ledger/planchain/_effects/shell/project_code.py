"""Whether a command may run code that the agent could have written, whose own effects are not seen."""

import posixpath

from planchain._effects.limits import Meter
from planchain_schemas.effects import ShellEffect
from planchain_schemas.records import RULES_VERSION

from .arguments import split
from .contracts import SYSTEM_FOLDERS, contract_of
from .routes import Route, routes

_INERT_BUILTINS = (":", "[", "[[", "cd", "exit", "popd", "printf", "pushd", "set", "test")
_RUNS_ANYTHING = ("", "any", "launch", "repeat", "parallel")
_CHOOSES_WHAT_RUNS = ("script", "setting", "refused", "uncertain", "repository")


def may_run_project_code(effect: ShellEffect) -> bool:
    name = effect.words[0] if effect.words else None
    if effect.assignments or not isinstance(name, str) or posixpath.dirname(name) not in SYSTEM_FOLDERS:
        return True
    if (program := contract_of(name, RULES_VERSION)) is None:
        return name not in _INERT_BUILTINS
    return any(map(_may_run_code, routes(program, list(effect.words[1:]), Meter())))


def _may_run_code(route: Route) -> bool:
    last, values = route[-1]
    if last.runs_code or last.acts in _RUNS_ANYTHING:
        return True
    if last.acts == "shell":
        return not any(given.role == "command" for given in split(last, values, flags_first=True))
    return any(
        given.role in _CHOOSES_WHAT_RUNS
        for program, values in route
        if program.has_role(*_CHOOSES_WHAT_RUNS)
        for given in split(program, values)
    )
