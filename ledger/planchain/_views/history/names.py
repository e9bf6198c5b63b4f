"""Who holds each key of a run."""

from planchain_schemas.records import Delegation, Plan
from planchain_verifier.log import Trust

from .entries import LogEntry


class Names:
    def __init__(self, trust: Trust | None) -> None:
        self._trust = trust
        self._known: dict[str, str] = {}

    def add(self, entry: LogEntry) -> None:
        record = entry.record
        if isinstance(record, Plan):
            self._known |= dict.fromkeys(record.approvers, "an approver")
            self._known |= {entry.signed.signer: "the owner", record.holder: f"the agent {record.agent}"}
            for key, name in self._trust.owners.items() if self._trust else ():
                self._known[key] = "the owner" if name == key else f"the owner {name}"
        elif isinstance(record, Delegation) and entry.stamp.verdict != "deny":
            self._known[record.holder] = f"the agent {record.agent}/{record.name}"

    def get(self, key: str) -> str | None:
        return self._known.get(key)

    def of(self, key: str) -> str:
        """Anyone can take a name, so it never stands without its key."""
        return f"{name} ({key[:16]}…{key[-4:]})" if (name := self.get(key)) else key
