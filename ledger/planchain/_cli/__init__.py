"""The command line. It imports only the module of the command that is run; `contents` says how to add one.

Exit status: 0 yes, 1 no, 2 bad input, 3 needs approval.
"""

import itertools
import warnings
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from .contents import listed_commands
from .help_pages import CONTEXT, write_overview

_UsageError: Any = typer.BadParameter.__base__  # typer does not export it


def main() -> None:
    warnings.showwarning = _show_warning
    build_app(prompts=True)(prog_name="planchain")


def build_app(*, prompts: bool = False) -> typer.Typer:
    app = typer.Typer(
        cls=_Planchain,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings=CONTEXT,
    )

    @app.callback()
    def planchain(
        version: Annotated[
            bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
        ] = False,
    ) -> None:
        """Planchain holds an AI agent to a plan that you sign, and keeps a log that anyone can audit."""
        if prompts:
            from planchain._keys.passphrases import allow_prompts

            allow_prompts()

    return app


class _Commands(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        for listed in listed_commands():
            if listed.name == name:
                from .loading import load

                return load(listed)
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return (listed.name for listed in listed_commands())

    def __len__(self) -> int:
        return sum(1 for _ in self)


class _Planchain(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = _Commands()  # type: ignore[assignment]  # nothing adds to them

    def format_help(self, ctx: Any, formatter: Any) -> None:
        write_overview(self, ctx, formatter)

    def invoke(self, ctx: Any) -> Any:
        """A script that asks for JSON gets it for a mistyped command line too."""
        as_json = "--json" in itertools.takewhile("--".__ne__, ctx.args)
        try:
            return super().invoke(ctx)
        except _UsageError as error:
            error.message = error.message.removeprefix("Value error, ")  # pydantic's words, which typer passes on
            if not as_json:
                raise
            from planchain._errors import PlanchainError

            from .loading import printing_errors

            with printing_errors(as_json):
                raise PlanchainError(error.format_message()) from None


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    from .output import warn

    warn(str(message))


def _print_version(asked: bool) -> None:
    if asked:
        import importlib.metadata

        print(f"planchain {importlib.metadata.version('planchain')}")
        raise typer.Exit
