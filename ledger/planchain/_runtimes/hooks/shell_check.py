"""A check that Claude Code's shell runs before each command, so that a lost rewrite runs nothing outside the sandbox.

A hook of a plugin, a skill or a flag cannot be seen beforehand. So while a confined line is yet to start, a file names
its ticket, and no other line starts. A line that was allowed outside only waits for that moment to pass.
"""

import shlex
from pathlib import Path

from planchain._home import hooks_folder

from .exchange import short_digest

_SCRIPT = """\
_planchain_check() {{
  local ticket tries=0
  while [ -n "$(command -p ls {folder} 2>/dev/null)" ]; do
    for ticket in $(command -p ls {folder}); do
      case "${{BASH_EXECUTION_STRING-}}${{ZSH_EXECUTION_STRING-}}" in
        *"$ticket"*) command -p rm -f {folder}/"$ticket"; return 0;;
      esac
    done
    [ $((tries += 1)) -lt 50 ] || {{ echo {refusal} >&2; exit 126; }}
    command -p sleep 0.1
  done
}}
_planchain_check
"""
_REFUSAL = "planchain: Not run: a line that must run in the sandbox has not started there. Make this call again."


def tickets_folder(ledger: str, session: str) -> Path:
    """It exists if the conversation's shell has the check."""
    return hooks_folder(ledger) / f"{short_digest(session)}.starting"


def add_to(script: str, ledger: str, session: str) -> None:
    folder = tickets_folder(ledger, session)
    with open(script, "a") as file:
        file.write(_SCRIPT.format(folder=shlex.quote(str(folder)), refusal=shlex.quote(_REFUSAL)))
    for private in reversed((folder, *folder.parents[:2])):
        private.mkdir(mode=0o700, parents=True, exist_ok=True)
