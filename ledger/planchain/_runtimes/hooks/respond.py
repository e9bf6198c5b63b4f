"""From an event's bytes to the reply, by way of the conversation's run."""

import contextlib
import dataclasses
import json
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from planchain._api.ledger import Ledger
from planchain._errors import Denied, PlanchainError
from planchain._home import hooks_folder
from planchain._runtimes.gate import read_arguments
from planchain_schemas.errors import Malformed
from planchain_verifier.explain import printable

from . import repeats
from .claude_code import ClaudeCode
from .codex import Codex
from .conversation import GRANTED, Conversation
from .exchange import Options, Reply, failure, short_digest
from .gemini import Gemini
from .notes import Notes, held_notes
from .plan_file import plan_path, with_plan_files
from .projects import guarded_mark
from .runs import Runs, ledger_flags
from .runtime import HookInput, Json, Runtime

RUNTIMES: dict[str, Runtime] = {runtime.name: runtime for runtime in (ClaudeCode(), Codex(), Gemini())}
_GIT = re.compile(r"\b(git|gh)\b")


def respond(
    options: Options,
    data: bytes,
    opened: Callable[[str], AbstractContextManager[Ledger]] = Ledger,
    before_calls: Callable[[str], object] = lambda run_id: None,
) -> Reply:
    """`before_calls` is told of a run whose model has yet to make its next calls."""
    try:
        runtime, fields = RUNTIMES[options.runtime], read_arguments(data)
        if isinstance(fields, Malformed) or not fields:
            raise PlanchainError(f"standard input must hold one of {runtime.title}'s hook events, as a JSON object")
        event = runtime.event(fields)
        if event.kind == "settings":
            return _settings_change(runtime, event)
        check_delegates(runtime, options.delegates)
        with _conversation(options, event) as (run_id, notes), opened(options.ledger) as ledger:
            event = dataclasses.replace(event, salt=notes.salt, nested=options.nested)
            runs = Runs(ledger, run_id, notes, options)
            if (reply := repeats.earlier_reply(notes, options.command, event)) is None:
                reply = _reply(runtime, event, _output(runtime, options, event, runs, notes))
                repeats.note_reply(notes, options.command, event, reply)
            elif reply == Reply() and event.kind == "call":  # the other hook may lack --auto-allow
                conversation = Conversation(runtime, runs, notes, options, event)
                reply = _reply(runtime, event, conversation.allowing(event))
        if event.kind in ("start", "turn") and not event.agent:
            before_calls(runs.current.id)
        return reply
    except Denied as error:
        return Reply(2, stderr=f"{printable(str(error), 4000)}\n")
    except Exception as error:
        return failure(error, data)


def check_delegates(runtime: Runtime, delegates: Mapping[str, str]) -> None:
    if delegates and not runtime.names_agents:
        raise PlanchainError(f"{runtime.title} does not say which sub-agent makes a call, so --delegate cannot hold")


def _output(runtime: Runtime, options: Options, event: HookInput, runs: Runs, notes: Notes) -> Json:
    if not notes.plan_path:
        if event.kind in ("stop", "end"):
            return {}
        runs.begin(options.path(options.plan), _workspace(options, event), event.text("model"))
    if event.kind == "result" and _GIT.search(str(event.args.get("command") if type(event.args) is dict else "")):
        runs.ignore_changes_by_git()
    # What has already happened is logged whatever has become of the plan file.
    unaccepted = runs.follow() if event.kind in ("start", "turn", "call") else None
    conversation = Conversation(runtime, runs, notes, options, event, unaccepted)
    output = conversation.answer(event)
    for_user = [*runs.for_user, *conversation.for_user]
    if event.kind == "start" and event.text("source") != "compact" and not event.agent:
        observing = runs.current._lineage().root.observe
        for_user.insert(0, f"{'Only observing' if observing else 'On'}, under {notes.plan_path}, as {runs.current.id}.")
    if conversation.waits and (flags := ledger_flags(options.ledger)):
        for_user.append(f"Give both `{shlex.join(flags)}`.")
    if for_user:
        output["systemMessage"] = printable(f"Planchain: {' '.join(for_user)}", 4000)
    return output


def _reply(runtime: Runtime, event: HookInput, output: Json) -> Reply:
    """A runtime that finds stray text before the JSON ignores it and runs the call. Only status 2 survives that."""
    stdout = json.dumps(output) + "\n" if output else ""
    answer = {key: value for key, value in output.items() if key != "systemMessage"}
    if event.kind != "call" or not answer or answer == runtime.verdict(event, "allow", GRANTED):
        return Reply(stdout=stdout)
    verdict, reason = runtime.verdict_in(answer)
    if verdict == "deny":  # Codex then shows only the standard error
        return Reply(2, stdout, f"{reason}\n{output.get('systemMessage', '')}")
    return Reply(stdout=stdout, if_unread=reason if verdict == "ask" else "The call needs changes before it may run.")


def _settings_change(runtime: Runtime, event: HookInput) -> Reply:
    """A git command can bring in a project's settings that switch off every hook, the user's own too."""
    if event.text("source") in ("project_settings", "local_settings") and (path := event.text("file_path")):
        with contextlib.suppress(OSError, ValueError, AttributeError):  # the runtime cannot read it either
            if runtime.switches_hooks_off(json.loads(Path(path).read_bytes())):
                return Reply(2, stderr=f"Planchain: {printable(path)} would switch hooks off, and is not applied.\n")
    return Reply()


@contextlib.contextmanager
def _conversation(options: Options, event: HookInput) -> Iterator[tuple[str, Notes]]:
    """Hooks that name one plan share a run. Each other plan must hold too, and has a run of its own."""
    session, path = event.required("session_id"), plan_path(options.path(options.plan))
    first = f"{options.runtime}-{session if re.fullmatch(r'[A-Za-z0-9_.-]{1,80}', session) else short_digest(session)}"
    workspace = _workspace(options, event)
    for run_id in (first, f"{first}-{short_digest(path)}", f"{first}-{short_digest(f'{path} {workspace}')}"):
        with held_notes(hooks_folder(options.ledger), run_id) as notes:
            same = plan_path(notes.plan_path) == path and (
                options.command in notes.commands or notes.workspace in ("", workspace)
            )
            if notes.plan_path and not same:
                continue
            notes.rewrites &= run_id == first  # a runtime takes the arguments of one hook, and drops the others'
            notes.commands = list(dict.fromkeys((*notes.commands, options.command)))
            files = with_plan_files(options.delegates)
            notes.delegates |= options.delegates | {role: options.path(plan) for role, plan in files.items()}
            if options.project:
                guarded_mark(options, session).touch()
            yield run_id, notes
            return
    raise PlanchainError(f"the notes of this conversation are for another plan than {path}; start a new one")


def _workspace(options: Options, event: HookInput) -> str:
    return os.path.realpath(options.path(options.workspace or event.text("workspace_cwd") or event.text("cwd") or "."))
