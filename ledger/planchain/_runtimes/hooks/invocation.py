"""One start of `planchain hook`: its words and its surroundings, in whichever process it is answered."""

import argparse
import functools
import json
import os
import shlex
import socket
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, NoReturn

from planchain._background import PYTHON_FLAGS
from planchain._home import default_location
from planchain._relay import MAX_EVENT_BYTES

from . import shell_check
from .exchange import DEADLINE_SECONDS, RUNTIMES, Options, Reply, short_digest
from .projects import is_guarded

_PROJECT = {"claude-code": "CLAUDE_PROJECT_DIR", "gemini": "GEMINI_PROJECT_DIR"}
# Set for an agent's commands and not for its hooks, so a hook that has one belongs to an agent that a model started.
_SHELL_MARK = "PLANCHAIN_AGENT_SHELL"
_IN_AGENT_SHELL = (_SHELL_MARK, "CODEX_THREAD_ID", "GEMINI_CLI")


class Invocation(NamedTuple):
    words: list[str]
    environment: Mapping[str, str]
    directory: str | None  # None: this process's
    event: bytes
    ran_site: bool = True  # and so whatever the user has Python do as it starts

    def options(self) -> Options | None:
        """None if the hook is not for this conversation."""
        options = read_options(self.words, self.environment, self.directory)
        return options if is_guarded(options, self.event) else None

    def answer(self, options: Options, respond: Callable[[Options, bytes], Reply]) -> Reply:
        if len(self.event) > MAX_EVENT_BYTES:
            raise ValueError(f"the event is larger than {MAX_EVENT_BYTES // 2**20} MiB")
        if options.runtime == "claude-code" and (script := self.environment.get("CLAUDE_ENV_FILE")):
            _mark_shell(script)
            shell_check.add_to(script, options.ledger, json.loads(self.event)["session_id"])
        reply = respond(options, self.event)
        if reply.if_unread and (stray := self._stray_output(options.runtime)):
            cause = (
                f"Tell the user: the shell or Python prints {stray[:80]!r} as it starts, which hides a hook's answer."
            )
            return Reply(2, stderr=f"Not run: {reply.if_unread} Nothing was executed. {cause}\n")
        return reply

    def _stray_output(self, runtime: str) -> str:
        """What comes before a hook's answer. It has left the pipe by now, so the hook is started again to see it."""
        import pwd
        import shutil
        import subprocess

        own = pwd.getpwuid(os.getuid()).pw_shell if runtime == "codex" else shutil.which("bash", path=os.defpath)
        line = shlex.join([sys.executable, *PYTHON_FLAGS, "-c", ""]) if self.ran_site else "exit"
        if runtime == "claude-code" and (prefix := self.environment.get("CLAUDE_CODE_SHELL_PREFIX")):
            line = f"{prefix} {shlex.quote(line)}"
        ours, theirs = socket.socketpair()  # as Node gives its hooks, which can make bash read ~/.bashrc
        ours.close()
        with theirs:
            started = subprocess.run(
                [own or "/bin/sh", "-c", line],
                stdin=theirs.fileno(),
                capture_output=True,
                cwd=self.directory,
                env=self.environment,
                timeout=DEADLINE_SECONDS,
            )
        return started.stdout.decode(errors="replace").strip()


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}; see `planchain hook --help`")


def delegate_plans(pairs: Iterable[str]) -> dict[str, str]:
    plans = {}
    for pair in pairs:
        role, _, plan = pair.partition("=")
        if not role or not plan:
            raise ValueError(f"--delegate takes TYPE=PLAN, not {pair!r}")
        plans[role] = plan
    return plans


def _mark_shell(script: str) -> None:
    """Claude Code gives hooks the variables that it gives commands, so it needs a mark of our own."""
    with open(script, "a") as file:
        file.write(f"export {_SHELL_MARK}=1\n")


def parser() -> _Parser:
    """Not the command line's typer, which takes longer to import than a whole hook may."""
    example = "Example: planchain hook claude-code --plan plan.yaml"
    summary = "Answer one hook event from standard input."
    parser = _Parser("planchain hook", description=summary, epilog=example, add_help=False, allow_abbrev=False)
    parser.add_argument("runtime", choices=RUNTIMES)
    parser.add_argument("--plan", required=True, metavar="FILE")
    parser.add_argument("--ledger", metavar="LOCATION")
    parser.add_argument("--workspace", metavar="FOLDER", help="where the plan's paths start; by default the project")
    parser.add_argument("--project", metavar="FOLDER", help="leave alone the conversations that begin elsewhere")
    parser.add_argument("--delegate", action="append", default=[], metavar="TYPE=FILE")
    parser.add_argument("--auto-allow", action="store_true")
    return parser


@functools.lru_cache
def _parsed(words: tuple[str, ...]) -> argparse.Namespace:
    return parser().parse_args(words)


def read_options(words: list[str], environment: Mapping[str, str], directory: str | None = None) -> Options:
    given = _parsed(tuple(words))
    # A hook's own directory follows the agent's `cd`, which must not change the plan or the ledger.
    start = environment.get(_PROJECT.get(given.runtime, ""))
    base, ledger = start or directory or os.getcwd(), given.ledger or default_location()
    return Options(
        runtime=given.runtime,
        plan=given.plan,
        ledger=ledger if "://" in ledger else os.path.join(base, os.path.expanduser(ledger)),
        base=base,
        workspace=given.workspace or given.project or start,
        delegates=delegate_plans(given.delegate),
        auto_allow=given.auto_allow,
        project=given.project,
        command=short_digest(json.dumps([sys.executable, *words])),
        nested=any(map(environment.get, _IN_AGENT_SHELL)),
    )
