"""From a function to a command, with `--json` and with errors as messages."""

import contextlib
import functools
import importlib
import inspect
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Annotated, Any

import typer
from typer.main import get_group

from planchain._errors import LedgerError, PlanchainError, PlanError, Refused
from planchain_schemas.errors import Malformed
from planchain_verifier.log import Invalid

from .contents import Listed, command_name
from .help_pages import Command, Group
from .output import AS_JSON, BAD_INPUT, NO, fail

_WITHOUT_JSON = ("exec_", "hook", "serve")
_JSON_OPTION = inspect.Parameter(
    "as_json",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[bool, typer.Option("--json", help="Print JSON.")],
)


def load(listed: Listed) -> Any:
    module = vars(importlib.import_module(f"{__package__}.{listed.module}"))
    app = typer.Typer(rich_markup_mode=None)
    if listed.name in module.get("groups", {}):
        summary, commands = module["groups"][listed.name]
        if isinstance(summary, str):
            nested = typer.Typer(cls=Group, help=summary, no_args_is_help=True)
        else:  # what the group does when no command follows
            nested = typer.Typer(cls=Group, callback=_as_command(summary), invoke_without_command=True)
        _add(nested, commands)
        app.add_typer(nested, name=listed.name)
    else:
        commands = [command for command in module["commands"] if command_name(command.__name__) == listed.name]
        _add(app, commands, module.get("with_own_options", ()))
    return get_group(app).commands[listed.name]


def _add(app: typer.Typer, commands: Iterable[Callable[..., None]], with_own_options: Container[object] = ()) -> None:
    for command in commands:
        settings = {"ignore_unknown_options": command in with_own_options}
        app.command(command_name(command.__name__), cls=Command, context_settings=settings)(_as_command(command))


def _as_command(function: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(function)
    def command(as_json: bool = False, **options: Any) -> None:
        with printing_errors(as_json):
            function(**options)

    if function.__name__ not in _WITHOUT_JSON:
        own = inspect.signature(function).parameters.values()
        command.__signature__ = inspect.Signature([*own, _JSON_OPTION])  # type: ignore[attr-defined]
    return command


@contextlib.contextmanager
def printing_errors(as_json: bool) -> Iterator[None]:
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
