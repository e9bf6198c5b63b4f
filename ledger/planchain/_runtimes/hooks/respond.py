"""From an event's bytes to the reply, by way of the conversation's run."""

import contextlib
import dataclasses
import hashlib
import json
import os
import re
import shlex
import threading
import time
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

from planchain._api.ledger import Ledger
from planchain._errors import Denied, PlanchainError, Refused
from planchain._home import default_location, hooks_folder, local_folder
from planchain._plans import RootPlan, load_root
from planchain._runtimes.delegates import INHERIT
from planchain._runtimes.gate import Gate, read_arguments
from planchain_schemas.errors import Malformed
from planchain_schemas.scope import PathRule
from planchain_verifier.explain import printable
from planchain_verifier.patterns import escape_glob

from .claude_code import ClaudeCode
from .codex import Codex
from .conversation import Conversation
from .exchange import Options, Reply, failure
from .gemini import Gemini
from .notes import Notes, held_notes
from .runtime import HookInput, Json, Runtime

RUNTIMES: dict[str, Runtime] = {runtime.name: runtime for runtime in (ClaudeCode(), Codex(), Gemini())}
_catching_warnings = threading.Lock()


def respond(options: Options, data: bytes) -> Reply:
    try:
        runtime, fields = RUNTIMES[options.runtime], read_arguments(data)
        if isinstance(fields, Malformed) or not fields:
            raise PlanchainError(f"standard input must hold one of {runtime.title}'s hook events, as a JSON object")
        output = _output(runtime, options, runtime.event(fields))
        return Reply(stdout=json.dumps(output) + "\n" if output else "")
    except Denied as error:
        return Reply(2, stderr=f"{printable(str(error), 4000)}\n")
    except Exception as error:
        return failure(error, data)


def check_delegates(runtime: Runtime, delegates: Mapping[str, str]) -> None:
    if delegates and not runtime.names_agents:
        raise PlanchainError(f"{runtime.title} does not say which sub-agent makes a call, so --delegate cannot hold")


def _output(runtime: Runtime, options: Options, event: HookInput) -> Json:
    check_delegates(runtime, options.delegates)
    with Ledger(options.ledger) as ledger, _conversation(options, event) as (run_id, notes):
        for_user = []
        if not notes.plan_option:
            if event.kind in ("stop", "end"):
                return {}
            for_user = _begin(ledger, run_id, notes, options, event)
        # What has already happened is logged even if the plan file has gone.
        digest = _plan_digest(notes.plan_path) if event.kind in ("start", "turn", "call") else notes.plan_digest
        delegates = {
            role: plan if plan == INHERIT else _path(options, plan) for role, plan in options.delegates.items()
        }
        gate = Gate(ledger.resume(run_id), runtime.name, delegates=delegates)
        changed = None if digest == notes.plan_digest else digest
        conversation = Conversation(runtime, gate, notes, changed=changed, auto_allow=options.auto_allow)
        output = conversation.hear(event)
    if (
        conversation.waits
        and "://" not in options.ledger
        and local_folder(options.ledger) != local_folder(default_location())
    ):
        conversation.for_user.append(f"Give both `--ledger {shlex.quote(options.ledger)}`.")
    if for_user := [*for_user, *conversation.for_user]:
        output["systemMessage"] = printable(f"Planchain: {' '.join(for_user)}", 4000)
    return output


@contextlib.contextmanager
def _conversation(options: Options, event: HookInput) -> Iterator[tuple[str, Notes]]:
    """A user's settings and a project's may each name a plan. Both must hold, so the second has a run of its own."""
    session, folder = event.required("session_id"), hooks_folder(options.ledger)
    run_id = f"{options.runtime}-{session if re.fullmatch(r'[A-Za-z0-9_.-]{1,80}', session) else _short(session)}"
    with held_notes(folder, run_id) as notes:
        if notes.plan_option in ("", options.plan):
            yield run_id, notes
            return
    with held_notes(folder, second := f"{run_id}-{_short(options.plan)}") as notes:
        yield second, notes


def _begin(ledger: Ledger, run_id: str, notes: Notes, options: Options, event: HookInput) -> list[str]:
    """Sign the plan. Gives the warnings for the user."""
    path, began = _path(options, options.plan), time.time()
    digest = _plan_digest(path)
    root = _closing_delegate_plans(load_root(path, ledger._backend.now(), use=options.runtime), options)
    workspace = _path(options, options.workspace or event.text("workspace_cwd") or event.text("cwd") or ".")
    with _catching_warnings, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            context = {"runtime": options.runtime, "model": event.text("model")}
            ledger.start(root, id=run_id, workspace=workspace, context=context)
        except Refused as error:
            if error.code != "name_taken":  # only the notes were lost, and the run goes on with what it has spent
                raise
    notes.plan_option, notes.plan_path, notes.plan_digest, notes.began = options.plan, path, digest, began
    return [f"Warning: {warning.message}." for warning in caught if warning.category is UserWarning]


def _closing_delegate_plans(root: RootPlan, options: Options) -> RootPlan:
    """Each is read only when its sub-agent starts, so the agent could have widened it by then."""
    paths = [_path(options, plan) for plan in options.delegates.values() if plan != INHERIT]
    names = dict.fromkeys(name for path in paths for name in (os.path.abspath(path), os.path.realpath(path)))
    deny = (*root.scope.deny, *(PathRule(kind="write", glob=escape_glob(name)) for name in names))
    return dataclasses.replace(root, scope=root.scope.model_copy(update={"deny": deny}))


def _plan_digest(path: str) -> str:
    if not Path(path).is_file():
        raise PlanchainError(
            f"there is no plan file {path}; restore it, write one with `planchain init --template coding`, "
            "or remove the hooks with `planchain uninstall`"
        )
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _path(options: Options, path: str) -> str:
    return os.path.join(options.base, os.path.expanduser(path))


def _short(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]
