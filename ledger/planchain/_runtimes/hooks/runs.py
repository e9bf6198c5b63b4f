"""A conversation's run, kept in step with its plan file.

A tighter plan is a refinement. What a refinement cannot say takes a successor: a new run with what is left of the
limits. The earlier runs stay open, so that revoking any of them still stops the conversation.
"""

import dataclasses
import os
import shlex
import sys
import sysconfig
import threading
import time
import warnings

from planchain._api.ledger import Ledger
from planchain._api.protected import file_globs, own_installation
from planchain._api.run import Run
from planchain._errors import LedgerError, PlanchainError
from planchain._home import default_location, local_folder
from planchain._plans import PlanSource, PlanText, RootPlan, load_child
from planchain._runtimes.delegates import names_so_far
from planchain._runtimes.gate import Gate
from planchain_schemas.scope import ShellRule
from planchain_verifier.patterns import escape_glob
from planchain_verifier.rules import Finding, stopped

from .carrying import carry
from .exchange import Options
from .narrowing import narrow, spent_by, what_is_left
from .notes import Notes
from .plan_file import Accepted, PlanFile, text_digest, with_plan_files
from .transcripts import TranscriptCosts

_catching_warnings = threading.Lock()
# A prompt that is given to one of these would reach a conversation's hooks as the user's.
_RESUMING = tuple(
    ShellRule(kind="shell", words=words)
    for words in (
        ("claude", "{--resume,--continue,--session-id,--from-pr,-r,-c}*"),
        ("codex", "resume"),
        ("gemini", "{--resume,--session-id,-r}*"),
    )
)
_TIMERS = "/**/.claude/scheduled_tasks.json"  # and so would one that is written here


class Runs:
    def __init__(self, ledger: Ledger, first: str, notes: Notes, options: Options) -> None:
        self.ledger, self._first, self._notes, self._options = ledger, first, notes, options
        self.for_user: list[str] = []

    @property
    def current(self) -> Run:
        return self.numbered(self._notes.successors)

    def numbered(self, number: int) -> Run:
        return Run(self.ledger._session, f"{self._first}+{number}" if number else self._first)

    def begin(self, path: str, workspace: str, model: str | None) -> None:
        notes, file = self._notes, PlanFile(path, self._options.ledger)
        notes.workspace, notes.model, notes.began = workspace, model, time.time()
        if self._exists(self._first):  # only the notes were lost, and the run goes on with what it has spent
            while self._exists(self.numbered(notes.successors + 1).id):
                notes.successors += 1
        else:
            accepted = file.follow(self._options.runtime, workspace)
            self._start(self._first, file.load(accepted.text, self._options.runtime, notes.began))
            notes.plan_digest = text_digest(accepted.text)
        notes.plan_path = file.path

    def follow(self) -> str | None:
        """Sign what the plan file now takes away, and what the owner has confirmed. Says what still waits for them."""
        notes, file = self._notes, PlanFile(self._notes.plan_path, self._options.ledger)
        # A run that is older than the copies goes on, even if its plan would no longer load.
        if file.accepted is None and file.text is not None and text_digest(file.text) == notes.plan_digest:
            return None
        accepted = file.follow(self._options.runtime, self.current._lineage().root.workspace)
        if not self.current._lineage().agent.ended:
            self._take_confirmation(file, accepted)
        for text in accepted.texts:
            if text_digest(text) not in (notes.plan_digest, *notes.narrowed_to) and not self.stop():
                self._tighten(file.load(text, self._options.runtime, time.time()), accepted=text == accepted.text)
                notes.narrowed_to.append(text_digest(text))
        if file.text is None:
            return f"{file.path} is missing. The plan that it held stays in force."
        latest = (notes.plan_digest, *notes.narrowed_to)[-1]
        changed = [file.path] if file.text != accepted.text or latest != text_digest(accepted.text) else []
        changed += (file.path for file in self._delegate_files().values() if _differs(file))
        if not changed:
            return None
        return f"{changed[0]} differs from the plan in force. To accept it, run {self.accept_command(changed[0])}."

    def ignore_changes_by_git(self) -> None:
        for file in (PlanFile(self._notes.plan_path, self._options.ledger), *self._delegate_files().values()):
            file.ignore_change_by_git()

    def stop(self) -> Finding | None:
        return self._stop_of(self.current)

    def _stop_of(self, run: Run) -> Finding | None:
        now = run._backend.now()
        return run._backend.inspect(run.id, lambda state: stopped(state, state.lineage(run.id), now))

    def accept_command(self, path: str) -> str:
        return accept_command(path, self._options.ledger)

    def gate(self, number: int) -> Gate:
        plans: dict[str, PlanSource] = dict(self._notes.delegates)
        for role, file in self._delegate_files().items():
            if file.accepted or file.text is not None:  # a missing one refuses only its own sub-agents
                plans[role] = PlanText(file.follow(None, self._notes.workspace).text, file.path)
        return Gate(self.numbered(number), self._options.runtime, delegates=plans, costs=TranscriptCosts())

    def keep_in_step(self, agent: Run, role: str | None) -> None:
        """End an agent that was ended in an earlier run or by an earlier name. Narrow one whose plan has changed."""
        for place in dict.fromkeys(("", agent.id.removeprefix(self.current.id))):
            present = self.current.id + place
            for earlier in (run.id + name for run in self._all() for name in names_so_far(place)):
                if earlier != present and self._has_ended(earlier) and not self._has_ended(present):
                    self.ledger.revoke(present, why=f"{earlier} has ended")
        if role is None or (path := self._notes.delegates.get(role)) is None:
            return
        file = PlanFile(path, self._options.ledger)
        for text in file.accepted.texts[1:] if file.accepted else ():
            if (mark := f"{agent.id} {text_digest(text)}") not in self._notes.delegates_narrowed_to:
                now, lineage = self.ledger._backend.now(), agent._lineage()
                scope, _ = load_child(PlanText(text, file.path), lineage, now, delegation=False)
                narrow(agent, what_is_left(scope, spent_by([agent]), same_run=True))
                self._notes.delegates_narrowed_to.append(mark)

    def _take_confirmation(self, file: PlanFile, accepted: Accepted) -> None:
        notes, digest = self._notes, text_digest(accepted.text)
        if accepted.time <= max(notes.began, notes.confirmed):
            return
        if self.stop() or notes.narrowed_to or digest != notes.plan_digest:
            # Its time counts from the confirmation, so an old one renews nothing.
            self._succeed(file.load(accepted.text, self._options.runtime, accepted.time), "the owner accepted the plan")
            notes.plan_digest, notes.narrowed_to = digest, []
            self.for_user.append(f"This conversation now follows {file.path}, as the run {self.current.id}.")
        notes.confirmed = accepted.time

    def _tighten(self, root: RootPlan, *, accepted: bool) -> None:
        lineage = self.current._lineage()
        signed = {name: getattr(lineage.root, name) for name in _SETTINGS} | {"contracts": lineage.root.contracts or {}}
        wanted = {name: getattr(root, name) for name in signed}
        if not accepted:  # of a plan that also widens, only the plain restrictions are taken
            wanted = signed | {name: signed[name] and wanted[name] for name in ("observe", "ask_unreadable")}
        first, *refinements = (plan.scope for plan in lineage.plans)
        # Under a root with no `task`, a declared task covers everything, whatever a refinement says.
        gains_task = lineage.version.has_tasks and root.scope.task and not first.task
        if wanted != signed or gains_task:  # only a root plan can say these
            first = first.model_copy(update={"task": first.task or root.scope.task})
            spent = spent_by([self.current])
            self._sign_successor(
                dataclasses.replace(root, scope=what_is_left(first, spent, same_run=False), **wanted),
                "the owner tightened the plan",
            )
            for scope in refinements:
                narrow(self.current, what_is_left(scope, spent, same_run=False))
        narrow(self.current, what_is_left(root.scope, spent_by(self._all()), same_run=True))
        self.for_user.append(f"What {root.path} takes away is now in force.")
        self._notes.briefed = False

    def _succeed(self, root: RootPlan, why: str) -> None:
        left = what_is_left(root.scope, spent_by(self._all()), same_run=False)
        self._sign_successor(dataclasses.replace(root, scope=left), why)
        self._notes.briefed = False

    def _sign_successor(self, root: RootPlan, why: str) -> None:
        earlier, successor = self.current, self.numbered(self._notes.successors + 1)
        self._notes.workspace = earlier._lineage().root.workspace
        if not self._exists(successor.id):  # a hook can die between signing it and noting it
            self._start(successor.id, root, why=why, continues=earlier.id)
        if not self._stop_of(successor):  # then the next one takes them
            carry(self._all(), self.gate(self._notes.successors + 1), self._notes)
        self._notes.successors += 1

    def _start(self, run_id: str, root: RootPlan, why: str | None = None, continues: str | None = None) -> None:
        context = {"runtime": self._options.runtime, "model": self._notes.model, "continues": continues}
        with _catching_warnings, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            protected: list[str | ShellRule] = [
                *_RESUMING,
                _TIMERS,
                *(glob for file in self._delegate_files().values() for glob in file_globs(file.path)),
                *_own_code(),
                *own_installation(self._notes.workspace),
            ]
            root = dataclasses.replace(root, protected=tuple(protected))
            self.ledger.start(root, id=run_id, workspace=self._notes.workspace, why=why, context=context)
        self.for_user += (f"Warning: {warning.message}." for warning in caught if warning.category is UserWarning)

    def _all(self) -> list[Run]:
        return [self.numbered(number) for number in range(self._notes.successors + 1)]

    def _delegate_files(self) -> dict[str, PlanFile]:
        return {
            role: PlanFile(path, self._options.ledger) for role, path in with_plan_files(self._notes.delegates).items()
        }

    def _exists(self, run_id: str) -> bool:
        try:
            self.ledger.resume(run_id)
        except LedgerError:
            raise
        except PlanchainError:
            return False
        return True

    def _has_ended(self, agent_id: str) -> bool:
        run_id = agent_id.partition("/")[0]
        return bool(
            (agent := self.ledger._backend.inspect(run_id, lambda state: state.agent(agent_id))) and agent.ended
        )


_SETTINGS = ("approvers", "quorum", "wait", "ask_unreadable", "observe")


def ledger_flags(ledger: str) -> list[str]:
    """What a person's command needs to reach the same ledger. A URL may hold a password."""
    return [] if "://" in ledger or local_folder(ledger) == local_folder(default_location()) else ["--ledger", ledger]


def accept_command(path: str, ledger: str) -> str:
    return f"`{shlex.join(['planchain', 'accept', path, *ledger_flags(ledger)])}`"


def _differs(file: PlanFile) -> bool:
    return file.accepted is not None and file.text not in (None, file.accepted.text)


def _own_code() -> list[str]:
    """Planchain may be installed in the project's own environment, where an edit would switch it off."""
    return [escape_glob(sys.executable), escape_glob(os.path.realpath(sysconfig.get_path("purelib"))) + "/**"]
