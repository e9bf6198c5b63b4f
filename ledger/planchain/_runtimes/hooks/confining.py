"""Running a shell line in the sandbox, by rewriting it to a launcher that holds a ticket for that one line.

A line is judged as confined only where the rewrite is sure to be what runs. Elsewhere no `confined` rule matches.
"""

import re
import shlex

from planchain._api.run import Run
from planchain._decision import Decision
from planchain._runtimes.gate import Gate
from planchain._sandbox import tickets
from planchain._sandbox.availability import obstacle

from .notes import Notes, OpenCall
from .other_hooks import other_hook
from .own_rules import own_rule
from .own_sandbox import HOW_TO_LEAVE, kept_inside
from .runtime import Ended, HookInput, Json, Runtime
from .shell_check import tickets_folder

_MAY_MOVE = re.compile(r"\b(cd|pushd|popd|source|eval)\b|(^|[\s;&|])\.\s")
_LOST = "A rewritten call has not run as it was meant to in this conversation. Mend that, and start a new one."
_NEVER_STARTED = (
    "A line that was to run in the sandbox never got there, so no `confined` rule matches for the rest of this "
    "conversation. If the agent's own sandbox stopped it, {}. Otherwise the agent or a hook has dropped the rewrite."
)


class Confinement:
    def __init__(self, runtime: Runtime, notes: Notes, ledger: str, event: HookInput) -> None:
        self._runtime, self._notes, self._ledger, self._event = runtime, notes, ledger, event
        self._starting = tickets_folder(ledger, event.required("session_id"))
        self._folders = {notes.workspace, event.text("cwd") or notes.workspace}

    def offer(self, gate: Gate) -> tuple[bool, str]:
        """Whether the call could run in the sandbox. If a plan wants that and it cannot: why, and what mends it."""
        line = self._runtime.shell_line(self._event)
        if line is None or gate.refusal is not None or not gate.run._lineage().confines:
            return False, ""
        hindrance = self._hindrance(line)
        return hindrance is None, f" No `confined` rule can match. {hindrance}" if hindrance else ""

    def _hindrance(self, line: str) -> str | None:
        runtime, event = self._runtime, self._event
        if cause := obstacle():
            return str(cause)
        if event.name != runtime.gating_event:
            return f"{runtime.title} lets no hook rewrite a command in a skill's text."
        if not self._notes.rewrites:
            return (
                _LOST if self._notes.lost_rewrite else "Only the first of a conversation's plans can use the sandbox."
            )
        if file := own_rule(runtime.name, line, self._folders):
            return f"A rule in {file} may be about this line, and would not see it in the sandbox. Move it to the plan."
        checked = self._starting.is_dir()
        return runtime.too_old(event) or setup_hindrance(runtime, self._folders, has_shell_check=checked)

    def confine(self, run: Run, decision: Decision, call: OpenCall, args: Json) -> Json:
        """The arguments that run the line in the sandbox. The line comes last, for the user to read."""
        ticket = tickets.issue(run, decision, line := args["command"], self._ledger)
        call.ticket, command = ticket.id, shlex.join([*ticket.words, line])
        if self._runtime.keeps_directory and _MAY_MOVE.search(line):
            command += f" && {{ builtin cd -P {shlex.quote(str(ticket.last_directory))} 2>/dev/null || true; }}"
        if self._starting.is_dir():
            (self._starting / ticket.id).touch()
        return {**args, "command": command}

    def report(self, call: OpenCall, ended: Ended, for_user: list[str]) -> tickets.Report | None:
        if call.ticket is None:
            return None
        if call.reported and ended.ok is None and not tickets.has_started(self._ledger, call.ticket):
            tickets.leave(self._ledger, call.ticket)  # in the background, it may be yet to start
            return tickets.Report(started=False)
        (self._starting / call.ticket).unlink(missing_ok=True)
        report = tickets.collect(self._ledger, call.ticket)
        for_user += report.notes
        if call.reported and not (report.started or call.prompt) and self._notes.rewrites:
            self._notes.rewrites, self._notes.lost_rewrite = False, True
            for_user.append(_NEVER_STARTED.format(HOW_TO_LEAVE[self._runtime.name]))
        return report

    def forget_unstarted(self) -> None:
        """At the user's next prompt, a line that was sent to the background has long started or been stopped."""
        waiting = {call.ticket for call in self._notes.calls}
        for file in self._starting.glob("*"):
            if file.name not in waiting:
                file.unlink(missing_ok=True)


def setup_hindrance(runtime: Runtime, folders: set[str], *, has_shell_check: bool) -> str | None:
    """What holds for every line."""
    if not has_shell_check and (place := other_hook(runtime, runtime.shell_tool, folders)):
        return f"A hook in {place} could take a command out of the sandbox. Remove it, or match it to other tools."
    return kept_inside(runtime.name, folders)
