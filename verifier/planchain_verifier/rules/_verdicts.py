"""A verdict, and the finding behind it. Findings feed messages; only their codes reach the log."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from planchain_schemas.scope import Rule
from planchain_schemas.stamps import Charge, Code, VerdictName

from ..kinds._kind import Subject
from ._lineage import CompiledPlan, CompiledStep, CompiledTask


class Finding(NamedTuple):
    """Why a record or a call was not simply allowed."""

    code: Code
    note: str = ""  # the cause in words, where the other fields do not tell it
    plan: CompiledPlan | None = None
    rule: Rule | None = None
    subject: Subject | None = None
    step: CompiledStep | None = None
    example: dict[str, Any] | None = None  # of a widening
    asks: bytes | None = None  # if a person may lift it: its name among the reasons that their approval is bound to
    task: CompiledTask | None = None  # that the call leaves. `note` is then what the user had said
    file: bytes | None = None  # the digest under which an approval adds the subject to that task
    also: "tuple[Finding, ...]" = ()  # the other reasons that the same approval would lift

    @property
    def protected(self) -> bool:
        """Whether it is the denial that belongs to no plan, of what could switch the plans off."""
        return self.code == "denied" and self.plan is None


class Verdict(NamedTuple):
    code: Code
    finding: Finding | None = None
    charges: tuple[Charge, ...] = ()
    binding: bytes | None = None
    question: bytes | None = None
    observed: Code | None = None
    traces: Mapping[str, Any] = {}  # further fields of the stamp, by which later verdicts know of this one

    @property
    def name(self) -> VerdictName:
        return verdict_name(self.code)


def verdict_name(code: str) -> VerdictName:
    return "allow" if code == "ok" else "ask" if code == "needs_approval" else "deny"


def refusal(finding: Finding) -> Verdict:
    return Verdict(finding.code, finding)
