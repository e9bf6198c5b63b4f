"""What `--help` prints. Typer's own pages show Python's types, and take longer to draw than all the rest to start."""

import inspect
from collections import defaultdict
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from .contents import first_sentence, listed_commands

_FIRST_DAY = [
    ("planchain demo", "Watch a misled agent be stopped."),
    ("planchain init --template coding", "Write a first plan, as plan.yaml."),
    ("planchain install claude-code", "Hold a coding agent to it. Also codex or gemini."),
    ("planchain pending", "See what waits for your approval."),
    ("planchain log", "See what was allowed and refused."),
]
_WIDTH = 100
CONTEXT = {"max_content_width": _WIDTH}


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(_usage(it) for it in self.params if it.param_type_name == "argument")]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write_command(self, ctx, formatter)


class Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write_command(self, ctx, formatter)
        _write(formatter, "Commands", [(name, first_sentence(it.help or "")) for name, it in self.commands.items()])


def write_overview(root: TyperGroup, ctx: Any, formatter: Any) -> None:
    formatter.write_text(root.help)
    _write(formatter, "Start here", _FIRST_DAY, widest=40)
    formatter.write_paragraph()
    formatter.write_text("`planchain COMMAND --help` gives a command's options and an example. These are all of them.")
    commands, panels = list(listed_commands()), defaultdict(list)
    width = max(len(command.name) for command in commands)
    for command in commands:
        panels[command.panel].append((command.name.ljust(width), command.summary))
    for panel, rows in panels.items():
        _write(formatter, panel, rows)
    _write_parameters(root, ctx, formatter)


def _write_command(command: TyperCommand | TyperGroup, ctx: Any, formatter: Any) -> None:
    command.format_usage(ctx, formatter)
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        formatter.write_paragraph()
        if paragraph.startswith("Example"):  # not wrapped, so that it can be copied
            formatter.write(f"{paragraph}\n")
        else:
            formatter.write_text(paragraph)
    _write_parameters(command, ctx, formatter)


def _write_parameters(command: TyperCommand | TyperGroup, ctx: Any, formatter: Any) -> None:
    shown: list[Any] = [parameter for parameter in command.get_params(ctx) if not getattr(parameter, "hidden", False)]
    arguments = [(_usage(it), _about(it)) for it in shown if it.param_type_name == "argument"]
    _write(formatter, "Arguments", arguments)
    _write(formatter, "Options", [(_option(it), _about(it)) for it in shown if it.param_type_name == "option"])


def _write(formatter: Any, heading: str, rows: list[tuple[str, str]], widest: int = 30) -> None:
    if rows:
        formatter.write(f"\n{typer.style(heading, bold=True)}\n")
        with formatter.indentation():
            formatter.write_dl(rows, col_max=widest)


def _value(parameter: Any) -> str:
    return str(parameter.metavar or max(parameter.opts, key=len).lstrip("-").upper())


def _usage(argument: Any) -> str:
    if "[" in (word := _value(argument)):
        return word
    word += "..." * (argument.nargs != 1 and not word.endswith(("...", "…")))
    return word if argument.required else f"[{word}]"


def _option(option: Any) -> str:
    names = ", ".join((*sorted(option.opts, key=len), *option.secondary_opts))
    return names if option.is_flag else f"{names} {_value(option)}"


def _about(parameter: Any) -> str:
    sentences = [parameter.help or ""]
    if parameter.required and parameter.param_type_name == "option":
        sentences.append("Required.")
    if parameter.envvar:
        sentences.append(f"Also read from ${parameter.envvar}.")
    if isinstance(parameter.default, str | int | float | Path) and not isinstance(parameter.default, bool):
        sentences.append(f"Default: {parameter.default}")
    return " ".join(sentences)
