"""The errors that callers catch."""

from typing import Any

from ._decision import Decision


class PlanchainError(Exception):
    """The base of the others. By itself: bad input, such as an unknown id or a missing key."""


class LedgerError(PlanchainError):
    """The ledger could not be reached, read or written. Nothing was allowed."""


class Unauthorized(PlanchainError):
    """A server knows none of this machine's keys and tokens."""


class PlanError(PlanchainError):
    """A plan is malformed."""

    def __init__(
        self, problem: str, *, file: str | None = None, line: int | None = None, hint: str | None = None
    ) -> None:
        super().__init__(problem)
        self.problem, self.file, self.line, self.hint = problem, file, line, hint

    def __str__(self) -> str:
        where = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        return ": ".join(part for part in (where, self.problem, self.hint) if part)


class Refused(PlanchainError):
    """A plan, request or answer was understood and not accepted. For `widens`, `example` shows how."""

    def __init__(self, code: str, message: str, example: dict[str, Any] | None = None) -> None:
        super().__init__(code, message, example)
        self.code, self.message, self.example = code, message, example

    def __str__(self) -> str:
        return self.message


class NotAllowed(PlanchainError):
    """A guarded tool did not run."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision)
        self.decision, self.code, self.id = decision, decision.code, decision.id

    def __str__(self) -> str:
        return self.decision.message


class Denied(NotAllowed):
    """The call is denied."""


class ApprovalNeeded(NotAllowed):
    """The call waits for a person. Approve `id`, then make the same call again."""


def damaged(cause: object) -> LedgerError:
    return LedgerError(f"the ledger is damaged: {cause}; run `planchain doctor`")
