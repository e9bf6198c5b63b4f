"""The command line in this process, which spares a test the start of an interpreter."""

import functools
import json

from typer.testing import CliRunner

from planchain._cli import build_app

_app = functools.cache(build_app)


def run(*words, status=0, stdin=None):
    result = CliRunner().invoke(_app(), [str(word) for word in words], input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in words else result.output
