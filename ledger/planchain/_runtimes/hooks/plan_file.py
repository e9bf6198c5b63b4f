"""A plan file, and the copy of it that its owner has accepted.

The file lies where git and the agent's programs can change it, so conversations sign the copy, which lies in the
ledger's folder. The copy follows the file by itself only where that allows nothing more.
"""

import contextlib
import difflib
import hashlib
import os
import subprocess
import time
from pathlib import Path

from pydantic import BaseModel, ValidationError

from planchain._authoring.compare import compare_roots
from planchain._errors import PlanchainError, PlanError
from planchain._files import write_whole
from planchain._home import hooks_folder
from planchain._plans import PlanText, RootPlan, load_root
from planchain._plans.document import read_text
from planchain._runtimes.delegates import INHERIT

from .exchange import short_digest


class Accepted(BaseModel):
    text: str
    runtime: str | None  # whose contracts apply to it; None for a sub-agent's plan
    time: float = 0  # when the owner last confirmed it
    waiting: str | None = None  # a later text that needs their confirmation
    also_restricts: bool = False  # that text takes something away as well, which does not wait
    ignored: str | None = None  # the digest of a text that git put there

    @property
    def texts(self) -> list[str]:
        """A call must fit each of these."""
        return [self.text, self.waiting] if self.waiting is not None and self.also_restricts else [self.text]


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def with_plan_files(delegates: dict[str, str]) -> dict[str, str]:
    return {role: path for role, path in delegates.items() if path != INHERIT}


def plan_path(path: str) -> str:
    """The file itself may be a link, which git can point elsewhere."""
    folder, name = os.path.split(os.path.abspath(path))
    return os.path.join(os.path.realpath(folder), name)


class PlanFile:
    def __init__(self, path: str, ledger: str) -> None:
        self.path = plan_path(path)
        self._copy = hooks_folder(ledger) / "plans" / f"{short_digest(self.path)}.json"
        self.text = read_text(Path(self.path)) if os.path.isfile(self.path) else None
        try:
            self.accepted: Accepted | None = Accepted.model_validate_json(self._copy.read_bytes())
        except FileNotFoundError:
            self.accepted = None
        except ValidationError:  # taking the file on trust would accept whatever it now says
            raise PlanchainError(f"{self._copy} is damaged; check {self.path}, then delete the copy") from None

    def load(self, text: str, runtime: str | None, at: float) -> RootPlan:
        return load_root(PlanText(text, self.path), int(at * 1000), use=runtime)

    def required_text(self) -> str:
        if self.text is None:
            raise PlanchainError(
                f"there is no plan file {self.path}; restore it, write one with `planchain init --template coding`, "
                "or remove the hooks with `planchain uninstall`"
            )
        return self.text

    def accept(self, runtime: str | None) -> None:
        self._save(self._taken_whole(runtime, time.time()))

    def follow(self, runtime: str | None, workspace: str) -> Accepted:
        return self._save(self.in_force(runtime, workspace))

    def in_force(self, runtime: str | None, workspace: str) -> Accepted:
        """The copy, with what the file has changed that needs no confirmation. A file that is new here needs none."""
        if (accepted := self.accepted) is None:
            return self._taken_whole(runtime, 0)
        if self.text is None or self.text == accepted.waiting or text_digest(self.text) == accepted.ignored:
            return accepted
        settled = Accepted(text=self.text, runtime=accepted.runtime, time=accepted.time)
        if self.text == accepted.text:
            return settled
        restricts = True  # a sub-agent's plan means nothing without its parent's, so both texts hold
        if runtime:
            old, new = self._both(accepted, runtime)
            if not _widens(old, new, workspace):
                return settled
            restricts = _widens(new, old, workspace)
        return accepted.model_copy(update={"waiting": self.text, "also_restricts": restricts})

    def ignore_change_by_git(self) -> None:
        """After the agent's git command. The owner may have edited the file meanwhile, but git would not know that."""
        if self.accepted is None or self.text is None or self.text == (self.accepted.waiting or self.accepted.text):
            return
        if (digest := text_digest(self.text)) != self.accepted.ignored and _is_in_git(self.path):
            self._save(self.accepted.model_copy(update={"ignored": digest}))

    def changes(self) -> list[str]:
        """The lines that differ from the copy, then what the file allows that the copy does not."""
        accepted = self.accepted or Accepted(text="", runtime=None)
        lines = list(difflib.unified_diff(accepted.text.splitlines(), self.required_text().splitlines(), lineterm=""))
        if accepted.runtime:
            with contextlib.suppress(_Outdated):
                changes = compare_roots(*self._both(accepted, accepted.runtime), os.path.dirname(self.path))
                lines += (f"Wider: {change.key}: {change.text}" for change in changes if change.loosens)
        return lines[2:]

    def _taken_whole(self, runtime: str | None, confirmed: float) -> Accepted:
        if runtime:
            self.load(self.required_text(), runtime, time.time())
        return Accepted(text=self.required_text(), runtime=runtime, time=confirmed)

    def _both(self, accepted: Accepted, runtime: str) -> tuple[RootPlan, RootPlan]:
        now = time.time()
        new = self.load(self.required_text(), runtime, now)
        try:
            return self.load(accepted.text, runtime, now), new
        except PlanError:
            raise _Outdated(f"the accepted plan no longer loads; run `planchain accept {self.path}`") from None

    def _save(self, accepted: Accepted) -> Accepted:
        if accepted != self.accepted:
            for private in reversed(self._copy.parents[:3]):
                private.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_whole(self._copy, [accepted.model_dump_json().encode()])
        self.accepted = accepted
        return accepted


class _Outdated(PlanchainError):
    """An upgrade has made an error of something in the copy."""


def _is_in_git(path: str) -> bool:
    """Whether the repository holds this very content. The agent may be able to write to a folder on the user's PATH."""

    def git(*words: str) -> str:
        environment = {"PATH": os.defpath, "GIT_NO_LAZY_FETCH": "1"}
        command = ["git", "-C", os.path.dirname(path), *words]
        return subprocess.run(command, env=environment, capture_output=True, check=True, timeout=10).stdout.decode()

    try:
        git("cat-file", "-e", git("hash-object", "--no-filters", "--", path).strip())
    except (OSError, subprocess.SubprocessError):
        return False
    return True


def _widens(old: RootPlan, new: RootPlan, workspace: str) -> bool:
    return any(change.loosens for change in compare_roots(old, new, workspace))
