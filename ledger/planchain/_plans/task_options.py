"""The words after `planchain task`, which the command line and a coding agent's hook both read."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from planchain._errors import PlanchainError

OPTIONS = {"write": "GLOB", "read": "GLOB", "shell": "COMMAND", "fetch": "URL", "call": "TOOL"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        options = ", ".join(f"--{kind} {value}…" for kind, value in OPTIONS.items())
        raise PlanchainError(f"{message}. Give the goal first, in quotes, and then any of {options}")


def read_task_options(words: Sequence[str]) -> dict[str, Any]:
    """A plan for `Run.task`."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("goal")
    for kind in OPTIONS:
        parser.add_argument(f"--{kind}", action="extend", nargs="+")
    given = vars(parser.parse_args(words))
    return {"goal": given["goal"], "allow": {kind: given[kind] for kind in OPTIONS if given[kind]}}
