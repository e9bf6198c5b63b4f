"""The command line. Each module here that has `commands` adds them, under its `PANEL` in the help.

Exit status: 0 yes, 1 no, 2 bad input, 3 needs approval.
"""

import contextlib
import functools
import importlib.metadata
import inspect
import itertools
import pkgutil
import sys
import warnings
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from planchain._errors import LedgerError, PlanchainError, PlanError, Refused
from planchain._keys.passphrases import allow_prompts
from planchain_schemas.errors import Malformed
from planchain_verifier.log import Invalid

from .output import AS_JSON, BAD_INPUT, NO, fail, warn

_ORDER = ("authoring", "demo", "agent", "approvals", "auditing")  # of the help; the others follow
_WITHOUT_JSON = ("hook", "serve")
_JSON_OPTION = inspect.Parameter(
    "as_json",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[bool, typer.Option("--json", help="Print JSON.")],
)
_UsageError: Any = typer.BadParameter.__base__  # typer does not export it


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: warn(str(message))
    allow_prompts()
    build_app(*sys.argv[1:2])(prog_name="planchain")


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """A script that asks for JSON gets it for a mistyped command line too."""
        as_json = "--json" in itertools.takewhile("--".__ne__, ctx.args)
        try:
            return super().invoke(ctx)
        except _UsageError as error:
            if not as_json:
                raise
            with _printing_errors(as_json):
                raise PlanchainError(error.format_message()) from None


def build_app(wanted: str | None = None) -> typer.Typer:
    """Imports are slow, so it stops at the module that has the `wanted` command."""
    app = typer.Typer(cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_planchain)
    for name in dict.fromkeys((*_ORDER, *sorted(module.name for module in pkgutil.iter_modules(__path__)))):
        module = vars(importlib.import_module(f"{__name__}.{name}"))
        names = _add(app, module.get("commands", ()), module.get("PANEL"), module.get("with_own_options", ()))
        for group, (summary, commands) in module.get("groups", {}).items():
            if isinstance(summary, str):
                nested = typer.Typer(help=summary, no_args_is_help=True)
            else:  # what the group does when no command follows
                nested = typer.Typer(callback=_as_command(summary), invoke_without_command=True)
            _add(nested, commands, None)
            app.add_typer(nested, name=group, rich_help_panel=module["PANEL"])
        if wanted in names:
            break
    return app


def _add(
    app: typer.Typer,
    commands: Iterable[Callable[..., None]],
    panel: str | None,
    with_own_options: Container[object] = (),
) -> list[str]:
    named = {command.__name__.strip("_").replace("_", "-"): command for command in commands}
    for name, command in named.items():
        settings = {"ignore_unknown_options": command in with_own_options}
        app.command(name, rich_help_panel=panel, context_settings=settings)(_as_command(command))
    return list(named)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"planchain {importlib.metadata.version('planchain')}")
        raise typer.Exit


def _planchain(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Sign an agent's plan, refuse the calls that leave it, and audit the log offline. Try `planchain demo`."""


def _as_command(function: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(function)
    def command(as_json: bool = False, **options: Any) -> None:
        with _printing_errors(as_json):
            function(**options)

    if function.__name__ not in _WITHOUT_JSON:
        own = inspect.signature(function).parameters.values()
        command.__signature__ = inspect.Signature([*own, _JSON_OPTION])  # type: ignore[attr-defined]
    return command


@contextlib.contextmanager
def _printing_errors(as_json: bool) -> Iterator[None]:
    before = AS_JSON.set(as_json)
    try:
        yield
    except Refused as error:
        fail(error.message, NO, code=error.code, example=error.example)
    except Invalid as error:
        fail(str(error), NO, code=error.code, entry=error.index)
    except PlanError as error:
        fail(str(error), BAD_INPUT, code="plan_error", file=error.file, line=error.line)
    except LedgerError as error:
        fail(str(error), NO, code="unavailable")
    except (PlanchainError, Malformed) as error:
        fail(str(error), BAD_INPUT, code="bad_input")
    except UnicodeError as error:
        fail(f"the input is not UTF-8 text: {error}", BAD_INPUT, code="bad_input")
    except BrokenPipeError:
        raise  # typer ends quietly, as after `| head`
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        fail(cause, BAD_INPUT, code="bad_input")
    finally:
        AS_JSON.reset(before)
