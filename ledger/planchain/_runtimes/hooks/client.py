"""`planchain hook`: hands the event to the resident process or, where none answers, judges it here.

These runtimes run the tool when a hook crashes, so every failure must end as exit status 2 with a reason.
"""

import argparse
import contextlib
import json
import os
import shlex
import signal
import socket
import sys
from collections.abc import Iterable, Mapping
from typing import NoReturn

from planchain._home import default_location

from . import resident
from .exchange import DEADLINE_SECONDS, MAX_EVENT_BYTES, READY, RUNTIMES, Options, Reply, failure, short_digest
from .projects import is_guarded

_PROJECT = {"claude-code": "CLAUDE_PROJECT_DIR", "gemini": "GEMINI_PROJECT_DIR"}
_READY_SECONDS = 2
# Set for an agent's commands and not for its hooks, so a hook that has one belongs to an agent that a model started.
_SHELL_MARK = "PLANCHAIN_AGENT_SHELL"
_IN_AGENT_SHELL = (_SHELL_MARK, "CODEX_THREAD_ID", "GEMINI_CLI")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}; see `planchain hook --help`")


def main(words: list[str]) -> int:
    if "--help" in words:
        _parser().print_help()
        return 0
    for number in (signal.SIGALRM, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _give_up)
    signal.alarm(DEADLINE_SECONDS)
    event = b""
    try:
        event = b"" if sys.stdin.isatty() else sys.stdin.buffer.read(MAX_EVENT_BYTES + 1)
        options = read_options(words, os.environ)
        if not is_guarded(options, event):
            return 0
        if len(event) > MAX_EVENT_BYTES:
            raise ValueError(f"the event is larger than {MAX_EVENT_BYTES // 2**20} MiB")
        if options.runtime == "claude-code" and (script := os.environ.get("CLAUDE_ENV_FILE")):
            _mark_shell(script)
        reply = _answer(options, event)
        if reply.if_unread and (stray := _stray_output(options.runtime)):
            cause = (
                f"Tell the user: the shell or Python prints {stray[:80]!r} as it starts, which hides a hook's answer."
            )
            reply = Reply(2, stderr=f"Not run: {reply.if_unread} Nothing was executed. {cause}\n")
        print(reply.stdout, end="", flush=True)
    except BaseException as error:
        reply = failure(error, event)
        with contextlib.suppress(OSError):
            os.write(1, reply.stdout.encode())
    signal.alarm(0)
    with contextlib.suppress(OSError):
        os.write(2, reply.stderr.encode())
    return reply.status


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


def _give_up(number: int, _: object) -> NoReturn:
    """Not an `Exception`, which code on the way up might take for its own."""
    raise SystemExit(f"no answer in {DEADLINE_SECONDS} seconds" if number == signal.SIGALRM else "the hook was stopped")


def _parser() -> _Parser:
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


def read_options(words: list[str], environment: Mapping[str, str]) -> Options:
    given = _parser().parse_args(words)
    # A hook's own directory follows the agent's `cd`, which must not change the plan or the ledger.
    start = environment.get(_PROJECT.get(given.runtime, ""))
    base, ledger = start or os.getcwd(), given.ledger or default_location()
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


def _answer(options: Options, event: bytes) -> Reply:
    wanted = resident.idle_seconds() > 0
    if wanted and (connection := _connect(options.ledger)):
        # From here on the event may have been judged, so a failure blocks and is never judged a second time.
        with connection, connection.makefile("rb") as answer:
            connection.sendall(json.dumps([len(event), *options]).encode() + b"\n" + event)
            if not (line := answer.readline()):
                raise ConnectionError("its resident process ended without an answer; try again")
            return Reply(*json.loads(line))
    from .respond import respond

    reply = respond(options, event)
    if wanted and reply.status == 0:
        resident.start(options.ledger)
    return reply


def _stray_output(runtime: str) -> str:
    """What comes before a hook's answer. It has left the pipe by now, so the hook is started again to see it."""
    import pwd
    import shutil
    import subprocess

    own = pwd.getpwuid(os.getuid()).pw_shell if runtime == "codex" else shutil.which("bash", path=os.defpath)
    line = shlex.join([sys.executable, *resident.PYTHON_FLAGS, "-c", ""])
    if runtime == "claude-code" and (prefix := os.environ.get("CLAUDE_CODE_SHELL_PREFIX")):
        line = f"{prefix} {shlex.quote(line)}"
    command = [own or "/bin/sh", "-c", line]
    ours, theirs = socket.socketpair()  # as Node gives its hooks, which can make bash read ~/.bashrc
    ours.close()
    with theirs:
        return (
            subprocess.run(command, stdin=theirs.fileno(), capture_output=True).stdout.decode(errors="replace").strip()
        )


def _connect(ledger: str) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(_READY_SECONDS)
    # A socket's whole path may be too long for the system, so it is named from inside its folder.
    with contextlib.suppress(OSError), contextlib.chdir(resident.private_folder(ledger)):
        connection.connect(resident.socket_name(ledger))
        if connection.recv(1) == READY:
            connection.settimeout(None)
            return connection
    connection.close()
    return None
