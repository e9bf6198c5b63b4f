"""The command line. Each module here that has `commands` adds them, under its `PANEL` in the help.

Exit status: 0 yes, 1 no, 2 bad input, 3 needs approval.
"""

import functools
import importlib
import itertools
import pkgutil
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from planchain._errors import LedgerError, PlanchainError, PlanError, Refused
from planchain._keys.passphrases import allow_prompts
from planchain_schemas.errors import Malformed
from planchain_verifier.log import Invalid

from .output import BAD_INPUT, NO, fail, warn

_ORDER = ("authoring", "demo", "agent", "approvals", "auditing")  # of the help; the others follow
_UsageError: Any = typer.BadParameter.__base__  # typer does not export it


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: warn(str(message))
    allow_prompts()
    build_app()(prog_name="planchain")


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """A script that asks for JSON gets it for a mistyped command line too."""
        as_json = "--json" in itertools.takewhile("--".__ne__, ctx.args)
        try:
            return super().invoke(ctx)
        except _UsageError as error:
            if not as_json:
                raise
            fail(error.format_message(), BAD_INPUT, as_json, code="bad_input")


def build_app() -> typer.Typer:
    app = typer.Typer(cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_planchain)
    found = sorted(module.name for module in pkgutil.iter_modules(__path__))
    for name in dict.fromkeys((*(name for name in _ORDER if name in found), *found)):
        module = importlib.import_module(f"{__name__}.{name}")
        _add(app, getattr(module, "commands", ()), getattr(module, "PANEL", None))
        for group, (summary, commands) in getattr(module, "groups", {}).items():
            if isinstance(summary, str):
                nested = typer.Typer(help=summary, no_args_is_help=True)
            else:  # what the group does when no command follows
                nested = typer.Typer(callback=_without_tracebacks(summary), invoke_without_command=True)
            _add(nested, commands, None)
            app.add_typer(nested, name=group, rich_help_panel=getattr(module, "PANEL", None))
    return app


def _add(app: typer.Typer, commands: list[Callable[..., None]] | tuple[()], panel: str | None) -> None:
    for command in commands:
        name = command.__name__.strip("_").replace("_", "-")
        app.command(name, rich_help_panel=panel)(_without_tracebacks(command))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"planchain {version('planchain')}")
        raise typer.Exit


def _planchain(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Sign an agent's plan, refuse the calls that leave it, and audit the log offline. Try `planchain demo`."""


def _without_tracebacks(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def guarded(**options: Any) -> None:
        as_json = bool(options.get("as_json"))
        try:
            command(**options)
        except Refused as error:
            fail(error.message, NO, as_json, code=error.code, example=error.example)
        except Invalid as error:
            fail(str(error), NO, as_json, code=error.code, entry=error.index)
        except PlanError as error:
            fail(str(error), BAD_INPUT, as_json, code="plan_error", file=error.file, line=error.line)
        except LedgerError as error:
            fail(str(error), NO, as_json, code="unavailable")
        except (PlanchainError, Malformed) as error:
            fail(str(error), BAD_INPUT, as_json, code="bad_input")
        except UnicodeError as error:
            fail(f"the input is not UTF-8 text: {error}", BAD_INPUT, as_json, code="bad_input")
        except BrokenPipeError:
            raise  # typer ends quietly, as after `| head`
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            fail(cause, BAD_INPUT, as_json, code="bad_input")

    return guarded
