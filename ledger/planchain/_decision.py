"""The answer to one call."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, slots=True)
class Decision:
    """True only when the call may run now."""

    verdict: Literal["allow", "ask", "deny"]
    code: str
    message: str
    id: str = ""  # the action's; for a waiting call, that of its first try. Empty when nothing was logged
    replayed: bool = False  # the ledger had already answered this very record, so the tool must not run on it again
    observed: str | None = None  # under `mode: observe`, the code that it would have had
    confined: bool = False  # it was judged as a line that runs in the sandbox, and must run nowhere else
    _time: int = field(default=0, repr=False, compare=False)
    _tool: str = field(default="", repr=False, compare=False)

    def __bool__(self) -> bool:
        return self.verdict == "allow" and not self.replayed
