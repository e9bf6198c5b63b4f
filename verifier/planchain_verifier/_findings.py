"""Why a record or a call was not simply allowed. Findings feed messages; only their codes reach the log."""

from typing import Any, NamedTuple

from planchain_schemas._scope import Rule
from planchain_schemas._stamps import Code

from ._match import Subject
from ._standing import CompiledStep, Judging


class Finding(NamedTuple):
    code: Code
    note: str = ""  # the cause in words, where the other fields do not tell it
    plan: Judging | None = None
    rule: Rule | None = None
    subject: Subject | None = None
    step: CompiledStep | None = None
    example: dict[str, Any] | None = None  # of a widening
