import importlib
import pkgutil
import re
import shlex
import subprocess
import sys

import pytest
from typer.main import get_command

from planchain import _cli
from planchain._cli.contents import command_name, first_sentence, listed_commands
from support.commands import run


def paths(command, path=()):
    yield path
    for name, inner in getattr(command, "commands", {}).items():
        yield from paths(inner, (*path, name))


def imported_by(*words):
    command = [sys.executable, "-X", "importtime", "-m", "planchain", *words]
    return set(re.findall(r"\| +([\w.]+)$", subprocess.run(command, capture_output=True, text=True).stderr, re.M))


def test_the_help_opens_with_a_first_day_of_real_commands():
    heading, *lines = run("--help").split("\n\n")[1].splitlines()
    first_day = [shlex.split(line.split("  ")[1]) for line in lines if line.startswith("  planchain ")]
    assert (heading, first_day[0], len(first_day)) == ("Start here", ["planchain", "demo"], 5)
    for _, name, *words in first_day:
        get_command(_cli.build_app()).commands[name].make_context(name, words)


def test_no_page_shows_a_type():
    for path in paths(get_command(_cli.build_app())):
        page = run(*path, "--help")
        assert "--help" in page
        assert not re.search(r"<\w[^>]*>|\b(bool|str|BOOLEAN|INTEGER|FLOAT|None|False)\b|x[<>]=", page), page


def test_the_source_lists_what_the_modules_hold():
    held = {}
    for found in pkgutil.iter_modules(_cli.__path__):
        module = vars(importlib.import_module(f"planchain._cli.{found.name}"))
        summaries = {command_name(command.__name__): command for command in module.get("commands", ())}
        summaries |= {name: summary for name, (summary, _) in module.get("groups", {}).items()}
        for name, summary in summaries.items():
            held[name] = (
                found.name,
                module["PANEL"],
                first_sentence(summary.__doc__ if callable(summary) else summary),
            )
    assert sorted(listed_commands()) == sorted((name, *about) for name, about in held.items())


def test_a_mistyped_command_is_recognised():
    assert "Did you mean 'pending'" in run("pendign", status=2)


@pytest.mark.parametrize(
    ("words", "needless"),
    [
        (["--help"], {"rich", "pydantic", "planchain_schemas", "planchain_verifier", "planchain._errors"}),
        (["verify", "--help"], {"planchain._writer", "planchain._api", "planchain._effects", "planchain._plans"}),
        (["log", "--help"], {"planchain._admin", "planchain._runtimes", "planchain._http", "jinja2"}),
    ],
)
def test_a_command_loads_only_what_it_needs(words, needless):
    loaded = imported_by(*words)
    assert "typer" in loaded and not loaded & needless
