"""Why a record or a call was not simply allowed. Findings feed messages; only their codes reach the log."""

from typing import Any, NamedTuple

from planchain_schemas.scope import Rule
from planchain_schemas.stamps import Code

from ..kinds._rule_set import Subject
from ._lineage import CompiledPlan, CompiledStep


class Finding(NamedTuple):
    code: Code
    note: str = ""  # the cause in words, where the other fields do not tell it
    plan: CompiledPlan | None = None
    rule: Rule | None = None
    subject: Subject | None = None
    step: CompiledStep | None = None
    example: dict[str, Any] | None = None  # of a widening
